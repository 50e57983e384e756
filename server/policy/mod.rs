//! Who trusts whom: the policy file, `civguard.toml`. The doc comments on the fields here are the
//! descriptions in its JSON Schema.
//!
//! `read` and `run` take each `table` key by key, after `syntax` has parsed the text. `judge` holds the
//! `patterns` against the project. `layer` holds the contracts of a compartment's boundary layer.
//! `entries` holds the ways in besides `interface`. `stated` holds what the policy says of functions and values, and a `profile` says that for a whole platform.

mod entries;
mod judge;
pub mod layer;
mod patterns;
mod profile;
mod read;
mod run;
mod schema;
mod stated;
mod syntax;
mod table;

use std::fmt;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::entries::{Entries, Probes, matched_part};
pub use self::judge::{
    overlaps, unmatched_interface, unmatched_libraries, unmatched_names, unmatched_sources,
};
use self::patterns::Patterns;
pub use self::patterns::ReportPath;
pub use self::profile::{PROFILES, shipped_hooks};
pub use self::read::{MOST_BYTES, is_empty_range, read, read_with};
pub use self::run::{Ready, RunSettings};
pub use self::schema::schema;
pub use self::stated::{Located, Standing, Stated, Success, Trust};
use crate::text::Span;

pub const FILE_NAME: &str = "civguard.toml";
/// The name of all code that is in no compartment.
pub const HOST: &str = "host";
const WASM2C: &str = "wasm2c";
/// The isolation that a boundary layer stands in for. No function can have this name.
pub const TRACKER: &str = "layer-tracker";
/// The same for the layer of a module.
pub const LOANS: &str = "layer-loans";

/// Says which parts of a C program distrust each other. Paths are relative to the project's root.
#[derive(Debug, Default, JsonSchema)]
#[schemars(title = "civguard.toml", deny_unknown_fields)]
pub struct Policy {
    /// The compartments. All other code is the host.
    #[schemars(rename = "compartment")]
    pub compartments: Vec<Compartment>,
    /// What functions do with their arguments. Of several for one function, the first that says so counts.
    #[schemars(rename = "contract")]
    pub contracts: Vec<Stated>,
    /// Where crash reports are, and how to read them.
    pub findings: FindingSettings,
    /// How the project is compiled.
    pub c: CSettings,
    /// What the static analysis looks at.
    #[schemars(rename = "static")]
    pub analysis: StaticSettings,
    /// How guards are written.
    pub fix: FixSettings,
    /// How to build and exercise the project. Each command is run by `sh` at the root of a confined copy.
    pub run: RunSettings,
    /// Paths that do nothing unless they exist, each with where it is written.
    #[schemars(skip)]
    pub expected_paths: Vec<(String, Span)>,
    /// The profiles that it builds on, each with where it is named.
    #[schemars(skip)]
    pub profiles: Vec<(String, Span)>,
}

impl Policy {
    pub fn contracts_of<'a>(&'a self, function: &str) -> impl Iterator<Item = &'a Stated> {
        self.contracts.iter().filter(move |it| it.is_of(function))
    }

    /// The macros whose calls are not expanded, since the policy says what they do.
    pub fn opaque_macros(&self) -> Vec<String> {
        let stated = self
            .contracts
            .iter()
            .filter(|it| it.replaces_code() || !it.receives.is_empty())
            .flat_map(Stated::names);
        stated.chain(self.fix.validators.iter().map(|it| it.function.as_str())).map(String::from).collect()
    }

    /// Whether the policy puts `file` on the side of `attacker`, where a guard protects nobody.
    pub fn is_attackers_source(&self, file: &str, attacker: &str, victim: &str) -> bool {
        let named = |name| self.compartments.iter().find(|compartment| compartment.name == name);
        match (named(attacker), named(victim)) {
            (Some(attacker), _) => attacker.holds_source(file),
            (None, Some(victim)) => !victim.sources.list.is_empty() && !victim.holds_source(file),
            (None, None) => false,
        }
    }
}

#[derive(Debug, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Compartment {
    /// A platform that civguard knows, or a `.toml` file of yours. It gives the keys that are left out, and starts each list.
    #[schemars(with = "String")]
    pub profile: Option<String>,
    /// What findings call the compartment. `host` is reserved.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Who attacks whom.
    pub model: Model,
    /// The functions through which the compartment is called: names or globs. `!name` takes one out.
    #[schemars(with = "Vec<String>", length(min = 1))]
    interface: Patterns,
    #[schemars(flatten)]
    pub entries: Entries,
    /// The code behind the interface, as gitignore-style globs. `!glob` takes files out.
    #[schemars(with = "Vec<String>")]
    sources: Patterns,
    /// The compartment's binaries as stack traces name them: base names, paths or globs.
    #[schemars(with = "Vec<String>")]
    libraries: Patterns,
    /// What is to be protected from the attacker. The default is all three.
    #[schemars(length(min = 1))]
    pub protect: Vec<Goal>,
    /// What tells the attacker's own memory from the victim's: `wasm2c`, or the name of a function of the project's,
    /// `size_t f(const void *at, int access)`. Guards then check ownership, and can close a pointer.
    #[schemars(with = "String")]
    pub isolation: Option<Isolation>,
    #[schemars(flatten)]
    pub trust: Trust,
    /// The boundary layer that the project has for it.
    #[schemars(skip)]
    pub layer: Option<layer::Layer>,
}

