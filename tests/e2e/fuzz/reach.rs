//! Each way in which a value can cross, and each kind of interface.

use serde_json::{Value, json};

use super::{POLICY, Subject, tiny};
use crate::support::{Project, clang};

const ENOUGH: &str = "--runs 1000";

fn zoo() -> Subject {
    Subject::of(Project::copy_of("tests/fixtures/fuzz/zoo"))
}

fn through<'a>(campaign: &'a Value, entry: &str, class: Value) -> &'a Value {
    let all = campaign["findings"].as_array().unwrap();
    all.iter().find(|finding| finding["entry"] == entry && finding["class"] == class).unwrap()
}

#[test]
fn every_kind_of_value_is_attacked_inside_one_program() {
    let subject = zoo();
    let campaign = subject.campaign("gcc", ENOUGH);
    subject.assert_finds_marks(&campaign, &["app.c"]);
    let coverage = &campaign["coverage"][0];
    assert_eq!(
        (&coverage["opened"], &coverage["unreached"]),
        (&json!(["zoo_excuse"]), &json!(["zoo_unused"]))
    );
    assert_eq!(coverage["callbacks"], json!(["count", "on_done", "on_visit"]));
    assert_eq!(through(&campaign, "zoo_feed", json!("structured"))["category"], "TV3");
    assert_eq!(through(&campaign, "on_done", Value::Null)["category"], "TV1");
    assert_eq!(through(&campaign, "zoo_counter", json!("pointer"))["capabilities"][0], "arbitrary-execute");
    assert_eq!(through(&campaign, "zoo_name", json!("pointer"))["capabilities"][0], "arbitrary-read");
    assert_eq!(through(&campaign, "zoo_pick", json!("scalar"))["capabilities"], json!(["write"]));
    assert_eq!(through(&campaign, "zoo_sum", json!("pointer"))["boundary"]["function"], "variadic");

    let hang: Value =
        serde_json::from_str(&subject.project.read(campaign["hangs"][0].as_str().unwrap())).unwrap();
    assert_eq!(hang["plan"]["alterations"][0]["path"], "arg1->lock");
    let mut pairs = Vec::new();
    for stored in subject.stored().into_values() {
        assert_eq!(stored["reproduces"], true, "{stored:#}");
        match &stored["plan"]["alterations"].as_array().unwrap()[..] {
            [_] => {}
            [opener, cause] => pairs.push([&opener["function"], &cause["function"]].map(Value::clone)),
            _ => panic!("not minimised: {stored:#}"),
        }
    }
    assert_eq!(
        json!(pairs),
        json!([["zoo_check", "zoo_error"], ["zoo_check", "zoo_excuse"], ["zoo_read", "zoo_read"]])
    );
}

/// clang's debug information does not declare what is only called, so the types come from the header.
#[test]
fn a_stripped_and_optimized_shared_library_needs_no_rebuild() {
    let subject = zoo();
    let made = subject.project.exec("sh", &["-c", "gcc -O2 -s -shared -fPIC -o libzoo.so zoo.c && rm zoo.c"]);
    assert_eq!(made.status, Some(0), "{made:?}");
    subject.edit(POLICY, "sources = [\"zoo.c\"]", "libraries = [\"libzoo.so\"]");
    subject.edit(POLICY, "zoo.c -pthread", "./libzoo.so -pthread");
    subject.assert_finds_marks(&subject.campaign(&clang(), ENOUGH), &["app.c"]);
}

#[test]
fn one_static_finding_is_confirmed_at_its_crossing_alone() {
    let subject = zoo();
    let findings = subject.project.findings();
    let suspected = findings.iter().find(|finding| finding["entry"] == "zoo_read").unwrap();
    let campaign = subject.campaign("gcc", &format!("--id {}", suspected["id"].as_str().unwrap()));
    let [found] = &campaign["findings"].as_array().unwrap()[..] else { panic!("{campaign:#}") };
    assert_eq!((&found["evidence"], &found["site"]["unit"]), (&json!("fuzzer"), &json!("note")));
}

