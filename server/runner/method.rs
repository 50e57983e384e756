//! Finds out, by trying them, which means of confinement works on this machine.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use super::bubblewrap::{self, Mount};
use super::path::{SYSTEM, find};
use super::system;

/// The user's own variable, which no project can set.
const UNCONFINED: &str = "CIVGUARD_UNCONFINED";

#[derive(Debug)]
pub enum Method {
    Bubblewrap(PathBuf),
    /// Without a network namespace, a command gets no socket at all.
    Landlock {
        has_loopback: bool,
    },
    Unconfined,
}

impl Method {
    /// The error says why nothing works, and what to do.
    pub fn chosen() -> Result<&'static Self> {
        static CHOSEN: LazyLock<Result<Method, String>> = LazyLock::new(Method::choose);
        CHOSEN.as_ref().map_err(|reason| anyhow::anyhow!("{reason}"))
    }

    fn choose() -> Result<Self, String> {
        let no_bubblewrap = match try_bubblewrap() {
            Ok(program) => return Ok(Self::Bubblewrap(program)),
            Err(_) if std::env::var_os(UNCONFINED).is_some_and(|it| it == "1") => {
                return Ok(Self::Unconfined);
            }
            Err(reason) => reason,
        };
        try_landlock(true).or_else(|_| try_landlock(false)).map_err(|no_landlock| {
            format!(
                "the project's commands cannot be confined: {no_bubblewrap:#}, and {no_landlock:#}; {}",
                Self::remedy()
            )
        })
    }

    pub fn remedy() -> String {
        format!(
            "install bubblewrap and allow it user namespaces, or set {UNCONFINED}=1 to let the commands reach your \
             files and the network"
        )
    }

    /// Whether each command has a loopback network to itself.
    pub fn has_own_network(&self) -> bool {
        matches!(self, Self::Bubblewrap(_) | Self::Landlock { has_loopback: true })
    }

    pub fn is_confined(&self) -> bool {
        !matches!(self, Self::Unconfined)
    }

    /// What it does, as a clause.
    pub fn describe(&self) -> String {
        match self {
            Self::Bubblewrap(_) => "bubblewrap confines the commands".into(),
            Self::Landlock { has_loopback: true } => {
                "Landlock and a network namespace confine the commands".into()
            }
            Self::Landlock { .. } => "Landlock confines the commands, and they can open no socket".into(),
            Self::Unconfined => format!(
                "{UNCONFINED} is set, so the commands run in a copy but unconfined: they can reach your files and the network"
            ),
        }
    }
}

fn try_bubblewrap() -> Result<PathBuf> {
    let program = find("bwrap").context("bubblewrap (bwrap) is not installed")?;
    let mounts = SYSTEM.map(|it| Mount { outside: it.into(), inside: it.into(), is_writable: false });
    try_out(bubblewrap::shell(&program, &mounts, Path::new("/"), ":", &[])?)
        .context("bubblewrap does not work here")?;
    Ok(program)
}

fn try_landlock(has_loopback: bool) -> Result<Method> {
    let mut shell = Command::new("/bin/sh");
    system::restrict(shell.args(["-c", ":"]), &SYSTEM.map(PathBuf::from), &[], has_loopback)?;
    try_out(shell).context("Landlock does not work here")?;
    Ok(Method::Landlock { has_loopback })
}

fn try_out(mut command: Command) -> Result<()> {
    let output = command.env_clear().current_dir("/").stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
