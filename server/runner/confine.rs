//! What a command sees: the system's folders, its own copy of the project, and no network, home or keys.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::Result;

use super::{Job, Process};

/// Sockets live under /run, /var and /tmp, and keys at home, so none of those is here.
const SYSTEM: [&str; 13] = [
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
const SECRETS: [&str; 6] =
    ["/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/shadow", "/etc/shadow-", "/etc/gshadow"];
/// The user's variables that say where a build's dependencies are. No other is passed on.
const PASSED_ON: [&str; 7] = [
    "PKG_CONFIG_PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPPFLAGS",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "CMAKE_PREFIX_PATH",
];
const ISOLATION: [&str; 5] = ["--unshare-all", "--cap-drop", "ALL", "--die-with-parent", "--new-session"];

/// Root has no capabilities in there, and a program that sees user 0 relies on them.
const NOBODY: [&str; 5] = ["--unshare-user", "--uid", "65534", "--gid", "65534"];

/// bubblewrap with the arguments that choose the user, or why it cannot be used.
static BUBBLEWRAP: LazyLock<Result<(PathBuf, &[&str]), String>> = LazyLock::new(|| {
    let program = find("bwrap").ok_or("bubblewrap (bwrap) is not installed")?;
    // Root can confine a command where there are no user namespaces, and then stays root.
    if is_root() && try_out(&program, &NOBODY).is_ok() {
        return Ok((program, &NOBODY));
    }
    try_out(&program, &[]).map(|()| (program, &[][..]))
});

fn is_root() -> bool {
    #[cfg(unix)]
    return rustix::process::geteuid().is_root();
    #[cfg(not(unix))]
    false
}

fn try_out(program: &Path, user: &[&str]) -> Result<(), String> {
    let mut trial = Command::new(program);
    trial.args(ISOLATION).args(user).args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]);
    match trial.args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => Ok(()),
        Ok(output) => {
            Err(format!("bubblewrap does not work here ({})", String::from_utf8_lossy(&output.stderr).trim()))
        }
        Err(error) => Err(format!("bubblewrap cannot be run ({error})")),
    }
}

/// `None` where commands are confined.
pub fn unconfined_warning() -> Option<String> {
    let reason = BUBBLEWRAP.as_ref().err()?;
    Some(format!(
        "{reason}, so the commands run in a copy but unconfined: they can reach your files and the network"
    ))
}

/// The folders of `PATH`, without those that depend on the working directory.
pub fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|it| it.is_absolute())
        .collect()
}

pub fn find(program: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// The folders of one place in which commands run, as civguard sees them.
#[derive(Clone)]
pub struct Confinement {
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

    /// Each folder, where commands see it, and how it is bound.
    fn mounts(&self) -> [(PathBuf, &Path, &'static str); 4] {
        [
            (self.tmp(), Path::new("/tmp"), "--bind"),
            (self.tree(), &self.root, "--bind"),
            (self.share(), Path::new("/.civguard/share"), "--bind"),
            (self.tools.clone(), Path::new("/.civguard/tools"), "--ro-bind"),
        ]
    }

    /// Where commands see what civguard sees at `path`.
    pub fn inside(&self, path: &Path) -> PathBuf {
        let mounts = self.mounts().into_iter().filter(|_| BUBBLEWRAP.is_ok());
        let mut seen =
            mounts.filter_map(|(outside, inside, _)| Some(inside.join(path.strip_prefix(outside).ok()?)));
        seen.next().unwrap_or_else(|| path.into()).components().collect()
    }

    /// Where civguard sees what commands see at `path`.
    pub fn outside(&self, path: &Path) -> PathBuf {
        let is_lent = !path.starts_with(&self.root) && self.readable.iter().any(|it| path.starts_with(it));
        let mounts = self.mounts().into_iter().rev().filter(|_| BUBBLEWRAP.is_ok() && !is_lent);
        let mut seen =
            mounts.filter_map(|(outside, inside, _)| Some(outside.join(path.strip_prefix(inside).ok()?)));
        seen.next().unwrap_or_else(|| path.into())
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

        let mut command = Command::new(BUBBLEWRAP.as_ref().map_or(Path::new("/bin/sh"), |it| &it.0));
        command.env_clear().current_dir(self.tree());
        if let Ok((_, user)) = &*BUBBLEWRAP {
            self.confine(command.args(*user));
            // As arguments, so that LD_PRELOAD and its like do not reach bubblewrap itself.
            for (name, value) in variables {
                command.args(["--setenv", name]).arg(value);
            }
            command.arg("/bin/sh");
        } else {
            command.envs(variables);
        }
        command.args(["-c", &job.script]);
        tracing::debug!(copy = ?self.home, is_confined = BUBBLEWRAP.is_ok(), "starting a command");
        Process::start(command, BUBBLEWRAP.is_ok())
    }

    fn confine(&self, command: &mut Command) {
        command.args(ISOLATION).args(["--hostname", "localhost", "--proc", "/proc", "--dev", "/dev"]);
        for folder in SYSTEM {
            command.args(["--ro-bind-try", folder, folder]);
        }
        command.args(["--dir", "/var/tmp", "--dir", "/run"]);
        for secret in SECRETS.map(Path::new) {
            if secret.is_dir() {
                command.arg("--tmpfs").arg(secret);
            } else if secret.exists() {
                command.args(["--ro-bind", "/dev/null"]).arg(secret);
            }
        }
        let [tmp, own @ ..] = self.mounts();
        let lent = self.readable.iter().map(|folder| (folder.clone(), folder.as_path(), "--ro-bind-try"));
        for (outside, inside, how) in [tmp].into_iter().chain(lent).chain(own) {
            command.arg(how).arg(outside).arg(inside);
        }
        command.arg("--chdir").arg(&self.root);
    }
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
