//! Starts a shell under bubblewrap, as an ordinary user.
//!
//! A user namespace only renames root: its commands would still own root's files. So root has bubblewrap set up
//! the mounts and run civguard itself, which becomes `nobody` and then starts the shell.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::system;

const ISOLATION: &str = "--unshare-ipc --unshare-pid --unshare-net --unshare-uts --unshare-cgroup-try \
    --die-with-parent --new-session --hostname localhost --proc /proc --dev /dev --cap-drop ALL";
/// Where root's commands find civguard. It knows its task by this name.
const AS_NOBODY: &str = "/.civguard/as-nobody";
/// Hidden even from a user who may read them.
const SECRETS: [&str; 6] =
    ["/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/etc/shadow", "/etc/shadow-", "/etc/gshadow"];

/// A folder, where commands see it, and whether they may write to it. One that is only read may be missing.
pub struct Mount {
    pub outside: PathBuf,
    pub inside: PathBuf,
    pub is_writable: bool,
}

/// Later mounts lie over earlier ones.
pub fn shell(
    program: &Path,
    mounts: &[Mount],
    folder: &Path,
    script: &str,
    variables: &[(&str, OsString)],
) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.args(ISOLATION.split_whitespace());
    for Mount { outside, inside, is_writable } in mounts {
        // The folders that bubblewrap makes on its own are open to their owner alone.
        for above in Vec::from_iter(inside.ancestors().skip(1)).into_iter().rev().skip(1) {
            command.args(
                Some(above).filter(|it| !it.is_symlink()).iter().flat_map(|it| [Path::new("--dir"), it]),
            );
        }
        command.arg(if *is_writable { "--bind" } else { "--ro-bind-try" }).arg(outside).arg(inside);
    }
    for secret in SECRETS.map(Path::new) {
        if secret.is_dir() {
            command.arg("--tmpfs").arg(secret);
        } else if secret.exists() {
            command.args(["--ro-bind", "/dev/null"]).arg(secret);
        }
    }
    command.args(["--dir", "/var", "--dir", "/var/tmp", "--dir", "/run"]);
    // The variables go as arguments, so that LD_PRELOAD and its like reach nothing that has privileges.
    if system::can_become_nobody() {
        command
            .args(["--chmod", "1777", "/var/tmp", "--chmod", "1777", "/dev/shm", "--chmod", "1777", "/run"]);
        command.args(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--dir", "/.civguard"]);
        command.arg("--ro-bind").arg(std::env::current_exe()?).args([AS_NOBODY, "--chdir", "/", AS_NOBODY]);
        command.arg(folder).arg(script);
        for (name, value) in variables {
            command.arg(name).arg(value);
        }
        return Ok(command);
    }
    // Root has no capabilities in there, and a program that sees user 0 relies on them.
    let user =
        if system::is_root() { "--unshare-user --uid 65534 --gid 65534" } else { "--unshare-user-try" };
    command.args(user.split(' ')).arg("--chdir").arg(folder);
    for (name, value) in variables {
        command.args(["--setenv", name]).arg(value);
    }
    command.args(["/bin/sh", "-c", script]);
    Ok(command)
}

/// If `shell` has had this process started, it becomes that shell, and this does not return.
pub fn enter() {
    let arguments = Vec::from_iter(std::env::args_os());
    let [program, folder, script, variables @ ..] = &arguments[..] else { return };
    if program == AS_NOBODY {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(script).current_dir(folder);
        shell.envs(variables.as_chunks().0.iter().map(|[name, value]| (name, value)));
        eprintln!("civguard: cannot run a command as nobody: {}", system::exec_as_nobody(shell));
        std::process::exit(126);
    }
}
