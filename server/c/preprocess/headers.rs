//! Finds the file behind an `#include`, with or without the flags of a build.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use rustc_hash::FxHashSet;

use super::database::Database;
use super::flags::Flags;
use super::search::subfolders;
use crate::c::Settings;
use crate::c::files::{Files, shared_prefix, shared_suffix};
use crate::c::include::Include;
use crate::c::source::Source;
use crate::paths::{is_c_unit, is_cpp_unit, normalize, path_from, relative};

/// Folders that hold another platform's version of a header.
const OTHER_PLATFORMS: [&str; 10] =
    ["win32", "win", "windows", "msvc", "mingw", "os2", "netware", "vms", "dos", "compat"];

/// What stays the same while the project's files change.
pub struct Headers {
    settings: Settings,
    root: PathBuf,
    database: OnceLock<Database>,
    guessed_flags: OnceLock<Arc<Flags>>,
    package_folders: OnceLock<Vec<PathBuf>>,
    /// The files that are not among the project's sources, by their paths.
    outside: DashMap<PathBuf, Option<Arc<Source>>>,
    predefined: Arc<Source>,
    all_options: OnceLock<Arc<Source>>,
}

/// How one translation unit is compiled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Build {
    pub(super) flags: Arc<Flags>,
    pub(super) origin: Origin,
}

/// Where a file's flags come from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// The file's own entry in the compilation database.
    Listed,
    /// The entry of a file near it.
    Borrowed,
    /// There is no database.
    Guessed,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub name: &'a str,
    pub is_quoted: bool,
    /// `#include_next`.
    pub is_next: bool,
    pub from: &'a Source,
}

fn built_in(text: String) -> Arc<Source> {
    Arc::new(Source::new("<built-in>", PathBuf::new(), false, Some(text.into_bytes().into())))
}