#[test]
fn a_prebuilt_static_library_is_hooked_at_its_calls() {
    for (compiler, flags) in [("gcc".into(), "-no-pie -fno-pie"), (clang(), "")] {
        let subject = tiny(&format!("$CC {flags} -o app app.c libtiny.a"), "./app");
        let made = subject.project.exec("sh", &["-c", "gcc -O2 -c tiny.c && ar rc libtiny.a tiny.o"]);
        assert_eq!(made.status, Some(0), "{made:?}");
        subject.assert_finds_marks(&subject.campaign(&compiler, "--runs 3"), &["app.c"]);
    }
}

#[test]
fn a_server_and_its_module_attack_each_other_through_a_hook_table() {
    let subject = Subject::of(Project::copy_of("tests/fixtures/fuzz/module"));
    let campaign = subject.campaign("gcc", "--runs 110");
    subject.assert_finds_marks(&campaign, &["server.c", "plugin.c"]);
    for finding in campaign["findings"].as_array().unwrap() {
        let attacker = if finding["site"]["file"] == "server.c" { "plugin" } else { "host" };
        assert_eq!(finding["attacker"], attacker);
    }
}

#[test]
fn what_cannot_be_attacked_is_named() {
    let subject = tiny("$CC -o app app.c tiny.c ./libother.so", "./app");
    subject.project.write("other.c", "int tiny_other(void) { return 0; }\n");
    let made = subject.project.exec("sh", &["-c", "gcc -shared -fPIC -o libother.so other.c && rm other.c"]);
    assert_eq!(made.status, Some(0), "{made:?}");
    subject.edit("tiny.c", "const char", "int helper(void) { return 0; }\nconst char");
    // No prototype is in force, and the name in the source is another.
    subject.edit(
        "app.c",
        "{\n",
        "{\n    int helper(void), other() __asm__(\"tiny_other\");\n    helper();\n    other();\n",
    );
    let ran = subject.fuzz("--runs 3");
    assert!(ran.stdout.contains("called by the host, but not in `interface`: helper"), "{ran:?}");
    assert!(ran.stdout.contains("cannot attack tiny_other: neither debug information nor"), "{ran:?}");

    subject.edit("app.c", "puts(tiny_name()) < 0", "0");
    let ran = subject.fuzz("--runs 3");
    assert!(ran.status == Some(2) && ran.stderr.contains("nothing could be attacked"), "{ran:?}");
    assert!(ran.stdout.contains("cannot attack tiny_other"), "{ran:?}");
}

#[test]
fn a_header_that_only_cpp_includes_gives_the_types_of_a_prebuilt_library() {
    let (subject, headers) = (tiny("", "./app"), crate::support::Project::new(&[("tiny.h", super::HEADER)]));
    let made = subject
        .project
        .exec("sh", &["-c", "gcc -shared -fPIC -o libtiny.so tiny.c && rm tiny.c tiny.h app.c"]);
    assert_eq!(made.status, Some(0), "{made:?}");
    let code = "#include <cstdio>\nextern \"C\" {\n#include <tiny.h>\n}\nint main() { return std::puts(tiny_name()) < 0; }\n";
    subject.project.write("app.cpp", code);
    let folder = headers.root().display();
    subject.edit(super::POLICY, "sources = [\"tiny.c\"]", "libraries = [\"libtiny.so\"]");
    let run = format!(
        "readable = ['{folder}']\nbuild = 'g++ -I{folder} -o app app.cpp ./libtiny.so'\nworkload = './app'\n[c]\ninclude_dirs = ['{folder}']\n"
    );
    subject.edit(super::POLICY, "build = \"\"\nworkload = \"./app\"\n", &run);
    assert_eq!(subject.campaign("gcc", "--runs 10")["findings"][0]["site"]["file"], "app.cpp");
}

#[test]
fn the_examples_findings_are_those_of_the_fuzzer() {
    for example in ["examples/thumbnail", "examples/keyring"] {
        let subject = Subject::of(Project::copy_of(example));
        let ids = || {
            let crashes = subject.project.findings().into_iter().filter(|it| it["evidence"] == "fuzzer");
            crashes.map(|finding| finding["id"].clone()).collect::<Vec<_>>()
        };
        let committed = ids();
        subject.take_stored();
        subject.campaign("gcc", "--runs 400");
        assert_eq!(ids(), committed, "in {example}, remove .civguard and run `civguard fuzz --runs 400`");
    }
}

