//! All that the runner needs of Linux.

mod landlock;
mod user;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
pub use std::os::unix::fs::symlink;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::fs::{FlockOperation, flock};
use rustix::process::{self, Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};

pub use self::landlock::restrict;
pub use self::user::{
    can_become_nobody, exec_as_nobody, hand_over, hand_over_streams, is_open_to_all, is_root,
};

pub const IS_SUPPORTED: bool = true;

pub fn lead_group(command: &mut Command) {
    command.process_group(0);
}

/// The exit status, if the child ends in time. It is not reaped, so its ID cannot be reused yet.
pub fn wait(child: &Child, time: Duration) -> io::Result<Option<i32>> {
    let pid = Pid::from_child(child);
    match process::pidfd_open(pid, PidfdFlags::empty()) {
        // A signal only cuts the wait short.
        Ok(handle) => drop(poll(&mut [PollFd::new(&handle, PollFlags::IN)], time.try_into().ok().as_ref())),
        Err(_) => std::thread::sleep(time),
    }
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let status = process::waitid(WaitId::Pid(pid), options)?;
    Ok(status.and_then(|it| it.exit_status().or(it.terminating_signal().map(|signal| 128 + signal))))
}

/// Ends the child's group, and each process whose environment holds `mark`.
pub fn kill_all(child: &Child, mark: Option<String>) {
    let _ = process::kill_process_group(Pid::from_child(child), Signal::KILL);
    let Some(mark) = mark else { return };
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        if let Some(pid) = entry.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?))
            && let Ok(variables) = fs::read(entry.path().join("environ"))
            && variables.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
        {
            let _ = process::kill_process(pid, Signal::KILL);
        }
    }
}

pub fn try_lock(file: &File) -> io::Result<bool> {
    match flock(file, FlockOperation::NonBlockingLockExclusive) {
        Err(rustix::io::Errno::WOULDBLOCK) => Ok(false),
        locked => Ok(locked.map(|()| true)?),
    }
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Lets the owner, and nobody else, read, write and run or search `path`.
pub fn open_to_owner(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))
}

/// Lets every user pass through `folder`, and only the owner list it.
pub fn open_to_pass(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, fs::Permissions::from_mode(0o711))
}

/// When the file last changed. No program can set this time.
pub fn change_time(about: &fs::Metadata) -> (i64, i64) {
    (about.ctime(), about.ctime_nsec())
}

/// Two files on one file system have the same number only if they are one file.
pub fn inode(about: &fs::Metadata) -> u64 {
    about.ino()
}

/// Tells what was changed in some folders, at the cost of one system call where nothing was.
pub struct Changes {
    queue: OwnedFd,
    folders: FxHashMap<i32, PathBuf>,
}

impl Changes {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            queue: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?,
            folders: FxHashMap::default(),
        })
    }

    pub fn watch(&mut self, folder: &Path) -> io::Result<()> {
        let written = WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE;
        let events = written | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let id = inotify::add_watch(&self.queue, folder, events | WatchFlags::EXCL_UNLINK)?;
        self.folders.insert(id, folder.into());
        Ok(())
    }

    /// The paths that changed since the last call. `None` if they were too many to keep.
    pub fn take(&mut self) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 8192];
        let mut events = inotify::Reader::new(&self.queue, &mut buffer);
        let (mut paths, mut is_whole) = (BTreeSet::new(), true);
        while let Ok(event) = events.next() {
            is_whole &= !event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            if let Some((folder, name)) = self.folders.get(&event.wd()).zip(event.file_name()) {
                paths.insert(folder.join(OsStr::from_bytes(name.to_bytes())));
            }
        }
        is_whole.then_some(paths)
    }
}
