//! Who trusts whom: the policy file, `civguard.toml`.

use crate::text::Span;

pub const FILE_NAME: &str = "civguard.toml";
/// The name of all code that is in no compartment.
pub const HOST: &str = "host";

#[derive(Debug, Default)]
pub struct Policy {
    pub compartments: Vec<Compartment>,
    pub findings: FindingSettings,
    pub c: CSettings,
    pub fix: FixSettings,
}

#[derive(Debug)]
pub struct Compartment {
    pub name: String,
    pub model: Model,
    pub protect: Vec<Goal>,
}

impl Compartment {
    /// Whether `function` is part of the interface.
    pub fn exports(&self, _function: &str) -> bool {
        todo!()
    }

    /// Whether `file`, relative to the root, is code behind the interface.
    pub fn holds_source(&self, _file: &str) -> bool {
        todo!()
    }

    /// Whether `module`, a binary's name or path as a stack trace gives it, is this compartment's.
    pub fn holds_library(&self, _module: &str) -> bool {
        todo!()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    Sandbox,
    Safebox,
    Mutual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Confidentiality,
    Integrity,
    Availability,
}

#[derive(Debug, Default)]
pub struct FindingSettings {
    /// ConfFuzz folders, sanitizer logs and globs.
    pub paths: Vec<String>,
    /// A prefix of the paths in reports, and the folder of the project that it stands for.
    pub path_map: Vec<(String, String)>,
    /// Binaries, or folders of them, with which raw frames are symbolized.
    pub binaries: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CSettings {
    pub include_dirs: Vec<String>,
    /// `NAME` or `NAME=VALUE`.
    pub defines: Vec<String>,
    pub compile_commands: Option<String>,
}

#[derive(Debug, Default)]
pub struct FixSettings {
    /// Where the oracle header is vendored.
    pub header: Option<String>,
    /// C statements that a failed guard runs in place of the function's own error path.
    pub on_failure: Option<String>,
    pub validators: Vec<Validator>,
    pub bounds: Vec<Bound>,
}

/// A function of the project's own that returns non-zero for a value that is safe to use.
#[derive(Debug)]
pub struct Validator {
    pub function: String,
    pub checks: Checked,
    /// A C type, such as `struct image *`. Without it, the validator fits every value of its kind.
    pub of_type: Option<String>,
    /// C expressions, in which `{value}`, `{size}`, `{min}` and `{max}` are filled in.
    pub arguments: Vec<String>,
}

/// The kinds of value that a validator can vouch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Checked {
    Pointer,
    String,
    Scalar,
    Handle,
}

/// The user's answer for a scalar whose bounds cannot be derived. Both are C expressions.
#[derive(Clone, Debug)]
pub struct Bound {
    pub function: String,
    pub unit: String,
    pub min: String,
    pub max: String,
}

/// Something wrong with the policy's text.
#[derive(Clone, Debug)]
pub struct Mistake {
    pub span: Span,
    pub message: String,
    pub suggestion: Option<String>,
}
