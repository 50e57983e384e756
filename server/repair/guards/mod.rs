//! The shapes that a guard can take, one to a file, and the means that they share.

pub mod branch;
pub mod clear;
mod declarations;
pub mod fetch;
pub mod format;
pub mod inline;
pub mod insert;
pub mod ledger;
mod name;
pub mod placeholder;
pub mod sequel;
pub mod skip;
pub mod snapshot;
pub mod statement;
mod tighten;
