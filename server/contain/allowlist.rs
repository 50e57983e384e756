//! What a region was seen to do, and the list that allows just that.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use regex::Regex;

/// A folder stands for its entries once so many of them are used, if it is at least so deep.
const DENSITY: usize = 4;
const LEAST_DEPTH: usize = 2;
/// The kernel opens it to run a program, without a system call of the region's.
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    Execute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    Entered,
    /// By its name, or by its number where the headers have none.
    Syscall(String),
    /// A path in the project starts with `.`.
    Path(Access, PathBuf),
    Connect(String),
}

#[derive(Debug, Default)]
pub struct Allowlist {
    pub syscalls: BTreeSet<String>,
    /// A folder allows all that is under it.
    pub paths: BTreeSet<(Access, PathBuf)>,
    pub targets: BTreeSet<String>,
}

pub struct SyscallNames(BTreeMap<String, String>);

impl SyscallNames {
    /// From the headers that the generated C will be compiled with.
    pub fn of(compiler: &Path) -> Result<Self> {
        let mut command = Command::new(compiler);
        command.args(["-E", "-dM", "-include", "sys/syscall.h", "-xc", "-"]).stdin(Stdio::null());
        let macros = command.output().context("cannot run the compiler")?.stdout;
        let (pattern, macros) =
            (Regex::new(r"(?m)^#define __NR_(\w+) (\d+)$")?, String::from_utf8_lossy(&macros));
        Ok(Self(pattern.captures_iter(&macros).map(|it| (it[2].into(), it[1].into())).collect()))
    }
}

/// Reads the lines that the runtime logs. `root` is the project as the commands saw it.
pub fn events(log: &[u8], names: &SyscallNames, root: &Path) -> BTreeSet<Event> {
    let event = |line: &str| {
        let (_, deed) = line.split_once(": would deny ").or_else(|| line.split_once(": denied "))?;
        let (kind, what) = deed.split_once(' ')?;
        let path = match Path::new(what).strip_prefix(root) {
            Ok(inside) => Path::new(".").join(inside).components().collect(),
            // The next run has another process ID.
            Err(_) if what.strip_prefix("/proc/").is_some_and(|it| it.starts_with(char::is_numeric)) => {
                "/proc".into()
            }
            Err(_) => PathBuf::from(what),
        };
        Some(match kind {
            "entry" => Event::Entered,
            "syscall" => Event::Syscall(
                names.0.get(what).cloned().or(what.parse::<u16>().ok().map(|it| it.to_string()))?,
            ),
            "read" => Event::Path(Access::Read, path),
            "write" => Event::Path(Access::Write, path),
            "execute" => Event::Path(Access::Execute, path),
            "connect" => Event::Connect(what.into()),
            _ => return None,
        })
    };
    String::from_utf8_lossy(log).lines().filter_map(event).collect()
}

impl Allowlist {
    pub fn derive(events: &BTreeSet<Event>) -> Self {
        let mut list = Self::default();
        let mut entries: BTreeMap<(Access, &Path), usize> = BTreeMap::new();
        for event in events {
            match event {
                Event::Entered => {}
                Event::Syscall(name) => _ = list.syscalls.insert(name.clone()),
                Event::Connect(target) => _ = list.targets.insert(target.clone()),
                Event::Path(access, path) => {
                    list.paths.insert((*access, path.clone()));
                    list.paths.extend((*access == Access::Execute).then(|| (*access, LOADER.into())));
                    path.parent()
                        .into_iter()
                        .for_each(|folder| *entries.entry((*access, folder)).or_default() += 1);
                }
            }
        }
        for ((access, folder), count) in entries {
            let is_deep = folder.starts_with(".") || folder.components().count() > LEAST_DEPTH;
            // What is made in a folder does not exist yet when the rules are set.
            let is_made_there = list.paths.contains(&(Access::Write, folder.into()));
            if access != Access::Execute && (is_made_there || (count >= DENSITY && is_deep)) {
                list.paths.insert((access, folder.into()));
            }
        }
        let all = list.paths.clone();
        list.paths.retain(|(access, path)| {
            !path.ancestors().skip(1).any(|above| all.contains(&(*access, above.into())))
        });
        list
    }
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Entered => out.write_str("entry"),
            Self::Syscall(name) => out.write_str(name),
            Self::Path(access, path) => write!(out, "{access} {}", path.display()),
            Self::Connect(target) => write!(out, "connect {target}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dense_and_deep_folders_stand_for_their_files_and_never_for_programs() {
        let four =
            |kind: &'static str, folder: &'static str| (1..=4).map(move |n| format!("{kind} {folder}/{n}"));
        let others =
            ["read /usr/share/one", "write /tmp", "read /tmp/made", "read /work/a", "read /proc/7/maps"];
        let deeds = four("read", "/etc").chain(four("read", "/usr/lib")).chain(four("execute", "/usr/bin"));
        let log: String = deeds
            .chain(others.map(String::from))
            .map(|it| format!("civguard: f: would deny {it}\n"))
            .collect();
        let list =
            Allowlist::derive(&events(log.as_bytes(), &SyscallNames(BTreeMap::new()), Path::new("/work")));
        let paths: Vec<_> =
            list.paths.into_iter().map(|(access, path)| Event::Path(access, path).to_string()).collect();
        let expected =
            ["read /proc", "read /tmp", "read /usr/lib", "read /usr/share/one", "read ./a", "write /tmp"];
        let expected = expected.map(String::from).into_iter().chain([format!("execute {LOADER}")]);
        let expected: BTreeSet<_> =
            expected.chain(four("read", "/etc")).chain(four("execute", "/usr/bin")).collect();
        assert_eq!(BTreeSet::from_iter(paths), expected);
    }
}
