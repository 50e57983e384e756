//! The layer of a module. `plugins/` has a host that runs two, of which one is trusted.

use super::{edit, generate, shell};
use crate::support::{Project, clang};

const HEADER: &str = "civguard_stamp_layer.h";
const RUN: &str = "./host ./other.so ./stamp.so";

fn project() -> Project {
    Project::copy_of("tests/e2e/layer/plugins")
}

#[test]
fn contracts_say_what_the_source_keeps_to_and_honest_work_is_as_before() {
    let project = project();
    let plain = shell(&project, &format!("sh build.sh && {RUN}"));
    assert_eq!(plain.status, Some(0), "{plain:?}");
    generate(&project);
    let header = project.read(HEADER);
    for line in [
        "struct job or job_t: queue, next, title unchanged; state literal; note unchecked",
        "struct queue: name unchanged",
        "callback job_print(job, prefix): job given",
    ] {
        assert!(header.contains(&format!(" * {line}\n")), "{header} lacks {line}");
    }
    let files = project.files();
    generate(&project);
    assert!(project.files() == files, "a second run has changed a file");

    let strict = "-std=c89 -pedantic -Wall -Wextra -Werror";
    for (compiler, flags) in [("gcc", "-O2"), (&clang(), "-O2"), ("gcc", "-DCIVGUARD_UNCHECKED")] {
        let ran = shell(&project, &format!("CC={compiler} CFLAGS='{strict} {flags}' sh build.sh && {RUN}"));
        assert_eq!((ran.status, &ran.stdout), (Some(0), &plain.stdout), "{compiler} {flags}: {ran:?}");
    }
}

#[test]
fn a_module_that_changes_what_it_is_lent_is_stopped() {
    let project = project();
    generate(&project);
    let honest = project.read("stamp.c");
    assert_eq!(shell(&project, "CFLAGS=-O2 sh build.sh").status, Some(0));
    for (place, lie, clause) in [
        ("after", "job->title = (char *)job->queue->name;", "job_t: title unchanged"),
        ("after", "job->queue->name = job->title;", "queue: name unchanged"),
        ("after", "job->state = job->title;", "state literal"),
        ("after", "static char text[] = \"done\"; job->state = text;", "state literal"),
        ("after", "job->state = 0;", "state literal"),
        ("observing", "job->queue = 0;", "queue unchanged"),
        // The host would use it in its own function, and the module then put it back.
        (
            "before",
            "char *old = job->title; job->title = 0; announce(job); job->title = old;",
            "title unchanged",
        ),
        ("before", "job_t copy = *job; announce(&copy);", "job_print: job given"),
        ("observing", "job_print((job_t *)job->queue, \"\");", "job_print: job given"),
        // By then the module lies where the trusted one did.
        ("before", "if (job->title[0] == 's') job->queue = 0;", "queue unchanged"),
    ] {
        project.write("stamp.c", honest.replace(&format!("/* {place} */"), &format!("{{ {lie} }}")));
        let ran = shell(&project, &format!("cc -O2 -shared -fPIC -o stamp.so stamp.c && {RUN}"));
        assert!(ran.status == Some(70) && ran.stderr.contains(clause), "{lie}: {ran:?}");
    }
}

#[test]
fn there_is_no_layer_that_honest_work_could_trip_or_a_hook_bypass() {
    for (file, old, new, reason) in [
        (
            "stamp.c",
            "/* before */",
            "((void (*)(job_t *))context)(job);",
            "stamp.c:15 may run the host's code",
        ),
        (
            "stamp.c",
            "/* before */",
            "((void (*)(int, int, int))context)(1, 2, 3);",
            "may run the host's code",
        ),
        ("stamp.c", "/* before */", "longjmp(context, 1);", "calls `longjmp`"),
        ("stamp.c", "/* before */", "job_discard(job);", "rewritten or freed"),
        (
            "stamp.c",
            "static void announce",
            "static void wipe(void *p) { memset(p, 0, 8); }\nvoid end(job_t *job) { wipe(job); }\nstatic void announce",
            "rewritten or freed",
        ),
        ("host.c", "plugins[n]->handle", "plugins[n++]->handle", "cannot be wrapped"),
        ("host.h", "ON_CALL(name, arguments); ", "", "host.c:10 cannot be wrapped"),
    ] {
        let project = project();
        edit(&project, file, old, new);
        let ran = project.civguard(&["layer"]);
        assert!(ran.status == Some(2) && ran.stderr.contains(reason), "{new}: {ran:?}");
    }
}

