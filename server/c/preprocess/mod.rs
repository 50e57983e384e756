//! A preprocessor that keeps each token's place in the file, and carries on where a real one would stop.
//! It works on a tree that was never configured, and runs no compiler.
//!
//! The compilation `database` gives a file's `command`, whose `flags` set the `search` path and the macros of the
//! `compiler`. With those, `headers` finds each `#include`. `environment` runs a unit's directives, with `condition`
//! for each `#if`. `item` gives the tokens of one declaration or function, which `expand` rids of macros.

mod command;
mod compiler;
mod condition;
mod database;
mod environment;
mod expand;
mod flags;
mod headers;
mod item;
mod search;

pub use self::condition::{binary, integer, unary};
pub use self::environment::{Context, Environment, Inclusion};
pub use self::headers::{Build, Headers};
pub use self::item::Expanded;
