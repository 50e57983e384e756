//! Finds the file behind an `#include`, with or without the flags of a build.

use std::cmp::Reverse;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;

use super::commands::{Commands, Flags, define};
use crate::c::Settings;
use crate::c::directive::{Directive, DirectiveKind};
use crate::c::files::{Files, shared_prefix, shared_suffix};
use crate::c::name::Name;
use crate::c::source::Source;
use crate::text::Span;

/// Folders that hold another platform's version of a header.
const OTHER_PLATFORMS: [&str; 10] =
    ["win32", "win", "windows", "msvc", "mingw", "os2", "netware", "vms", "dos", "compat"];

/// What stays the same while the project's files change.
pub struct Headers {
    settings: Settings,
    root: PathBuf,
    commands: OnceLock<Commands>,
    system_dirs: OnceLock<Vec<PathBuf>>,
    package_dirs: OnceLock<Vec<PathBuf>>,
    outside: DashMap<PathBuf, Option<Arc<Source>>>,
    /// Answers from the system's folders, by the header's name and the number of folders to pass over.
    in_system: DashMap<(Name, usize), Option<Arc<Source>>>,
    predefined: Arc<Source>,
}

/// How one translation unit is compiled.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Build {
    prelude: String,
    pub is_from_database: bool,
    include_dirs: Vec<PathBuf>,
}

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
        let architecture = if cfg!(target_arch = "aarch64") { "__aarch64__" } else { "__x86_64__" };
        let system: &[&str] = if cfg!(target_os = "macos") {
            &["__APPLE__", "__MACH__"]
        } else {
            &["__linux__", "__linux", "__gnu_linux__", "__unix__", "__ELF__"]
        };
        let platform: String = system.iter().chain([&architecture]).map(|name| define(name)).collect();
        Self {
            settings: settings.clone(),
            root: root.to_owned(),
            commands: OnceLock::new(),
            system_dirs: OnceLock::new(),
            package_dirs: OnceLock::new(),
            outside: DashMap::new(),
            in_system: DashMap::new(),
            predefined: built_in(platform + include_str!("predefined.h")),
        }
    }

    pub fn refusal(&self) -> Option<(PathBuf, String)> {
        self.commands.get()?.refusal.clone()
    }

    pub fn opaque_macros(&self) -> &[String] {
        &self.settings.opaque_macros
    }

    pub fn build(&self, file: &Source) -> Build {
        let chosen = self.settings.compile_commands.as_deref();
        let flags = self.commands.get_or_init(|| Commands::load(&self.root, chosen)).flags(&file.path);
        let guessed = Flags { prelude: define("HAVE_CONFIG_H") + &define("_GNU_SOURCE"), ..Flags::default() };
        let used = flags.as_deref().unwrap_or(&guessed);
        let defines: String = self.settings.defines.iter().map(|flag| define(flag)).collect();
        Build {
            prelude: used.prelude.clone() + &defines,
            is_from_database: flags.is_some(),
            include_dirs: self.settings.include_dirs.iter().chain(&used.include_dirs).cloned().collect(),
        }
    }

    /// What is read before the file that is compiled.
    pub(super) fn preludes(&self, build: &Build) -> [Arc<Source>; 2] {
        [self.predefined.clone(), built_in(build.prelude.clone())]
    }

    pub(super) fn find(&self, files: &Files, build: &Build, request: &Request) -> Option<Arc<Source>> {
        let Request { name, is_quoted, is_next, from } = *request;
        if is_next {
            let own = self.system_dirs().iter().position(|dir| dir.join(name) == from.path);
            return self.in_system(name, own.map_or(0, |index| index + 1));
        }
        let beside = || self.at(files, &from.path.parent()?.join(name));
        let in_project = || from.is_in_project.then(|| guess(files, name, from)).flatten();
        let flagged = || build.include_dirs.iter().find_map(|dir| self.at(files, &dir.join(name)));
        let in_package = || self.package_dirs().iter().find_map(|dir| self.at(files, &dir.join(name)));
        let found = if is_quoted {
            beside().or_else(flagged).or_else(in_project).or_else(|| self.in_system(name, 0))
        } else {
            let system = flagged().or_else(|| self.in_system(name, 0));
            system.or_else(in_project).or_else(|| beside().filter(|_| !from.is_in_project))
        };
        // Some other package's `config.h` is worse than none.
        let is_config = name.ends_with("config.h") && !name.contains(['/', '_']);
        found.or_else(|| (!is_config).then(|| template(files, name, from).or_else(in_package)).flatten())
    }

    pub fn includes(&self, files: &Files, from: &Source) -> Vec<(String, Option<Arc<Source>>)> {
        let build = self.build(from);
        let directives = from.outline().directives.iter().filter(|it| it.kind == DirectiveKind::Include);
        let include = |directive: &Directive| {
            let text = from.slice(Span { start: directive.subject.start, ..directive.span });
            let name = text.strip_prefix(['<', '"'])?.split(['>', '"']).next()?;
            let request = Request { name, is_quoted: text.starts_with('"'), is_next: false, from };
            Some((name.to_owned(), self.find(files, &build, &request)))
        };
        directives.filter_map(include).collect()
    }

    pub(super) fn in_system(&self, name: &str, skip: usize) -> Option<Arc<Source>> {
        if let Some(known) = self.in_system.get(&(name.into(), skip)) {
            return known.clone();
        }
        let found = self.system_dirs().iter().skip(skip).find_map(|dir| self.outside(&dir.join(name)));
        self.in_system.insert((name.into(), skip), found.clone());
        found
    }

    fn at(&self, files: &Files, path: &Path) -> Option<Arc<Source>> {
        let mut plain = PathBuf::new();
        for part in path.components() {
            if part != Component::ParentDir || !plain.pop() {
                plain.push(part);
            }
        }
        match plain.strip_prefix(&self.root).ok().and_then(Path::to_str) {
            Some(name) => files.get(&name.replace(std::path::MAIN_SEPARATOR, "/")).cloned(),
            None => self.outside(&plain),
        }
    }

    fn outside(&self, path: &Path) -> Option<Arc<Source>> {
        let open = || Arc::new(Source::new(&path.to_string_lossy(), path.to_owned(), false, None));
        self.outside.entry(path.to_owned()).or_insert_with(|| path.is_file().then(open)).clone()
    }

    fn system_dirs(&self) -> &[PathBuf] {
        self.system_dirs.get_or_init(|| {
            let gcc = folders(Path::new("/usr/lib/gcc")).into_iter().flat_map(|target| folders(&target));
            let compiler =
                gcc.map(|version| version.join("include")).rfind(|it| it.join("stddef.h").exists());
            let from_environment = ["CPATH", "C_INCLUDE_PATH"].into_iter().filter_map(std::env::var_os);
            let fixed = [
                "/usr/local/include".to_owned(),
                format!("/usr/include/{}-linux-gnu", std::env::consts::ARCH),
                "/usr/include".to_owned(),
                "/opt/homebrew/include".to_owned(),
                "/Library/Developer/CommandLineTools/SDKs/MacOSX.sdk/usr/include".to_owned(),
            ];
            let all = from_environment.flat_map(|paths| std::env::split_paths(&paths).collect::<Vec<_>>());
            all.chain(compiler).chain(fixed.map(PathBuf::from)).filter(|dir| dir.is_dir()).collect()
        })
    }

    /// Folders such as `/usr/include/glib-2.0`, which a build gets from pkg-config. They carry a version.
    fn package_dirs(&self) -> &[PathBuf] {
        self.package_dirs.get_or_init(|| {
            let is_versioned = |dir: &PathBuf| {
                let name = dir.file_name().unwrap_or_default().to_string_lossy();
                name.ends_with(|last: char| last.is_ascii_digit()) && !name.starts_with("llvm")
            };
            self.system_dirs().iter().flat_map(|dir| folders(dir)).filter(is_versioned).collect()
        })
    }
}

fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut folders: Vec<_> =
        entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_file())).map(|it| it.path()).collect();
    folders.sort();
    folders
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
