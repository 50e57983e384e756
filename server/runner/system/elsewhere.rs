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
