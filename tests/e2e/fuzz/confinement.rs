//! What the project's commands can reach, under each means of confinement.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::process::Command;

use tempfile::TempDir;

use super::{BUILD, POLICY, Subject, tiny};
use crate::support::{BINARY, Project, Ran};

/// A `PATH` that has the tools of these tests, and no bubblewrap.
fn without_bubblewrap() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(folder.path().join("bin")).unwrap();
    for tool in ["gcc", "as", "ld", "id", "bash", "rm", "mkdir", "cat", "python3"] {
        symlink(format!("/usr/bin/{tool}"), folder.path().join("bin").join(tool)).unwrap();
    }
    folder
}

/// `civguard fuzz` without bubblewrap, on a system that also refuses the system calls in `refused`.
fn fuzz_without(subject: &Subject, refused: &str, variables: &[(&str, &str)]) -> Ran {
    let tools = without_bubblewrap();
    let mut command = Command::new("/usr/bin/strace");
    command.args(["-f", "--seccomp-bpf", "-o", "/dev/null", "-e", &format!("trace={refused}")]);
    command.args(["-e", &format!("inject={refused}:error=ENOSYS"), BINARY, "fuzz", "--runs=4", "--jobs=1"]);
    // Root's commands run as `nobody`, who has to get there.
    fs::set_permissions(&subject.cache, Permissions::from_mode(0o755)).unwrap();
    command.env("PATH", tools.path().join("bin")).env("XDG_CACHE_HOME", subject.cache.path());
    command.env("CC", "gcc").env("CIVGUARD_API_KEY", "secret").envs(variables.iter().copied());
    command.current_dir(subject.project.root()).output().unwrap().into()
}

fn assert_confines(fuzz: impl Fn(&Subject) -> Ran) {
    let (listener, outside) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Project::new(&[("file", "precious")]));
    let _socket = UnixListener::bind(outside.root().join("socket")).unwrap();
    for entry in ["", "file", "socket"] {
        fs::set_permissions(outside.root().join(entry), Permissions::from_mode(0o777)).unwrap();
    }
    let (port, folder) = (listener.local_addr().unwrap().port(), outside.root().display());
    let checks = format!(
        "test -z \"$CIVGUARD_API_KEY\" && test $(id -u) != 0 && ! cat {folder}/file && ! (echo lost >{folder}/file) && \
         ! bash -c ': <>/dev/tcp/127.0.0.1/{port}' && echo >/dev/stderr"
    );
    let connect =
        format!("! python3 -c 'from socket import *; socket(AF_UNIX).connect(\"{folder}/socket\")'");
    // Each run starts from the same files, and a link into the project leads into the copy.
    let workload = format!("{checks} && rm tiny.c && mkdir made && echo lost >results/data && ./app");
    let subject = tiny(&format!("{checks} && {connect} && {BUILD}"), &workload);
    subject.project.write("out/data", "precious");
    symlink(subject.project.root().join("out"), subject.project.root().join("results")).unwrap();
    let ran = fuzz(&subject);
    assert!(ran.status == Some(1) && !ran.stderr.contains("warning"), "{ran:?}");
    assert!(subject.project.root().join("tiny.c").exists());
    assert_eq!([subject.project.read("out/data"), outside.read("file")], ["precious"; 2]);
    assert!(subject.stored().values().all(|stored| stored["reproduces"] == true));
}

#[test]
fn under_bubblewrap_commands_get_no_key_no_network_and_no_file_of_the_users() {
    assert_confines(|it| it.command("--runs 4").env("CIVGUARD_API_KEY", "secret").output().unwrap().into());
}

#[test]
fn nor_do_they_under_landlock() {
    assert_confines(|it| fuzz_without(it, "pivot_root", &[]));
}

#[test]
fn nor_do_they_under_landlock_without_namespaces() {
    assert_confines(|it| fuzz_without(it, "unshare", &[]));
}

#[test]
fn with_no_means_of_confinement_nothing_runs_unless_the_user_asks() {
    let subject = tiny(BUILD, "./app");
    let refused = fuzz_without(&subject, "landlock_create_ruleset", &[]);
    assert!(refused.status == Some(2) && refused.stderr.contains("CIVGUARD_UNCONFINED=1"), "{refused:?}");
    assert!(!refused.stderr.contains("Building"), "{refused:?}");
    let asked = fuzz_without(&subject, "landlock_create_ruleset", &[("CIVGUARD_UNCONFINED", "1")]);
    assert!(asked.status == Some(1) && asked.stderr.contains("can reach your files"), "{asked:?}");
}

#[test]
fn a_server_is_refused_where_it_could_have_no_network_of_its_own() {
    let subject = tiny(BUILD, "./app");
    subject.edit(POLICY, "[run]\n", "[run]\nstart = \"./app\"\nready = 8080\n");
    let ran = fuzz_without(&subject, "unshare", &[]);
    assert!(ran.status == Some(2) && ran.stderr.contains("needs a network namespace"), "{ran:?}");
}

/// Anyone but root keeps their own rights, and so reads the file.
#[test]
fn roots_commands_read_no_file_that_is_roots_alone() {
    let lent = Project::new(&[("open", ""), ("private", "")]);
    for (entry, mode) in [("", 0o755), ("open", 0o644), ("private", 0o640)] {
        fs::set_permissions(lent.root().join(entry), Permissions::from_mode(mode)).unwrap();
    }
    let (folder, not) = (lent.root().display(), if rustix::process::geteuid().is_root() { "!" } else { "" });
    let subject = tiny(BUILD, &format!("cat {folder}/open && {not} cat {folder}/private && ./app"));
    subject.edit(POLICY, "[run]\n", &format!("[run]\nreadable = [\"{folder}\"]\n"));
    for ran in [subject.fuzz("--runs 3"), fuzz_without(&subject, "pivot_root", &[])] {
        assert_eq!(ran.status, Some(1), "{ran:?}");
    }
}
