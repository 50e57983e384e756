//! Finds the binary that a report names. The report's path is only compared with files that were
//! found in the project or among the given binaries, and is never opened.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::binary::{self, Identity};
use crate::paths::base_name;

const SYSTEM_FOLDERS: [&str; 9] = [
    "/lib/",
    "/lib32/",
    "/lib64/",
    "/usr/lib/",
    "/usr/lib32/",
    "/usr/lib64/",
    "/system/",
    "/apex/",
    "c:/windows/",
];
const SYSTEM_LIBRARIES: [&str; 7] =
    ["libc.so", "libc-", "libpthread", "ld-", "libsystem_", "libdyld.", "dyld"];

/// A binary as a report names it.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Module {
    pub path: String,
    pub build_id: Option<String>,
}

impl Module {
    pub fn is_system(&self) -> bool {
        let path = self.path.to_ascii_lowercase();
        SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder))
            || SYSTEM_LIBRARIES.iter().any(|name| base_name(&path).starts_with(name))
    }
}

struct Candidate {
    /// The binary's path as it was found, which may be a link.
    path: PathBuf,
    real: PathBuf,
    is_given: bool,
    identity: Identity,
}

pub struct Candidates(Vec<Candidate>);

impl Candidates {
    pub fn find<'a>(
        root: &Path,
        binaries: &[PathBuf],
        modules: impl Iterator<Item = &'a Module> + Clone,
    ) -> Self {
        let allowed: Vec<_> =
            binaries.iter().map(PathBuf::as_path).chain([root]).flat_map(Path::canonicalize).collect();
        let mut candidates = Self(Vec::new());
        let names = modules.clone().map(|module| base_name(&module.path)).collect();
        for path in binaries {
            candidates.search(path, &names, &allowed, true);
        }
        let missing = modules.filter(|module| !module.is_system() && candidates.choose(module).is_err());
        let names: BTreeSet<_> = missing.map(|module| base_name(&module.path)).collect();
        if !names.is_empty() {
            candidates.search(root, &names, &allowed, false);
        }
        candidates
    }

    fn search(&mut self, top: &Path, names: &BTreeSet<&str>, allowed: &[PathBuf], is_given: bool) {
        // Build folders are as a rule ignored or hidden, and that is where binaries are.
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
        for entry in walk.build().flatten() {
            let name = entry.file_name().to_string_lossy();
            if (entry.depth() == 0 || names.contains(name.trim_end_matches(".debug")))
                && let Ok(real) = entry.path().canonicalize()
                && real.is_file()
                && allowed.iter().any(|folder| real.starts_with(folder))
                && let Ok(identity) = binary::identify(&real)
            {
                self.0.push(Candidate { path: entry.into_path(), real, is_given, identity });
            }
        }
    }

    /// The binary to use, or the reason why there is none.
    pub fn choose(&self, module: &Module) -> Result<&Path, &'static str> {
        let shared_parts = |candidate: &Candidate| {
            let path = candidate.path.to_string_lossy();
            let parts = path.trim_end_matches(".debug").rsplit(['/', '\\']).zip(module.path.rsplit('/'));
            parts.take_while(|(ours, theirs)| ours == theirs).count()
        };
        let fits = |candidate: &&Candidate| match module.build_id {
            Some(_) => candidate.identity.build_id == module.build_id,
            None => shared_parts(candidate) > 0,
        };
        let rank = |it: &Candidate| {
            (
                module.build_id.is_some() && it.identity.has_debug_info,
                it.is_given,
                shared_parts(it),
                it.identity.has_debug_info,
            )
        };
        let Some(best) = self.0.iter().filter(fits).max_by_key(|it| (rank(it), &it.path)) else {
            return Err(if self.0.iter().any(|candidate| shared_parts(candidate) > 0) {
                "the binary of that name is another build, by its build ID"
            } else {
                "the binary was not found"
            });
        };
        let is_same = |it: &Candidate| {
            it.real == best.real
                || (it.identity.build_id.is_some() && it.identity.build_id == best.identity.build_id)
        };
        if self.0.iter().filter(fits).any(|other| rank(other) == rank(best) && !is_same(other)) {
            return Err("several binaries have that name, and the report has no build ID to tell them apart");
        }
        Ok(&best.real)
    }
}
