//! From a hostile run or a finding to the region.

use std::net::UdpSocket;

use serde_json::{Value, json};

use super::{STRICT, Subject, assert_says, listener};
use crate::model::endpoint::{Endpoint, Response};
use crate::support::{Ran, clang};

const ATTACH: &str = "echo '!attach secret' >notes/evil && ./show notes/evil";

#[test]
fn a_path_that_crashes_nothing_is_found_located_and_contained_while_the_containment_stays() {
    let notes = Subject::notes();
    assert!(notes.decoys(&["--runs", "30", "--no-decoys"]).is_empty());
    let [finding] = &notes.decoys(&["--runs", "30"])[..] else { panic!("not one finding") };
    assert!(finding["site"]["unit"] == "path" && finding["cwe"] == 73, "{finding:#}");
    let id = finding["id"].as_str().unwrap();
    let statuses = || {
        let findings = notes.project.findings();
        Vec::from_iter(
            findings.iter().map(|it| (it["id"].clone(), it["status"].as_str().unwrap().to_owned())),
        )
    };
    let open = statuses();
    assert!(open.len() == 2 && open.iter().all(|(_, status)| status == "open"), "{open:?}");
    let report = notes.civguard(&["fix", "--id", id, "--format", "markdown"]).stdout;
    assert_says(
        &report,
        &format!("**A mitigation meanwhile**\n\n- `civguard contain --id {id}` allows `print_attachment`"),
    );

    notes.project.write("secret", "Top secret.\n");
    notes.make("gcc", STRICT);
    assert_says(&notes.show("!attach secret").stdout, "Top secret.");
    let told = notes.contain(&["--id", id]);
    assert_says(&told, "`print_attachment` in src/main.c deviates: read ");
    assert_says(&told, "passed: the finding's replay: denied read ");
    notes.make("gcc", STRICT);
    assert_eq!(notes.show("!attach notes/sunday").stdout, "Rest.\nRest.\n");
    assert_eq!(notes.show("!attach secret").stdout, "Rest.\n");

    assert_eq!(statuses(), Vec::from_iter(open.iter().map(|(id, _)| (id.clone(), "contained".to_owned()))));
    let ran = notes.civguard(&["check"]);
    assert!(ran.status == Some(1) && ran.stdout.contains("mitigation"), "{ran:?}");
    assert_eq!(notes.decoys(&["--runs", "30"])[0]["id"], id);
    let header = "src/contained_print_attachment.h";
    notes.replace(header, "only_reports = 0", "only_reports = 1");
    assert_eq!(statuses(), open);
    notes.replace(header, "only_reports = 1", "only_reports = 0");
    notes.replace("src/main.c", "CIVGUARD_CONTAINED", "");
    assert_eq!(statuses(), open);
}

const TAKERS: &str = r#"#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char *lib_host(void), *lib_command(void), *lib_title(void), *lib_checked(void);
void lib_name(char *buffer);

static void report_to(const char *host)
{
    struct addrinfo wish = {.ai_flags = AI_NUMERICHOST, .ai_family = AF_INET, .ai_socktype = SOCK_DGRAM}, *found;
    if (getaddrinfo(host, "PORT", &wish, &found) == 0)
        connect(socket(AF_INET, SOCK_DGRAM, 0), found->ai_addr, found->ai_addrlen);
}

static int run(const char *command)
{
    return system(command);
}

int main(void)
{
    char name[80] = "";
    const char *checked = lib_checked();
    report_to(lib_host());
    run(lib_command());
    lib_name(name);
    fopen(name, "r");
    if (strcmp(checked, "app.c") == 0)
        fopen(checked, "r");
    return puts(lib_title()) < 0;
}
"#;

const GIVERS: &str = r#"#include <string.h>
const char *lib_host(void) { return "127.0.0.1"; }
const char *lib_command(void) { return "cat lib.c"; }
const char *lib_title(void) { return "Title"; }
const char *lib_checked(void) { return "app.c"; }
void lib_name(char *buffer) { strcpy(buffer, "lib.c"); }
"#;

#[test]
fn hosts_commands_and_buffers_get_decoys_too_and_a_string_that_is_checked_or_printed_is_no_finding() {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = socket.local_addr().unwrap().port().to_string();
    let subject = Subject::of(&TAKERS.replace("PORT", &port), GIVERS, "./app");
    let mut decoys = subject.decoys(&["--runs", "80"]);
    decoys.sort_by_key(|it| it["cwe"].as_u64());
    let found =
        Vec::from_iter(decoys.iter().map(|it| json!([it["entry"], it["cwe"], it["site"]["function"]])));
    assert_eq!(
        json!(found),
        json!([["lib_name", 73, "main"], ["lib_command", 78, "run"], ["lib_host", 918, "report_to"]])
    );
    let expected = [
        ("the call of `fopen` in `main`", "replay: denied read "),
        ("the call of `run` in `main`", "replay: denied execute "),
        ("the call of `report_to` in `main`", "replay: denied connect 127.67.86.71:"),
    ];
    for (finding, (region, denial)) in decoys.iter().zip(expected) {
        let told = subject.contain(&["--id", finding["id"].as_str().unwrap()]);
        assert_says(&told, region);
        assert_says(&told, denial);
    }
    let findings = subject.project.findings();
    assert_eq!(findings.iter().filter(|it| it["error"] == "decoy" && it["status"] == "contained").count(), 3);
}

