//! Finds the boundaries that a project could draw, and writes a first policy for them. Nothing is run for this.
//!
//! `linked` finds the system's libraries. `bundled` finds those in the tree, by `build_files` and by folders,
//! `plugins` the files that are called through a table, and `modules` those of wasm2c. `platforms` have profiles.
//! `globs`, `commands` and `text` make the policy.

mod build_files;
mod bundled;
mod census;
mod commands;
mod globs;
mod linked;
mod modules;
mod platforms;
mod plugins;
mod text;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::census::Census;
pub use self::linked::is_standard_header;
use crate::c::{Program, Settings};
use crate::paths::base_name;
use crate::policy::{HOST, Model};

type Names = BTreeSet<&'static str>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A library of the system's. Without its headers, it is known only by the names that are called.
    Linked {
        has_headers: bool,
    },
    /// A library that this build file makes.
    Built(String),
    Vendored(String),
    /// A platform that has a profile.
    Platform {
        profile: &'static str,
        summary: &'static str,
    },
    Plugin(String),
    /// A wasm2c module, with how the names of its exports start.
    Module {
        prefixes: BTreeSet<String>,
    },
}

#[derive(Debug)]
pub struct Candidate {
    pub name: String,
    pub kind: Kind,
    /// The functions that the rest of the project calls.
    called: Names,
    /// The `called` functions, and all others in the headers that declare them.
    public: Names,
    /// Every name that belongs to the candidate.
    offered: Names,
    sources: Names,
    /// The base names of the headers that declare what is called.
    headers: BTreeSet<String>,
}

impl Candidate {
    /// Such as `a library in popt/, of which 9 functions are called`.
    pub fn describe(&self) -> String {
        let what = match &self.kind {
            Kind::Linked { has_headers: true } => "a linked library".into(),
            Kind::Linked { has_headers: false } => "a linked library whose headers are not installed".into(),
            Kind::Built(file) => format!("a library that {file} builds"),
            Kind::Platform { profile, .. } if !self.sources.is_empty() => {
                return format!("a module of {profile}");
            }
            Kind::Platform { summary, .. } => return format!("a profile: {summary}"),
            Kind::Vendored(folder) => format!("the code in {folder}/"),
            Kind::Plugin(file) => format!("the plugin {file}"),
            Kind::Module { .. } => "a wasm2c module".into(),
        };
        match self.called.len() {
            1 => format!("{what}, called through 1 function"),
            count => format!("{what}, called through {count} functions"),
        }
    }

    /// Whether `#include` of `header` is a way to it.
    pub fn is_behind(&self, header: &str) -> bool {
        self.headers.contains(base_name(header))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        !self.sources.is_disjoint(&other.sources)
    }
}

pub struct Survey {
    root: PathBuf,
    census: Census,
    /// The likeliest first.
    pub candidates: Vec<Candidate>,
    /// What can be a module of the project's platform. They are too many to list.
    pub modules: Vec<Candidate>,
}

impl Survey {
    pub fn new(root: &Path) -> Self {
        let program = Program::new(root, &Settings::default());
        let census = Census::new(&program);
        let mut candidates = bundled::candidates(root, &program, &census);
        candidates.extend(linked::candidates(&program, &census));
        candidates.extend(plugins::candidates(&census, &candidates));
        let modules = modules::candidates(&program, &census);
        candidates.retain(|it| {
            !it.called
                .iter()
                .any(|it| it.starts_with("wasm_rt_") || modules.iter().any(|own| own.called.contains(it)))
        });
        candidates.extend(modules);
        candidates.sort_by_cached_key(|it| {
            // A library whose headers are missing is most likely an optional one that this build lacks.
            let is_absent = it.kind == Kind::Linked { has_headers: false };
            (
                !matches!(it.kind, Kind::Module { .. }),
                is_absent,
                matches!(it.kind, Kind::Plugin(_)),
                std::cmp::Reverse(it.called.len()),
                it.name.clone(),
            )
        });
        let modules = candidates.iter().take_while(|it| matches!(it.kind, Kind::Module { .. })).count();
        candidates.splice(modules..modules, platforms::candidates(&census));

        let mut taken = BTreeSet::from([HOST.to_owned()]);
        for candidate in &mut candidates {
            let plain = candidate.name.replace(|it: char| !it.is_alphanumeric() && !"_-+.".contains(it), "_");
            let mut names = [plain.clone()].into_iter().chain((2..).map(|count| format!("{plain}-{count}")));
            candidate.name = names.find(|name| taken.insert(name.to_lowercase())).unwrap_or_default();
        }
        Self { root: root.to_owned(), modules: platforms::modules(&census, &candidates), census, candidates }
    }

    /// The text of a policy that makes a compartment of each of `chosen`.
    pub fn policy(&self, chosen: &[&Candidate], model: Model) -> String {
        text::policy(&self.census, chosen, model, &commands::guess(&self.root))
    }
}

/// `libz` for `z`, but `zlib` for `zlib`.
fn library_name(name: &str) -> String {
    if name.starts_with("lib") || name.ends_with("lib") { name.into() } else { format!("lib{name}") }
}
