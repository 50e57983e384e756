//! civguard finds compartment interface vulnerabilities in C, shows them and fixes them.
//! `docs/architecture.md` is the map of these modules.
//!
//! This library exists for civguard's own binary, tests and fuzzers. It is no public API, and changes freely.

#![doc(hidden)]

pub mod analysis;
pub mod c;
pub mod checks;
pub mod cli;
pub mod contain;
pub mod disk;
pub mod evidence;
pub mod finding;
pub mod fix;
pub mod fuzz;
pub mod init;
pub mod llm;
pub mod lsp;
pub mod paths;
pub mod policy;
pub mod repair;
pub mod report;
pub mod runner;
mod sync;
pub mod text;
pub mod verify;
pub mod workspace;
