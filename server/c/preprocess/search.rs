//! The folders in which a compiler looks for headers, in its order.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Where `stddef.h` and the compiler's other headers are.
static COMPILER_FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    // A cross compiler's headers lie beside those of the machine's own.
    let is_native = |target: &PathBuf| {
        let name = target.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(std::env::consts::ARCH) && name.contains(std::env::consts::OS)
    };
    let mut targets = subfolders(Path::new("/usr/lib/gcc"));
    targets.sort_by_key(is_native);
    let versions = targets.into_iter().flat_map(|target| subfolders(&target));
    versions.map(|version| version.join("include")).rfind(|it| it.join("stddef.h").exists())
});

/// The folders that a command names, by their option.
#[derive(Default)]
pub struct Folders {
    /// `-iquote`.
    pub quoted: Vec<PathBuf>,
    /// `-I`.
    pub plain: Vec<PathBuf>,
    /// `-isystem`.
    pub system: Vec<PathBuf>,
    /// `-idirafter`.
    pub after: Vec<PathBuf>,
    pub sysroot: Option<PathBuf>,
    pub omits_compilers: bool,
    pub omits_libraries: bool,
    /// `-I-`.
    pub omits_includers: bool,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct SearchPath {
    pub folders: Vec<PathBuf>,
    /// The index at which the search for `<name>` starts.
    pub angled: usize,
    /// The folders that the compiler searches unasked.
    pub standard: Range<usize>,
    /// Whether `"name"` is first looked for beside the file that includes it.
    pub starts_beside: bool,
}

impl Folders {
    /// `multiarch` is the name of Debian's folder for the target, such as `x86_64-linux-gnu`.
    pub fn in_order(mut self, multiarch: &str) -> SearchPath {
        let standard = self.standard(multiarch);
        // A system folder keeps its late place, even if `-I` names it too.
        let is_system =
            |it: &PathBuf| [&self.system, &standard, &self.after].iter().any(|all| all.contains(it));
        self.quoted.retain(|it| !is_system(it));
        self.plain.retain(|it| !is_system(it));
        let mut folders = Vec::new();
        let mut append = |more: Vec<PathBuf>, distinct_from: usize| {
            for folder in more {
                if !folders[distinct_from..].contains(&folder) {
                    folders.push(folder);
                }
            }
            folders.len()
        };
        let angled = append(self.quoted, 0);
        append(self.plain, angled);
        let standard = append(self.system, angled)..append(standard, angled);
        append(self.after, angled);
        SearchPath { folders, angled, standard, starts_beside: !self.omits_includers }
    }

    fn standard(&self, multiarch: &str) -> Vec<PathBuf> {
        let variables = ["CPATH", "C_INCLUDE_PATH"].into_iter().filter_map(std::env::var_os);
        let mut all = Vec::from_iter(variables.flat_map(|it| Vec::from_iter(std::env::split_paths(&it))));
        all.extend(COMPILER_FOLDER.clone().filter(|_| !self.omits_compilers));
        let libraries = [
            "usr/local/include",
            &format!("usr/include/{multiarch}"),
            "usr/include",
            "opt/homebrew/include",
            "Library/Developer/CommandLineTools/SDKs/MacOSX.sdk/usr/include",
        ];
        let root = self.sysroot.as_deref().unwrap_or(Path::new("/"));
        all.extend(libraries.iter().filter(|_| !self.omits_libraries).map(|it| root.join(it)));
        all.retain(|folder| folder.is_dir());
        all
    }
}

impl SearchPath {
    pub fn standard_folders(&self) -> &[PathBuf] {
        &self.folders[self.standard.clone()]
    }

    /// The index at which `#include_next <name>` in the file `from` starts: after the folder that holds the file.
    pub fn after(&self, from: &Path, name: &str) -> Option<usize> {
        let holders = self.folders.iter().enumerate().filter(|(_, folder)| from.starts_with(folder));
        let (index, _) = holders.max_by_key(|(_, it)| (it.join(name) == from, it.as_os_str().len()))?;
        Some(index + 1)
    }
}

pub fn subfolders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let mut folders: Vec<_> =
        entries.filter(|it| it.file_type().is_ok_and(|kind| !kind.is_file())).map(|it| it.path()).collect();
    folders.sort();
    folders
}