/// Who answers how many bytes at an address are the attacker's own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// The module's linear memory.
    Wasm2c,
    Function(String),
    /// That of a boundary layer. No policy names it.
    Tracker,
}

impl fmt::Display for Isolation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Function(name) => name,
            Self::Wasm2c => WASM2C,
            Self::Tracker => TRACKER,
        })
    }
}

impl Compartment {
    /// Whether `function` is part of the interface.
    pub fn exports(&self, function: &str) -> bool {
        self.interface.holds(function)
    }

    /// Whether the interface names `function` with no wildcard.
    pub fn names(&self, function: &str) -> bool {
        self.interface.holder(function).is_some_and(|it| it.text == function)
    }

    /// Where the first pattern of the interface is written.
    pub fn interface_span(&self) -> Option<Span> {
        self.interface.list.first().map(|it| it.span)
    }

    /// Where the pattern of the sources that holds `file` is written.
    pub fn source_span(&self, file: &str) -> Option<Span> {
        self.sources.holder(file).map(|it| it.span)
    }

    /// All that decides which calls are attacked, and by whom.
    pub fn describe(&self) -> String {
        let lists = [&self.interface, &self.sources, &self.libraries];
        let lists = lists.map(|it| Vec::from_iter(it.list.iter().map(|it| (it.is_negated, &it.text))));
        let isolation = self
            .isolation
            .as_ref()
            .filter(|_| self.layer.is_none())
            .map(|it| format!(" {it}"))
            .unwrap_or_default();
        format!("{} {} {lists:?}{isolation}", self.name, self.model)
    }

    /// The isolation that answers for the attacker, which with `is_outward` is the compartment itself. Where both
    /// sides attack, it answers for the compartment alone.
    pub fn isolation_for(&self, is_outward: bool) -> Option<&Isolation> {
        self.isolation.as_ref().filter(|_| is_outward || self.model == Model::Safebox)
    }

    /// Takes the layer's tracker for its isolation, if it has one.
    pub fn set_layer(&mut self, layer: layer::Layer) {
        (self.isolation, self.layer) = ((!layer.is_modules).then_some(Isolation::Tracker), Some(layer));
    }

    /// Whether its boundary is a real one, with checks and conventions of its own.
    pub fn is_on_platform(&self) -> bool {
        self.profile.is_some()
    }

    pub fn is_wasm2c(&self) -> bool {
        self.isolation == Some(Isolation::Wasm2c)
    }

    /// Its name, as a part of a name in C.
    pub fn identifier(&self) -> String {
        self.name.replace(|it: char| !it.is_ascii_alphanumeric(), "_")
    }

    /// What a check of ownership calls the attacker.
    pub fn owner(&self) -> String {
        format!("by_{}{}", self.identifier(), if self.model == Model::Safebox { "_caller" } else { "" })
    }

    /// Whether it does harm that the attacker can name the victim's memory, though nothing crashes.
    pub fn protects_memory(&self) -> bool {
        self.protect.iter().any(|&it| it != Goal::Availability)
    }

    /// Whether it does harm that the attacker uses up the victim's memory.
    pub fn protects_availability(&self) -> bool {
        self.protect.contains(&Goal::Availability)
    }

    /// Whether a `!` pattern of the interface has the last word on `function`.
    pub fn leaves_out(&self, function: &str) -> bool {
        !self.exports(function) && self.interface.matching(function).next().is_some()
    }

    /// The patterns of the interface and of the sources, as they are written.
    pub fn patterns(&self) -> (Vec<String>, Vec<String>) {
        let written = |patterns: &Patterns| {
            patterns
                .list
                .iter()
                .map(|it| format!("{}{}", if it.is_negated { "!" } else { "" }, it.text))
                .collect()
        };
        (written(&self.interface), written(&self.sources))
    }

    /// The patterns of its binaries, as they are written.
    pub fn libraries(&self) -> impl Iterator<Item = &str> {
        self.libraries.list.iter().filter(|it| !it.is_negated).map(|it| it.text.as_str())
    }

    /// Whether `file`, relative to the root, is code behind the interface.
    pub fn holds_source(&self, file: &str) -> bool {
        self.sources.holds(file)
    }