#[test]
fn what_a_module_may_write_through_an_address_is_not_held() {
    for (code, line) in [
        ("char **at = &job->title; *at = 0;", "title, note unchecked"),
        (
            "\n#ifdef _WIN32\nif (context) { job->title = 0;\n#else\nif (!context) {\n#endif\n}",
            "title, note unchecked",
        ),
        ("((char **)job->queue)[0] = 0;", "queue, next, title unchanged"),
        ("job_t **link = context; *link = 0;", "next, note unchecked"),
        ("job_unqueue(job); /* its queue is freed */", "queue, next, title unchanged"),
        ("job->queue->name++;", "queue, next, title unchanged"),
        ("memset(job->queue, 0, sizeof *job->queue);", "queue, next, title unchanged"),
        ("struct queue own = {\"\"}; *job->queue = own;", "queue, next, title unchanged"),
    ] {
        let project = project();
        edit(&project, "stamp.c", "/* before */", &format!("{{ {code} }}"));
        generate(&project);
        let header = project.read(HEADER);
        assert!(header.contains(line), "{code}: {header}");
        assert_eq!(header.contains("struct queue:"), !code.contains("queue"), "{code}: {header}");
    }
}

#[test]
fn fix_closes_the_fields_and_leaves_the_hook_open() {
    let project = project();
    assert_eq!(project.civguard(&["fuzz", "--runs", "250", "--no-decoys"]).status, Some(1));
    let ran = project.civguard(&["fix", "--all", "--apply", "--only", "fuzzer", "--time", "0"]);
    assert!(ran.stderr.contains("only in the structs that it is lent"), "{ran:?}");
    let ran = project.civguard(&["check", "--all", "--format", "json"]);
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    for field in ["queue", "title", "state", "name"] {
        let own = Vec::from_iter(findings.iter().filter(|it| it["carrier"]["field"] == field));
        let is_closed =
            |it: &&serde_json::Value| it["status"] == "closed" && it["isolation"] == "layer-loans";
        assert!(!own.is_empty() && own.iter().all(is_closed), "{field}: {own:#?}");
    }
    // The module can still overwrite the end of the title.
    let hooks = Vec::from_iter(findings.iter().filter(|it| it["evidence"] == "static"));
    assert!(ran.status == Some(1) && hooks.len() == 2, "{hooks:#?}");
    let mut uses = hooks.iter().flat_map(|it| it["uses"].as_array().unwrap());
    assert!(!uses.any(|it| it["unit"] == "job->title"), "{hooks:#?}");
}

#[test]
fn a_hook_can_lend_a_constant_struct_or_the_address_of_a_field() {
    let project = project();
    edit(
        &project,
        "host.h",
        "void (*observe)(job_t *job);",
        "void (*observe)(job_t *job);\n    void (*merge)(job_t *job, const job_t *other, char **title);",
    );
    edit(
        &project,
        "host.c",
        "    run_observe(job);",
        "    other = *job;\n    if (plugins[1]->merge)\n        plugins[1]->merge(job, constant, &job->title);",
    );
    edit(
        &project,
        "host.c",
        "    int n;",
        "    int n;\n    job_t other;\n    const job_t *constant = &other;",
    );
    edit(&project, "civguard.toml", "\"run_*\"", "\"struct plugin.merge\"");
    let merge = "static void merge(job_t *job, const job_t *other, char **title)\n{\n    job_print(other, job->state);\n    *title = strdup(\"merged\");\n}\n";
    edit(
        &project,
        "stamp.c",
        "struct plugin plugin = {handle, observe}",
        &format!("{merge}\nstruct plugin plugin = {{handle, observe, merge}}"),
    );
    generate(&project);
    let ran = shell(&project, &format!("CFLAGS=-O2 sh build.sh && {RUN}"));
    assert!(ran.status == Some(0) && ran.stdout.contains("merged"), "{ran:?}");
    assert!(project.read(HEADER).contains("job_print(job, prefix): job given"));
}
