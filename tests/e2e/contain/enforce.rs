//! What a contained function can and cannot do.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::os::unix::fs::symlink;

use super::{HEADER, STRICT, Subject, assert_says, listener};
use crate::support::clang;

#[test]
fn what_honest_runs_never_did_is_denied_and_the_program_lives_on() {
    let (notes, (listener, port)) = (Subject::notes(), listener());
    let made = notes.project.root().join("made");
    notes.project.write("secret", "Top secret.\n");
    symlink("../secret", notes.project.root().join("notes/link")).unwrap();
    let ping = format!("!ping {port}");
    let attacks = [
        ("!run true", "denied syscall"),
        ("!touch made", "denied write /"),
        ("!include notes/../secret", "/secret\n"),
        ("!include notes/link", "/secret\n"),
        (&ping, "denied syscall 41"),
    ];
    notes.make("gcc", STRICT);
    let honest = notes.show("!include notes/week").stdout;
    for (attack, _) in attacks {
        assert_eq!(notes.show(attack).status, Some(0), "{attack}");
    }
    listener.accept().unwrap();
    std::fs::remove_file(&made).unwrap();

    assert_says(
        &notes.contain(&["--around", "note_render", "--hostile", "./show secret"]),
        "denied read ./secret",
    );
    for compiler in ["gcc", &clang()] {
        notes.make(compiler, &format!("{STRICT} -std=c89 -D_DEFAULT_SOURCE"));
        let ran = notes.show("!include notes/week");
        assert_eq!((&ran.stdout, ran.stderr.as_str()), (&honest, ""));
        for (attack, logged) in attacks {
            let ran = notes.show(attack);
            assert!(ran.status == Some(1) && ran.stdout == "Rest.\n", "{attack}: {ran:?}");
            assert_says(&ran.stderr, logged);
        }
    }
    assert!(!made.exists());
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    let (allowed, allowed_port) = super::listener();
    notes.replace(HEADER, "    -1,", "    SYS_socket, SYS_connect, -1,");
    notes.replace(HEADER, "    NULL,", &format!("    \"127.0.0.1:{allowed_port}\", NULL,"));
    notes.make("gcc", STRICT);
    assert_eq!(notes.show(&format!("!ping {allowed_port}")).status, Some(0));
    allowed.accept().unwrap();
    assert_says(&notes.show(&ping).stderr, &format!("denied connect 127.0.0.1:{port}"));
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    notes.make("gcc", &format!("{STRICT} -DCIVGUARD_UNCONTAINED"));
    assert_eq!(notes.show("!run true").status, Some(0));

    // No kernel has this system call.
    notes.replace("src/civguard_contain.h", "civguard_system(444,", "civguard_system(9444,");
    notes.make("gcc", STRICT);
    let ran = notes.show("Hello.");
    assert!(ran.status != Some(0) && ran.stdout.is_empty(), "{ran:?}");
    assert_says(&ran.stderr, "cannot contain note_render: Landlock");
}

#[test]
fn children_are_contained_and_the_rest_of_the_program_is_not() {
    let notes = Subject::notes();
    notes.project.write("notes/tuesday", "!run cat notes/sunday\n");
    notes.project.write("secret", "Top secret.\n");
    notes.replace("src/main.c", "return status;", "return fopen(\"secret\", \"r\") ? status : 9;");
    notes.contain(&["--around", "note_render"]);
    notes.make("gcc", STRICT);
    assert_eq!(notes.show("!run cat notes/monday").status, Some(0));
    for (attack, logged) in [("!run cat secret", "denied read"), ("!run id", "denied execute")] {
        let ran = notes.show(attack);
        assert!(ran.status == Some(1) && ran.stdout == "Rest.\n", "{attack}: {ran:?}");
        assert_says(&ran.stderr, logged);
    }
}

#[test]
fn a_report_denies_nothing_until_the_function_is_contained_again() {
    let notes = Subject::notes();
    notes.contain(&["--around", "note_render", "--report-only"]);
    notes.make("gcc", STRICT);
    let ran = notes.show("!touch made");
    assert!(ran.status == Some(0) && ran.stderr.contains("would deny write"), "{ran:?}");

    notes.contain(&["--around", "note_render"]);
    notes.make("gcc", STRICT);
    assert_eq!(notes.show("!touch made").status, Some(1));
}

#[test]
fn a_datagram_goes_only_to_a_target_that_was_learnt() {
    const LIBRARY: &str = r#"#include <arpa/inet.h>
int lib_send(int port)
{
    struct sockaddr_in to = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    return sendto(socket(AF_INET, SOCK_DGRAM, 0), "x", 1, 0, (void *)&to, sizeof to) != 1;
}
"#;
    const APP: &str = "#include <stdlib.h>\nint lib_send(int);\nint main(int n, char **a) { return lib_send(atoi(a[1])); }\n";
    let sockets = [(); 2].map(|()| UdpSocket::bind("127.0.0.1:0").unwrap());
    let [listed, unlisted] = sockets.each_ref().map(|it| it.local_addr().unwrap().port().to_string());
    let subject = Subject::of(APP, LIBRARY, &format!("./app {listed}"));
    subject.contain(&["--around", "lib_send"]);
    subject.make("gcc", "");
    assert_says(&subject.run("./app", &[&unlisted]).stderr, &format!("denied connect 127.0.0.1:{unlisted}"));
    assert_eq!(subject.run("./app", &[&listed]).status, Some(0));
    sockets[1].set_nonblocking(true).unwrap();
    assert_eq!(sockets.map(|it| it.recv(&mut [0]).is_ok()), [true, false]);
}