    /// Whether `module`, a binary's name or path as a stack trace gives it, is this compartment's.
    pub fn holds_library(&self, module: &str) -> bool {
        self.libraries.holds(&module.replace('\\', "/"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    /// The compartment attacks the host.
    Sandbox,
    /// The host attacks the compartment.
    Safebox,
    /// Each attacks the other.
    Mutual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    Confidentiality,
    Integrity,
    Availability,
}

impl fmt::Display for Model {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

impl fmt::Display for Goal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct FindingSettings {
    /// ConfFuzz folders, sanitizer logs, archives and globs. A folder is searched by content.
    #[schemars(with = "Vec<String>")]
    pub paths: Vec<ReportPath>,
    /// Maps a prefix of the paths in reports to the folder of the project that it stands for.
    #[schemars(with = "std::collections::BTreeMap<String, String>")]
    pub path_map: Vec<(String, String)>,
    /// Binaries, or folders of them, with which raw frames are symbolized.
    pub binaries: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct CSettings {
    /// Folders in which headers are looked for, like `-I`.
    pub include_dirs: Vec<String>,
    /// Macros, each `NAME` or `NAME=VALUE`, like `-D`.
    pub defines: Vec<String>,
    /// The compilation database. Without this key, the usual places are tried.
    #[schemars(with = "String")]
    pub compile_commands: Option<String>,
}

#[derive(Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct StaticSettings {
    /// Whether the project's tests are analysed too. By default they are not.
    #[schemars(default)]
    pub tests: bool,
    /// Files whose crossings are left out on purpose, as gitignore-style globs. `!glob` takes files back in.
    #[schemars(with = "Vec<String>")]
    exclude: Patterns,
}

impl StaticSettings {
    /// Whether the crossings in `file`, relative to the root, are left out on purpose.
    pub fn excludes(&self, file: &str) -> bool {
        !self.exclude.list.is_empty() && self.exclude.holds(file)
    }
}

#[derive(Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct FixSettings {
    /// The file in the project to which the header of oracles is copied.
    #[schemars(with = "String")]
    pub header: Option<String>,
    /// C statements that a failed guard runs in place of the function's own error path.
    #[schemars(with = "String")]
    pub on_failure: Option<String>,
    /// Under a profile: the call by which a guard ends the program, where it cannot return. Guards then use no C library.
    #[schemars(with = "String")]
    pub stop: Option<String>,
    /// Under a profile: the error code that a guard returns, and then globs for the others of its kind.
    pub error_codes: Vec<String>,
    /// The project's own checks, which guards then call.
    #[schemars(rename = "validator")]
    pub validators: Vec<Validator>,
    /// Bounds that the source does not show.
    #[schemars(rename = "bound")]
    pub bounds: Vec<Bound>,
}

impl FixSettings {
    /// The function or the macro that `stop` calls.
    pub fn stop_function(&self) -> Option<&str> {
        self.stop.as_ref()?.split('(').next().map(str::trim)
    }
}

/// A function of the project's own that tells whether a value is safe to use.
#[derive(Debug, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Validator {
    /// The name of the function or macro.
    pub function: String,
    /// The kind of value that it vouches for.
    pub checks: Checked,
    /// A C type, such as `struct image *`. Without it, the validator fits every value of its kind.
    #[schemars(rename = "type", with = "String")]
    pub of_type: Option<String>,
    /// C expressions, in which `{value}`, `{size}`, `{min}`, `{max}` and `{access}` are filled in. The default is `["{value}"]`.
    pub arguments: Vec<String>,
    /// What `{access}` stands for where the memory is only read.
    pub read: String,
    /// What `{access}` stands for where it is written.
    pub write: String,
    /// Its result for a value that is safe to use: `nonzero`, which is the default, or `zero`.
    pub succeeds: Success,
}

/// The kinds of value that a validator can vouch for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub enum Checked {
    Pointer,
    String,
    Scalar,
    Handle,
}

/// The range of a scalar whose bounds cannot be derived.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Bound {
    /// The function that gets the guard.
    pub function: String,
    /// The expression that holds the value there.
    pub unit: String,
    /// The least value that is allowed: an integer or a C expression.
    #[schemars(extend("type" = ["string", "integer"]))]
    pub min: String,
    /// The greatest value that is allowed: an integer or a C expression.
    #[schemars(extend("type" = ["string", "integer"]))]
    pub max: String,
}

/// Something wrong with the policy's text.
#[derive(Clone, Debug)]
pub struct Mistake {
    pub span: Span,
    pub message: String,
    pub suggestion: Option<String>,
}

impl Mistake {
    pub fn new(span: impl Into<Span>, message: impl Into<String>, suggestion: impl Into<String>) -> Self {
        Self { span: span.into(), message: message.into(), suggestion: Some(suggestion.into()) }
    }
}

/// The candidate that `word` is most likely a slip for.
fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let limit = (word.len() / 3).clamp(1, 3);
    let near = candidates.into_iter().filter(|candidate| candidate.len().abs_diff(word.len()) <= limit);
    let scored = near.map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate));
    scored.min().filter(|&(distance, _)| distance <= limit).map(|(_, candidate)| candidate)
}
