//! Lets civguard compile where it cannot run commands. `Replica::open` refuses before any of this is reached.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind::Unsupported};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

pub const IS_SUPPORTED: bool = false;

pub fn symlink(_: impl AsRef<Path>, _: impl AsRef<Path>) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn lead_group(_: &mut Command) {}

pub fn wait(_: &Child, _: Duration) -> io::Result<Option<i32>> {
    Err(Unsupported.into())
}

pub fn kill_all(_: &Child, _: Option<String>) {}

pub fn try_lock(_: &File) -> io::Result<bool> {
    Err(Unsupported.into())
}

pub fn free_bytes(_: &Path) -> io::Result<u64> {
    Err(Unsupported.into())
}

pub fn open_to_owner(_: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn open_to_pass(_: &Path) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn change_time(_: &std::fs::Metadata) -> (i64, i64) {
    (0, 0)
}

pub fn inode(_: &std::fs::Metadata) -> u64 {
    0
}

pub fn is_root() -> bool {
    false
}

pub fn can_become_nobody() -> bool {
    false
}

pub fn hand_over(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn is_open_to_all(_: &Path) -> bool {
    true
}

pub fn hand_over_streams(_: &mut Command) {}

pub fn exec_as_nobody(_: Command) -> io::Error {
    Unsupported.into()
}

pub fn restrict(_: &mut Command, _: &[PathBuf], _: &[PathBuf], _: bool) -> anyhow::Result<()> {
    anyhow::bail!("Landlock needs Linux")
}

pub struct Changes;

impl Changes {
    pub fn new() -> io::Result<Self> {
        Err(Unsupported.into())
    }

    pub fn watch(&mut self, _: &Path) -> io::Result<()> {
        Err(Unsupported.into())
    }

    pub fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
        None
    }
}
