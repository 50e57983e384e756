//! Where programs are: the system's folders, and those of `PATH`.

use std::path::{Path, PathBuf};

/// Sockets live under /run, /var and /tmp, and keys at home, so none of those is here.
pub const SYSTEM: [&str; 13] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/etc",
    "/opt",
    "/sys",
    "/nix/store",
    "/gnu/store",
    "/var/lib/locales",
];

/// The folders of `PATH`, without those that depend on the working directory.
pub fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|it| it.is_absolute())
        .collect()
}

pub fn find(program: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// What the programs on `PATH` need, where they are installed outside the system's folders.
pub fn toolchains(root: &Path) -> Vec<PathBuf> {
    let is_apart = |folder: &PathBuf| {
        folder.ends_with("bin")
            && !folder.starts_with(root)
            && !SYSTEM.iter().any(|system| folder.starts_with(system))
    };
    let folders = search_path().into_iter().filter(is_apart);
    let parts = folders
        .flat_map(|bin| ["bin", "lib", "lib64", "libexec", "include"].map(|it| bin.with_file_name(it)));
    parts.filter(|folder| folder.is_dir()).collect()
}
