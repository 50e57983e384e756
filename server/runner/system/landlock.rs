//! Confines a command without bubblewrap: Landlock limits its files, and a seccomp filter its sockets.
//!
//! Landlock needs no privilege, so it works where user namespaces are forbidden. It cannot hide or move a folder,
//! and before Linux 6.12 it does not limit signals.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr, Scope,
    path_beneath_rules,
};
use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::user;

/// The first version that can deny truncation, which came with Linux 6.2.
const NEEDED: ABI = ABI::V3;
/// The first that keeps signals inside.
const WANTED: ABI = ABI::V6;
const DEVICES: [&str; 5] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"];
/// The bits of a socket's type that are no flags.
const SOCKET_TYPE: u64 = 0xf;

/// With `has_loopback` the command gets a network namespace, and else no socket at all.
pub fn restrict(
    command: &mut Command,
    readable: &[PathBuf],
    writable: &[PathBuf],
    has_loopback: bool,
) -> Result<()> {
    let (rules, filter) = (file_rules(readable, writable)?, socket_filter(has_loopback)?);
    let drops_root = user::can_become_nobody();
    let [users, groups] = [rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()]
        .map(|id| format!("{} {id} 1", if id == 0 { user::NOBODY } else { id }));
    let enter = move || {
        if has_loopback {
            // SAFETY: it takes no pointer.
            succeeded(unsafe {
                libc::unshare(libc::CLONE_NEWNET | if drops_root { 0 } else { libc::CLONE_NEWUSER })
            })?;
            if !drops_root {
                write(c"/proc/self/setgroups", "deny")?;
                write(c"/proc/self/uid_map", &users)?;
                write(c"/proc/self/gid_map", &groups)?;
            }
            raise_loopback()?;
        }
        if drops_root {
            user::become_nobody()?;
        }
        // This also sets `no_new_privs`, which Landlock requires.
        seccompiler::apply_filter(&filter).map_err(|_| io::Error::last_os_error())?;
        // SAFETY: the descriptor is open. The crate's own `restrict_self` is not promised to be safe after `fork`.
        succeeded(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, rules.as_raw_fd(), 0) })
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(enter) };
    Ok(())
}

fn file_rules(readable: &[PathBuf], writable: &[PathBuf]) -> Result<OwnedFd> {
    let required = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let required = required.handle_access(AccessFs::from_all(NEEDED)).ok();
    let rules = required
        .context("Landlock is off, or older than that of Linux 6.2")?
        .set_compatibility(CompatLevel::BestEffort)
        .scope(Scope::from_all(WANTED))?
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEEDED)))?
        .add_rules(path_beneath_rules(["/proc"], AccessFs::from_read(NEEDED)))?
        .add_rules(path_beneath_rules(DEVICES, AccessFs::from_file(NEEDED)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(NEEDED)))?;
    Option::from(rules).context("Landlock is off")
}

/// A Unix socket is found by its path, where neither Landlock nor a network namespace limits it.
fn socket_filter(has_loopback: bool) -> Result<BpfProgram> {
    let argument = |index, test, value: i32| {
        SeccompCondition::new(index, SeccompCmpArgLen::Dword, test, value.cast_unsigned().into())
    };
    let families = [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|it| argument(0, Ne, it));
    let other_family = SeccompRule::new(families.into_iter().collect::<Result<_, _>>()?)?;
    // One of a pair for datagrams can send to any path.
    let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW]
        .map(|kind| SeccompRule::new(vec![argument(1, MaskedEq(SOCKET_TYPE), kind)?]));
    let denied = BTreeMap::from([
        (libc::SYS_socket, Vec::from_iter(has_loopback.then_some(other_family))),
        (libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?),
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_kill, vec![SeccompRule::new(vec![argument(0, Eq, -1)?])?]),
    ]);
    let refusal = SeccompAction::Errno(libc::EACCES.cast_unsigned());
    let processor = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(denied, SeccompAction::Allow, refusal, processor)?.try_into()?)
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: zeroes are a valid request, and it outlives the call.
    unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|it| it as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        succeeded(libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request))
    }
}

fn write(path: &CStr, text: &str) -> io::Result<()> {
    rustix::io::write(rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?, text.as_bytes())?;
    Ok(())
}

fn succeeded(result: impl Into<i64>) -> io::Result<()> {
    if result.into() == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
