//! `civguard contain`, and the C that it writes, against the real kernel.

use std::io::ErrorKind;
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::support::{BINARY, Project, Ran, clang};

const NOBODY: u32 = 65534;
const HEADER: &str = "src/contained_note_render.h";

fn contain(project: &Project, arguments: &[&str]) -> Ran {
    let (mut command, cache) = (Command::new(BINARY), tempfile::tempdir().unwrap());
    command.args(["contain", "--apply"]).args(arguments).current_dir(project.root());
    command.env("XDG_CACHE_HOME", cache.path()).output().unwrap().into()
}

fn make(project: &Project, compiler: &str) {
    let made = project.exec("make", &["-B", &format!("CC={compiler}"), "CFLAGS=-O2 -Wall -Wextra -Werror"]);
    assert_eq!(made.status, Some(0), "{made:?}");
}

/// Renders a note and then an honest one, as an ordinary user who may write to the project.
fn show(project: &Project, note: &str) -> Ran {
    project.write("notes/given", note);
    std::fs::set_permissions(project.root(), std::fs::Permissions::from_mode(0o777)).unwrap();
    let mut command = Command::new(project.root().join("show"));
    if project.root().metadata().unwrap().uid() == 0 {
        command.uid(NOBODY).gid(NOBODY);
    }
    command.args(["notes/given", "notes/sunday"]).current_dir(project.root()).output().unwrap().into()
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
fn what_honest_runs_never_did_is_denied_and_the_program_lives_on() {
    let (project, (listener, port)) = (Project::copy_of("examples/notes"), listener());
    project.write("secret", "Top secret.\n");
    symlink("../secret", project.root().join("notes/link")).unwrap();
    let ping = format!("!ping {port}");
    let attacks = ["!run true", "!touch made", "!include notes/../secret", "!include notes/link", &ping];
    make(&project, "gcc");
    let honest = show(&project, "!include notes/week").stdout;
    for attack in attacks {
        assert_eq!(show(&project, attack).status, Some(0), "{attack}");
    }
    listener.accept().unwrap();
    std::fs::remove_file(project.root().join("made")).unwrap();

    let ran = contain(&project, &["--around", "note_render", "--hostile", "./show secret"]);
    assert!(ran.status == Some(0) && ran.stderr.contains("denied read ./secret"), "{ran:?}");
    for compiler in ["gcc", &clang()] {
        make(&project, compiler);
        let ran = show(&project, "!include notes/week");
        assert_eq!((&ran.stdout, ran.stderr.as_str()), (&honest, ""));
        for attack in attacks {
            let ran = show(&project, attack);
            assert!(
                ran.status == Some(1) && ran.stdout == "Rest.\n" && ran.stderr.contains("denied"),
                "{attack}: {ran:?}"
            );
        }
    }
    assert!(!project.root().join("made").exists());
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let (allowed, allowed_port) = self::listener();
    let list = project.read(HEADER).replace("    -1,", "    SYS_socket, SYS_connect, -1,");
    project.write(HEADER, list.replace("    NULL,", &format!("    \"127.0.0.1:{allowed_port}\", NULL,")));
    make(&project, "gcc");
    assert_eq!(show(&project, &format!("!ping {allowed_port}")).status, Some(0));
    allowed.accept().unwrap();
    assert!(show(&project, &ping).stderr.contains(&format!("denied connect 127.0.0.1:{port}")));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn children_are_contained_and_the_rest_of_the_program_is_not() {
    let project = Project::copy_of("examples/notes");
    project.write("notes/tuesday", "!run cat notes/sunday\n");
    project.write("secret", "Top secret.\n");
    let main =
        project.read("src/main.c").replace("return status;", "return fopen(\"secret\", \"r\") ? status : 9;");
    project.write("src/main.c", main);
    let ran = contain(&project, &["--around", "note_render"]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    make(&project, "gcc");
    assert_eq!(show(&project, "!run cat notes/monday").status, Some(0));
    for attack in ["!run cat secret", "!run id"] {
        let ran = show(&project, attack);
        assert!(ran.status == Some(1) && ran.stdout == "Rest.\n", "{attack}: {ran:?}");
    }
}

#[test]
fn a_report_denies_nothing_and_a_failed_check_applies_nothing() {
    let project = Project::copy_of("examples/notes");
    let ran = contain(&project, &["--around", "note_render", "--hostile", "./show notes/monday"]);
    assert!(ran.status == Some(1) && ran.stderr.contains("nothing was denied"), "{ran:?}");
    assert!(!project.root().join(HEADER).exists());
    assert!(contain(&project, &["--around", "ping"]).stderr.contains("no trusted C file"));

    assert_eq!(contain(&project, &["--around", "note_render", "--report-only"]).status, Some(0));
    make(&project, "gcc");
    let ran = show(&project, "!touch made");
    assert!(ran.status == Some(0) && ran.stderr.contains("would deny write"), "{ran:?}");
}

#[test]
fn where_the_kernel_refuses_the_function_does_not_run() {
    let project = Project::copy_of("examples/notes");
    assert_eq!(contain(&project, &["--around", "note_render"]).status, Some(0));
    // No kernel has this system call.
    let runtime = project.read("src/civguard_contain.h");
    project.write("src/civguard_contain.h", runtime.replace("civguard_system(444,", "civguard_system(9444,"));
    make(&project, "gcc");
    let ran = show(&project, "Hello.");
    assert!(ran.status.is_none() && ran.stdout.is_empty(), "{ran:?}");
    assert!(ran.stderr.contains("cannot contain note_render: Landlock"), "{ran:?}");
}

#[test]
fn a_path_that_crashes_nothing_is_found_by_the_fuzzer_and_contained() {
    let subject = crate::fuzz::Subject::of(Project::copy_of("examples/notes"));
    let decoys = |arguments: &str| -> Vec<serde_json::Value> {
        let campaign = subject.fuzz(&format!("--runs 30 --format json {arguments}")).json();
        campaign["findings"].as_array().unwrap().iter().filter(|it| it["error"] == "decoy").cloned().collect()
    };
    assert!(decoys("").is_empty());
    let [finding] = &decoys("--decoys")[..] else { panic!("{:#?}", subject.stored()) };
    assert!(finding["site"]["unit"] == "path" && finding["cwe"] == 73, "{finding:#}");
    let (project, function) = (&subject.project, finding["site"]["function"].as_str().unwrap());
    assert!(finding["notes"].to_string().contains("--around print_attachment"), "{finding:#}");

    project.write("secret", "Top secret.\n");
    make(project, "gcc");
    assert!(show(project, "!attach secret").stdout.contains("Top secret."));
    let ran = contain(project, &["--around", function]);
    assert_eq!(ran.status, Some(0), "{ran:?}");
    make(project, "gcc");
    assert_eq!(show(project, "!attach notes/sunday").stdout, "Rest.\nRest.\n");
    assert_eq!(show(project, "!attach secret").stdout, "Rest.\n");
}