#[test]
fn a_small_stack_for_signals_loses_no_report() {
    let subject = tiny("$CC -o app app.c tiny.c", "./app");
    // What lies below the stack cannot be written, and the kernel's frame takes most of it.
    let setup = "#include <signal.h>\n#include <sys/auxv.h>\n#include <sys/mman.h>\n\
        __attribute__((constructor)) static void set_stack(void) {\n\
        char *area = mmap(0, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);\n\
        mprotect(area + (1 << 15), 1 << 15, PROT_READ | PROT_WRITE);\n\
        stack_t own = { .ss_sp = area + (1 << 15), .ss_size = (getauxval(AT_MINSIGSTKSZ) ?: 3072) + 1024 };\n\
        sigaltstack(&own, 0); }\n";
    subject.project.write("app.c", subject.project.read("app.c") + setup);
    for compiler in ["gcc".into(), clang()] {
        subject.assert_finds_marks(&subject.campaign(&compiler, "--runs 3"), &["app.c"]);
        assert!(subject.take_stored().values().all(|it| it["reproduces"] == true && it["error"] == "SEGV"));
    }
}

#[test]
fn globals_that_the_attacker_can_write_are_altered() {
    let header = "struct limits { const char *unit; };\nextern struct limits tiny_limits;\n\
        extern const char *tiny_error, *app_status, *app_title;\nint tiny_run(void);\n";
    let library = "#include \"tiny.h\"\nstruct limits tiny_limits = {\"kB\"};\nconst char *tiny_error = \"none\";\n\
        int tiny_run(void) { app_status = \"done\"; return *app_title; }\n";
    let app = "#include <stdio.h>\n#include \"tiny.h\"\nconst char *app_status, *app_title = \"title\";\n\
        static void report(void) { puts(app_status); } // CIV tiny_run pointer app_status\n\
        int main(void)\n{\n    tiny_run();\n    \
        puts(tiny_error); // CIV tiny_run pointer tiny_error\n    \
        report();\n    \
        puts(tiny_limits.unit); // CIV tiny_run structured tiny_limits.unit\n    \
        puts(app_title);\n    return 0;\n}\n";
    let shared = "$CC -shared -fPIC -o libtiny.so tiny.c && $CC -o app app.c ./libtiny.so";
    for (compiler, build) in [("gcc", shared), (&clang(), super::BUILD)] {
        let subject = tiny(build, "./app");
        for (file, text) in [("tiny.h", header), ("tiny.c", library), ("app.c", app)] {
            subject.project.write(file, text);
        }
        subject.assert_finds_marks(&subject.campaign(compiler, "--runs 70"), &["app.c"]);
    }
}

#[test]
fn a_struct_that_the_attacker_has_kept_is_altered_at_later_calls() {
    let header = "struct job { const char *name; };\nstruct note { const char *text; };\n\
        void tiny_keep(struct job *job, struct note *note);\nvoid tiny_run(void);\n";
    let library = "#include \"tiny.h\"\nstatic struct job *kept;\n\
        void tiny_keep(struct job *job, struct note *note) { kept = job; (void)note; }\nvoid tiny_run(void) {}\n";
    let app = "#include <stdio.h>\n#include <stdlib.h>\n#include \"tiny.h\"\nint main(void)\n{\n    \
        static struct note note;\n    struct job *job = calloc(1, sizeof *job);\n    tiny_keep(job, &note);\n    \
        job->name = note.text = \"set after the call\";\n    tiny_run();\n    \
        puts(job->name); // CIV tiny_run structured job->name\n    puts(note.text);\n    return 0;\n}\n";
    let subject = tiny(super::BUILD, "./app");
    for (file, text) in [("tiny.h", header), ("tiny.c", library), ("app.c", app)] {
        subject.project.write(file, text);
    }
    subject.assert_finds_marks(&subject.campaign("gcc", "--runs 60"), &["app.c"]);
    assert!(
        subject.stored().values().all(|it| it["plan"]["alterations"][0]["path"] == "tiny_keep:arg1->name")
    );
}
