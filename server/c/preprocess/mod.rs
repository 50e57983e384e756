//! A preprocessor that keeps each token's place in the file, and carries on where a real one would stop.
//! It works on a tree that was never configured, and runs no compiler.

mod commands;
mod condition;
mod environment;
mod expand;
mod headers;
mod item;

pub use self::condition::{binary, integer, unary};
pub use self::environment::{Context, Environment, Inclusion};
pub use self::headers::{Build, Headers};
pub use self::item::Expanded;
