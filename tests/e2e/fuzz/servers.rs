//! Servers, which are resumed at the crossing where they can be, and the large structs that they share.

use serde_json::Value;

use super::{BUILD, POLICY, Subject, tiny};
use crate::support::{Project, clang};

fn events() -> Subject {
    Subject::of(Project::copy_of("tests/fixtures/fuzz/events"))
}

/// A campaign that finds all four uses, and stores only what has come again from a fresh start.
fn complete_campaign(subject: &Subject, compiler: &str) -> Value {
    let campaign = subject.campaign(compiler, "--runs 20");
    subject.assert_finds_marks(&campaign, &["server.c"]);
    assert!(subject.stored().values().all(|it| it["reproduces"] == true));
    assert_eq!(campaign["hangs"], serde_json::json!([]));
    campaign
}

#[test]
fn a_server_is_resumed_with_the_rest_of_its_clients_exchange() {
    for compiler in ["gcc", &clang()] {
        let campaign = complete_campaign(&events(), compiler);
        assert_eq!(campaign["resumed"], campaign["runs"]);
    }
}

#[test]
fn a_server_that_a_fork_cannot_stand_for_is_restarted() {
    let first = "dprintf(client, \"first\\n\");";
    for (file, old, new) in [
        // It sleeps for another reason than to wait for its client.
        ("server.c", first, "usleep(10000), dprintf(client, \"first\\n\");"),
        // It has a socket of another kind.
        ("server.c", "filter_start(&site);", "socket(AF_INET, SOCK_DGRAM, 0), filter_start(&site);"),
        // What it is stopped with cannot be recorded.
        (POLICY, "ready =", "stop = \"kill -9 $SERVER\"\nready ="),
    ] {
        let subject = events();
        subject.edit(file, old, new);
        if file == POLICY {
            subject.edit("server.c", "// CIV filter_start structured site.farewell", "");
        }
        assert_eq!(complete_campaign(&subject, "gcc")["resumed"], 0, "{new}");
    }
}

#[test]
fn a_crash_that_only_a_fork_has_is_not_stored() {
    let subject = events();
    subject.edit("server.c", "    sigset_t usual", "    pid_t first = getpid();\n    sigset_t usual");
    subject.edit(
        "server.c",
        "fputs(site.farewell, log); // CIV",
        "if (getpid() != first) fputs(site.farewell, log); //",
    );
    let campaign = complete_campaign(&subject, "gcc");
    assert_eq!(campaign["resumed"], campaign["runs"]);
}

/// A program that shares a struct with the library, in `tiny_fill`.
fn sharing(fields: &str, app: &str) -> Subject {
    let subject = tiny(BUILD, "./app");
    subject
        .project
        .write("tiny.h", format!("struct shared {{ {fields} }};\nvoid tiny_fill(struct shared *it);\n"));
    subject.project.write("tiny.c", "#include \"tiny.h\"\nvoid tiny_fill(struct shared *it) { (void)it; }\n");
    subject.project.write("app.c", format!("#include <stdio.h>\n#include \"tiny.h\"\n{app}"));
    subject
}

#[test]
fn the_fields_that_are_read_afterwards_are_attacked_first() {
    let each = |text: fn(u32) -> String| String::from_iter((0..200).map(text));
    // A number that is only printed is no static finding, which would be aimed at.
    let app = format!(
        "static struct shared all;\n\
         static void fill(void) {{ tiny_fill(&all); }}\n\
         static int show(const struct shared *it) {{ return printf(\"%d\", 100 / it->parts); }}\n\
         int main(void) {{\n{}all.parts = 2;\nfill();\n{}return show(&all) < 0;\n}}\n",
        each(|it| format!("printf(\"%d\", all.f{it});\n")),
        each(|it| format!("all.f{it} = 1;\n")),
    );
    let subject = sharing(&(each(|it| format!("int f{it}; ")) + "int parts;"), &app);
    subject.fuzz("--runs 5");
    let paths =
        Vec::from_iter(subject.stored().into_values().map(|it| it["plan"]["alterations"][0]["path"].clone()));
    assert_eq!(paths, ["arg1->parts"]);
}

#[test]
fn a_field_that_makes_the_program_fail_is_paired_with_the_others() {
    let app = "int main(void) {\n    static struct shared it = {1, \"name\"};\n    tiny_fill(&it);\n    \
        if (it.version == 1)\n        return 0;\n    \
        fputs(it.name, stderr); // CIV tiny_fill structured it.name\n    return 1;\n}\n";
    let subject = sharing("int version; const char *name;", app);
    subject.assert_finds_marks(&subject.campaign("gcc", "--runs 80"), &["app.c"]);
}

#[test]
fn a_forged_handle_of_a_module_reaches_dlclose() {
    let app = "#include <dlfcn.h>\nint main(void) {\n    static struct shared it;\n    \
        it.module = dlopen(\"libm.so.6\", RTLD_NOW);\n    tiny_fill(&it);\n    \
        return dlclose(it.module); // CIV tiny_fill structured it.module\n}\n";
    let subject = sharing("void *module;", app);
    subject.assert_finds_marks(&subject.campaign("gcc", "--runs 4"), &["app.c"]);
}
