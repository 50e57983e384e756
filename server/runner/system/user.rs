//! Takes root's rights from a command.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

pub const NOBODY: u32 = 65534;

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether civguard is root and can become `nobody`. The root of a user namespace that has no other user cannot,
/// and has an ordinary user's rights already.
pub fn can_become_nobody() -> bool {
    static CAN: LazyLock<bool> = LazyLock::new(|| {
        let holds_nobody = |line: &str| {
            let numbers: Vec<u64> = line.split_whitespace().filter_map(|it| it.parse().ok()).collect();
            matches!(numbers[..], [first, _, count] if (first..first + count).contains(&NOBODY.into()))
        };
        // A kernel without user namespaces has no such file.
        is_root()
            && fs::read_to_string("/proc/self/uid_map").ok().is_none_or(|it| it.lines().any(holds_nobody))
    });
    *CAN
}

/// Makes `path` the file of the user that commands run as. No link is followed.
pub fn hand_over(path: &Path) -> io::Result<()> {
    if can_become_nobody() { lchown(path, Some(NOBODY), Some(NOBODY)) } else { Ok(()) }
}

/// Whether every user may pass through the folders above `path` that exist.
pub fn is_open_to_all(path: &Path) -> bool {
    let real = path.ancestors().find_map(|it| it.canonicalize().ok()).unwrap_or_default();
    real.ancestors().all(|it| it.metadata().is_ok_and(|it| it.mode() & 0o001 != 0))
}

/// `/dev/stdout` opens the pipe again, which only its owner may do.
pub fn hand_over_streams(command: &mut Command) {
    let hand_over = || {
        for stream in 0..3 {
            // SAFETY: these calls take no pointer but to a local, and may follow `fork`.
            unsafe {
                let mut about: libc::stat = std::mem::zeroed();
                if libc::fstat(stream, &mut about) == 0 && about.st_mode & libc::S_IFMT == libc::S_IFIFO {
                    libc::fchown(stream, NOBODY, NOBODY);
                }
            }
        }
        Ok(())
    };
    if can_become_nobody() {
        // SAFETY: the closure neither allocates nor locks.
        unsafe { command.pre_exec(hand_over) };
    }
}

/// For a process with one thread. It also drops every capability.
pub fn become_nobody() -> io::Result<()> {
    // SAFETY: an empty list of groups needs no memory, and the other calls take no pointer.
    let has_failed = unsafe {
        libc::setgroups(0, std::ptr::null()) != 0 || libc::setgid(NOBODY) != 0 || libc::setuid(NOBODY) != 0
    };
    if has_failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Replaces this process with `command`, which runs as `nobody`. It returns only if that fails.
pub fn exec_as_nobody(mut command: Command) -> io::Error {
    become_nobody().err().unwrap_or_else(|| command.exec())
}
