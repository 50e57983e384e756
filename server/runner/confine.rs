//! What a command sees: the system's folders, its own copy of the project, and no network, home or keys.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::bubblewrap::{self, Mount};
use super::path::{SYSTEM, search_path};
use super::{Job, Method, Process, mirror, system};

/// The user's variables that say where a build's dependencies are. No other is passed on.
pub const PASSED_ON: [&str; 7] = [
    "PKG_CONFIG_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPPFLAGS",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "CMAKE_PREFIX_PATH",
];

/// The folders of one place in which commands run, as civguard sees them.
#[derive(Clone)]
pub struct Confinement {
    pub method: &'static Method,
    /// The user's project. Under bubblewrap the copy takes its place, so that absolute paths lead to the copy.
    pub root: PathBuf,
    pub readable: Vec<PathBuf>,
    /// Holds `tree`, `tmp` and `share`.
    pub home: PathBuf,
    pub tools: PathBuf,
    pub variables: Vec<(String, String)>,
}

impl Confinement {
    pub fn tree(&self) -> PathBuf {
        self.home.join("tree")
    }

    pub fn tmp(&self) -> PathBuf {
        self.home.join("tmp")
    }

    pub fn share(&self) -> PathBuf {
        self.home.join("share")
    }

    /// The folders that commands see at another path than civguard does.
    fn mounts(&self) -> Vec<Mount> {
        let all = [
            (self.tmp(), Path::new("/tmp"), true),
            (self.tree(), &self.root, true),
            (self.share(), Path::new("/.civguard/share"), true),
            (self.tools.clone(), Path::new("/.civguard/tools"), false),
        ];
        let moved = all.into_iter().filter(|_| matches!(self.method, Method::Bubblewrap(_)));
        moved
            .map(|(outside, inside, is_writable)| Mount { outside, inside: inside.into(), is_writable })
            .collect()
    }

    /// Where commands see what civguard sees at `path`.
    pub fn inside(&self, path: &Path) -> PathBuf {
        let seen =
            self.mounts().iter().find_map(|it| Some(it.inside.join(path.strip_prefix(&it.outside).ok()?)));
        seen.unwrap_or_else(|| path.into()).components().collect()
    }

    /// Where civguard sees what commands see at `path`.
    pub fn outside(&self, path: &Path) -> PathBuf {
        let is_lent = !path.starts_with(&self.root) && self.readable.iter().any(|it| path.starts_with(it));
        let mut mounts = self.mounts().into_iter().rev().filter(|_| !is_lent);
        let seen = mounts.find_map(|it| Some(it.outside.join(path.strip_prefix(&it.inside).ok()?)));
        seen.unwrap_or_else(|| path.into())
    }

    /// Whether something is mounted at or below `entry` of the temporary folder.
    pub fn holds_mount(&self, entry: &Path) -> bool {
        let entry = self.inside(entry);
        self.readable.iter().chain([&self.root]).any(|mount| mount.starts_with(&entry))
    }

    pub fn start(&self, job: &Job) -> Result<Process> {
        let tmp = self.inside(&self.tmp()).into_os_string();
        let path =
            std::env::join_paths([self.inside(&self.tools.join("bin"))].into_iter().chain(search_path()))?;
        let mut variables: Vec<(&str, OsString)> =
            vec![("PATH", path), ("HOME", tmp.clone()), ("TMPDIR", tmp), ("LANG", "C.UTF-8".into())];
        variables.extend(PASSED_ON.iter().filter_map(|&name| Some((name, std::env::var_os(name)?))));
        variables.extend(
            self.variables.iter().chain(&job.environment).map(|(name, it)| (name.as_str(), it.into())),
        );

        mirror::hand_over_all(&self.share())?;
        mirror::hand_over_all(&self.tools)?;
        let lent = SYSTEM.iter().map(PathBuf::from).chain(self.readable.iter().cloned());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", &job.script]).env_clear().envs(variables.clone());
        if let Method::Bubblewrap(program) = self.method {
            let mut mounts = self.mounts();
            // A lent folder may lie in /tmp, and the project in a lent folder.
            mounts.splice(
                1..1,
                lent.clone().map(|it| Mount { outside: it.clone(), inside: it, is_writable: false }),
            );
            command = bubblewrap::shell(program, &mounts, &self.root, &job.script, &variables)?;
            command.env_clear();
        }
        system::hand_over_streams(command.current_dir(self.tree()));
        if let Method::Landlock { has_loopback } = *self.method {
            let readable = Vec::from_iter(lent.chain([self.tools.clone()]));
            system::restrict(
                &mut command,
                &readable,
                &[self.tree(), self.tmp(), self.share()],
                has_loopback,
            )?;
        }
        tracing::debug!(copy = ?self.home, method = ?self.method, "starting a command");
        Process::start(command, matches!(self.method, Method::Bubblewrap(_)))
    }
}