impl Headers {
    pub fn new(root: &Path, settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            root: root.to_owned(),
            database: OnceLock::new(),
            guessed_flags: OnceLock::new(),
            package_folders: OnceLock::new(),
            outside: DashMap::new(),
            all_options: OnceLock::new(),
            predefined: built_in(include_str!("predefined.h").into()),
        }
    }

    pub fn refusal(&self) -> Option<(PathBuf, String)> {
        self.database.get()?.refusal.clone()
    }

    pub fn opaque_macros(&self) -> &[String] {
        &self.settings.opaque_macros
    }

    fn database(&self) -> &Database {
        self.database.get_or_init(|| Database::load(&self.root, self.settings.compile_commands.as_deref()))
    }

    fn guessed_flags(&self) -> &Arc<Flags> {
        self.guessed_flags.get_or_init(|| Arc::new(Flags::guessed(&self.settings)))
    }

    /// Of a file that is compiled several times, the first build.
    pub fn build(&self, file: &Source) -> Build {
        self.listed_builds(file).next().unwrap_or_else(|| match self.database().nearest(&file.path) {
            Some(entry) => Build { flags: entry.flags(&self.root, &self.settings), origin: Origin::Borrowed },
            None => Build { flags: self.guessed_flags().clone(), origin: Origin::Guessed },
        })
    }

    /// One build for each entry that the database has for the file.
    pub(super) fn listed_builds(&self, file: &Source) -> impl Iterator<Item = Build> {
        let entries = self.database().entries(&file.path).iter();
        entries.map(|entry| Build { flags: entry.flags(&self.root, &self.settings), origin: Origin::Listed })
    }

    /// What is read before the file that is compiled.
    pub(super) fn preludes(&self, build: &Build) -> [Arc<Source>; 2] {
        [self.predefined.clone(), built_in(build.flags.prelude.clone())]
    }

    /// The header that the compiler finds with these flags.
    pub(super) fn search(&self, files: &Files, build: &Build, request: &Request) -> Option<Arc<Source>> {
        self.search_before(build.flags.search.folders.len(), files, build, request)
    }

    /// Like `search`, with only the first `end` folders of the search path.
    fn search_before(
        &self,
        end: usize,
        files: &Files,
        build: &Build,
        request: &Request,
    ) -> Option<Arc<Source>> {
        let (Request { name, is_quoted, is_next, from }, path) = (*request, &build.flags.search);
        if Path::new(name).is_absolute() {
            return self.at(files, Path::new(name));
        }
        let next = is_next.then(|| path.after(&from.path, name)).flatten();
        let start = next.unwrap_or(if is_quoted { 0 } else { path.angled });
        let beside = from.path.parent().filter(|_| is_quoted && !is_next && path.starts_beside);
        let mut folders =
            beside.into_iter().chain(path.folders[..end].iter().skip(start).map(PathBuf::as_path));
        folders.find_map(|folder| self.at(files, &folder.join(name)))
    }

    /// The header that the compiler finds, or else the one that a complete build would most likely have.
    pub(super) fn find(&self, files: &Files, build: &Build, request: &Request) -> Option<Arc<Source>> {
        let Request { name, is_quoted, is_next, from } = *request;
        let searched = || self.search(files, build, request);
        if is_next {
            return searched();
        }
        let in_project = || from.is_in_project.then(|| guess(files, name, from)).flatten();
        let found = if is_quoted && build.origin != Origin::Listed {
            // The real flags are unknown, and would put the project's folders before the system's.
            let flagged = self.search_before(build.flags.search.standard.start, files, build, request);
            flagged.or_else(in_project).or_else(searched)
        } else {
            let beside = || self.at(files, &from.path.parent().filter(|_| !from.is_in_project)?.join(name));
            searched().or_else(in_project).or_else(beside)
        };
        let in_package = || self.package_folders().iter().find_map(|it| self.at(files, &it.join(name)));
        // Some other package's `config.h` is worse than none.
        let is_config = name.ends_with("config.h") && !name.contains(['/', '_']);
        found.or_else(|| (!is_config).then(|| template(files, name, from).or_else(in_package)).flatten())
    }

    /// Each of `includes` as it is spelled, and as it is found from the file `from`.
    pub fn resolve(
        &self,
        files: &Files,
        from: &Source,
        includes: &[Include],
    ) -> Vec<(String, Option<Arc<Source>>)> {
        let build = self.build(from);
        let find = |Include { name, is_quoted }: &Include| {
            let request = Request { name, is_quoted: *is_quoted, is_next: false, from };
            (name.clone(), self.find(files, &build, &request))
        };
        includes.iter().map(find).collect()
    }

    /// The `#define` and `#include` lines that the policy and the options of all builds amount to, each once.
    pub fn all_options(&self) -> &Arc<Source> {
        self.all_options.get_or_init(|| {
            let listed = self.database().all_entries().map(|it| it.flags(&self.root, &self.settings));
            let flags = Vec::from_iter(listed.chain([self.guessed_flags().clone()]));
            let lines = BTreeSet::from_iter(flags.iter().flat_map(|it| it.prelude.split_inclusive('\n')));
            built_in(lines.into_iter().collect())
        })
    }

    /// The C and C++ files that the database lists or that are `included`, and that are not the project's.
    /// Each has its path from the root.
    pub fn compiled_elsewhere(&self, files: &Files, included: &[Arc<Source>]) -> Vec<(String, Arc<Source>)> {
        let root = self.root.canonicalize().unwrap_or_else(|_| self.root.clone());
        let own = || files.all().chain(files.cpp.all());
        let linked = LazyCell::new(|| FxHashSet::from_iter(own().flat_map(|it| it.path.canonicalize())));
        let unlisted = |path: &PathBuf| {
            let name = path_from(&root, path);
            let is_compiled = is_c_unit(&name) || is_cpp_unit(&name);
            let is_own = || files.get(&name).or(files.cpp.get(&name)).is_some() || linked.contains(path);
            (is_compiled && !is_own()).then(|| self.outside(path)).flatten().map(|source| (name, source))
        };
        self.database().files().chain(included.iter().map(|it| &it.path)).filter_map(unlisted).collect()
    }

    /// Whether this machine has the header in one of the system's folders.
    pub(super) fn is_installed(&self, name: &str) -> bool {
        self.guessed_flags().search.standard_folders().iter().any(|it| self.outside(&it.join(name)).is_some())
    }

    fn at(&self, files: &Files, path: &Path) -> Option<Arc<Source>> {
        let plain = normalize(path);
        let listed = relative(&self.root, &plain).and_then(|name| files.get(&name));
        // A header can have any ending, and lie in a hidden folder.
        listed.cloned().or_else(|| self.outside(&plain))
    }

    fn outside(&self, path: &Path) -> Option<Arc<Source>> {
        if let Some(known) = self.outside.get(path) {
            return known.clone();
        }
        let open = || Arc::new(Source::new(&path.to_string_lossy(), path.to_owned(), false, None));
        self.outside.entry(path.to_owned()).or_insert_with(|| path.is_file().then(open)).clone()
    }

    /// Folders such as `/usr/include/glib-2.0`, which a build gets from pkg-config. They carry a version.
    fn package_folders(&self) -> &[PathBuf] {
        self.package_folders.get_or_init(|| {
            let is_versioned = |folder: &PathBuf| {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                name.ends_with(|last: char| last.is_ascii_digit()) && !name.starts_with("llvm")
            };
            let standard = self.guessed_flags().search.standard_folders();
            standard.iter().flat_map(|it| subfolders(it)).filter(is_versioned).collect()
        })
    }
}

/// The project's file that some `-I` flag would most likely lead to.
fn guess(files: &Files, name: &str, from: &Source) -> Option<Arc<Source>> {
    let name = name.trim_start_matches("../").trim_start_matches("./");
    let parts = name.split('/').count();
    let is_foreign = |file: &Source| {
        let near = shared_prefix(&file.name, &from.name);
        file.name.split('/').skip(near).any(|part| OTHER_PLATFORMS.contains(&part))
    };
    let fits = files.namesakes(name).filter(|file| shared_suffix(&file.name, name) == parts);
    let fits = fits.filter(|file| file.name != from.name && (parts > 1 || !is_foreign(file)));
    let is_native =
        |file: &Source| file.name.split('/').any(|part| matches!(part, "unix" | "posix" | "linux"));
    fits.min_by_key(|it| {
        (Reverse(shared_prefix(&it.name, &from.name)), !is_native(it), it.name.matches('/').count())
    })
    .cloned()
}

/// The `.h.in` from which `configure` would make the header.
fn template(files: &Files, name: &str, from: &Source) -> Option<Arc<Source>> {
    guess(files, &format!("{name}.in"), from).filter(|file| !file.outline().items.is_empty())
}