const SERVER: &str = r#"#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stddef.h>
#include <unistd.h>

static jmp_buf back;

static void load(const char *path) { close(open(path, O_RDONLY)); }
static void give_up(void) { longjmp(back, 1); }
static void configure(void) { load("key"); }
static void serve(const char *page) { load(page); }
static void *worker(void *page) { serve(page); return NULL; }

int main(int count, char **arguments)
{
    pthread_t thread;
    if (!setjmp(back))
        give_up();
    pthread_create(&thread, NULL, worker, arguments[count - 1]);
    configure();
    return pthread_join(thread, NULL);
}
"#;

#[test]
fn the_trace_tells_threads_apart_and_a_helper_that_only_does_as_it_is_told_does_not_deviate() {
    for compiler in ["gcc", &clang()] {
        let subject = Subject::of(SERVER, "int lib_none;\n", "./app page");
        subject.project.write("page", "");
        subject.project.write("key", "");
        let mut command = subject.command(&["contain", "--hostile", "./app key", "--trace", "trace.jsonl"]);
        let ran = Ran::from(command.env("CC", compiler).output().unwrap());
        assert_eq!(ran.status, Some(0), "{ran:?}");
        assert_says(&ran.stderr, "`serve` in app.c deviates: read ./key.");
        assert_says(
            &ran.stdout,
            "+static void *worker(void *page) { CIVGUARD_CONTAINED(serve(page)); return NULL; }",
        );

        let trace = subject.project.read("trace.jsonl");
        let records: Vec<Value> = trace.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        let opening =
            |file: &str| records.iter().find(|it| it["hostile"] == false && it["argument"] == file).unwrap();
        assert_eq!(opening("page")["stack"], json!(["load", "serve", "worker", "main"]));
        assert_eq!(opening("key")["stack"], json!(["load", "configure", "main"]));
        assert_eq!(
            (&opening("key")["syscall"], &opening("key")["resource"]),
            (&json!("openat"), &json!("read ./key"))
        );
        assert_ne!(opening("page")["thread"], opening("key")["thread"]);
    }
}

#[test]
fn a_deviation_in_the_library_is_contained_at_the_trusted_call_around_it() {
    let (_listener, port) = listener();
    let attack = format!("echo '!ping {port}' >notes/evil && ./show notes/evil");
    let told = Subject::notes().contain(&["--hostile", &attack]);
    assert_says(&told, &format!("`ping` in libnote/note.c deviates: connect 127.0.0.1:{port}, "));
    assert_says(&told, "100% of its network targets");
    assert_says(&told, "The region is the call of `note_render` in `main`.");
}

#[test]
fn a_model_may_choose_a_narrower_region_that_passes_the_checks_and_has_no_other_say() {
    let (notes, endpoint) = (Subject::notes(), Endpoint::new());
    notes.project.write("secret", "Top secret.\n");
    for (call, region, words) in [
        ("fopen in print_attachment", "fopen", "mock narrowed the region"),
        ("fclose in print_attachment", "print_attachment", "which did not pass the checks"),
        ("main in /", "print_attachment", "none of the calls that it was offered"),
    ] {
        let reply =
            json!({"analysis": "Allow more.", "call": call, "paths": ["/", "./secret"], "calls": ["execve"]});
        let mut command = notes.command(&["contain", "--narrow", "--hostile", ATTACH]);
        command
            .env("CIVGUARD_PROVIDER", "openai")
            .env("CIVGUARD_BASE_URL", endpoint.url())
            .env("CIVGUARD_MODEL", "mock");
        let (ran, requests) = endpoint
            .serve(&[Response::openai(&reply.to_string(), "stop")], || Ran::from(command.output().unwrap()));
        assert_eq!(ran.status, Some(0), "{ran:?}");
        assert_says(requests[0].messages()[0].1, "read ./secret");
        assert_says(requests[0].messages()[0].1, "FILE *file = fopen(path, \"r\");");
        assert_says(&ran.stderr, words);
        assert_says(&ran.stdout, &format!("CIVGUARD_CONTAINED({region}("));
        let rows = Vec::from_iter(
            ran.stdout.lines().filter(|it| it.starts_with("+    {\"") || *it == "+    SYS_execve,"),
        );
        assert_eq!(rows, ["+    {\"./notes/sunday\", CIVGUARD_READ},"]);
    }
}
