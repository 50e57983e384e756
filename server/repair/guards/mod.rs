//! The shapes that a guard can take, one to a file, and the means that they share.

pub mod after_call;
pub mod branch;
pub mod clear;
pub mod copy;
pub mod count;
pub mod declarations;
pub mod existing;
pub mod fetch;
pub mod format;
pub mod inline;
pub mod insert;
mod name;
pub mod placeholder;
pub mod statement;

use super::value_check::ValueCheck;
use crate::finding::Edit;

/// Edits to one file, and the check that they add.
pub struct Guard {
    pub edits: Vec<Edit>,
    pub check: ValueCheck,
}
