//! C source: files, the preprocessor, functions, types and flow facts.
//!
//! A file is outlined by its braces. A function is parsed only when asked for, after its macros are
//! expanded, and every expression keeps its place in the file.

pub mod arguments;
mod ast;
mod cpp;
mod declared;
mod directive;
mod files;
mod flow;
mod function;
mod history;
mod include;
mod initializer;
mod keyword;
mod landmark;
mod layout;
mod lex;
pub mod library;
mod listing;
mod name;
pub mod names;
mod outline;
mod preprocess;
mod program;
mod query;
mod references;
mod source;
mod syntax;
mod table;
#[cfg(test)]
mod tests;
mod token;
mod types;
mod unit;
pub mod wasm2c;
mod words;

use std::path::PathBuf;

pub use self::ast::{ExprId, ExprKind, Stmt, StmtId, StmtKind, VarId};
pub use self::files::{shared_prefix, shared_suffix};
pub use self::flow::{Effect, Event, Operand, Path, Point, Root, Step, Steps, Use, UseKind};
pub use self::function::Function;
pub use self::initializer::{FieldId, Given};
pub use self::keyword::is_keyword;
pub use self::lex::{Kind as TokenKind, Lexer};
pub use self::name::Name;
pub use self::program::{Program, Written};
pub use self::query::{Calls, CppUses};
pub use self::source::{Definition, Refusal, Source};
pub use self::table::Table;
pub use self::types::{Length, Number, Record, Signature, Type};
pub use self::unit::{Object, Unit};
pub use self::words::{Key, Keys, Word};

/// The stack of a thread that reads C: that of a main thread on Linux. The limits on nesting assume it.
pub const STACK_SIZE: usize = 8 << 20;

/// How the project is compiled, as far as the user says. Paths are absolute.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    pub include_dirs: Vec<PathBuf>,
    pub defines: Vec<String>,
    /// Without it, the usual places are tried.
    pub compile_commands: Option<PathBuf>,
    /// Macros whose calls stay calls: the project's own validators.
    pub opaque_macros: Vec<String>,
    /// Folders of crash reports. Those come from others, so no link in them leads to sources.
    pub report_folders: Vec<PathBuf>,
}
