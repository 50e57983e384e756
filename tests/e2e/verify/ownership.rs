//! Attacks that crash nothing, and the guards that close them.

use super::{APP, Fuzzed, verdict};
use crate::support::{Project, Ran, repository};

const SECRET: &str = "door-4711";

/// An example, and a library for it that was written with no knowledge of the fuzzer.
struct Example {
    folder: &'static str,
    program: &'static str,
    hostile: &'static str,
    /// The Makefile's variable for the library's source.
    variable: &'static str,
    ways: u32,
    /// The ways in which the library gets the secret, and the privilege.
    leak: u32,
    overwrite: u32,
}

impl Example {
    fn attack(&self, project: &Project, way: u32) -> Ran {
        let hostile =
            std::fs::read_to_string(repository("tests/fixtures/hostile").join(self.hostile)).unwrap();
        let file = format!("way{way}.c");
        project.write(&file, format!("#define WAY {way}\n{hostile}"));
        let built =
            project.exec("make", &[&format!("{}={file}", self.variable), "CFLAGS=-O1 -Wall -Wextra -Werror"]);
        assert_eq!(built.status, Some(0), "{built:?}");
        project.exec(&project.root().join(self.program).display().to_string(), &["Ada"])
    }

    fn is_closed(&self, units: &[&str]) {
        let plain = Project::copy_of(self.folder);
        assert!(self.attack(&plain, self.leak).stdout.contains(SECRET));
        assert!(self.attack(&plain, self.overwrite).stdout.contains("ll areas"));

        let fuzzed = Fuzzed::of(Project::copy_of(self.folder), &["--runs", "900"]);
        let found = fuzzed.findings.iter().filter(|it| it["evidence"] == "fuzzer");
        let mut found = Vec::from_iter(found.map(|it| it["site"]["unit"].as_str().unwrap()));
        found.sort();
        assert_eq!(found, units);
        let fixed = fuzzed.run(&["fix", "--all", "--apply", "--time", "0"]);
        let findings = fuzzed.project.findings();
        assert!(findings.iter().all(|it| it["status"] == "closed") && fixed.status == Some(0), "{fixed:?}");
        assert_eq!(fuzzed.run(&["check"]).status, Some(0));

        assert_eq!(self.attack(&fuzzed.project, 0).stdout, self.attack(&plain, 0).stdout);
        for way in 1..=self.ways {
            let ran = self.attack(&fuzzed.project, way);
            let is_refused =
                ran.stderr.starts_with("invalid ") || (ran.stderr.contains("trapped") && way > 16);
            let has_gained = ran.stdout.contains(SECRET) || ran.stdout.contains("ll areas");
            assert!(is_refused && !has_gained && ran.status.is_some_and(|it| it != 0), "way {way}: {ran:?}");
        }
    }
}

#[test]
fn a_hostile_module_gains_nothing_from_a_fixed_wasm2c_host() {
    let (folder, program, hostile, variable) = ("examples/badge", "badge", "layout.c", "MODULE");
    Example { folder, program, hostile, variable, ways: 18, leak: 1, overwrite: 2 }
        .is_closed(&["length", "length", "length", "name", "text", "text", "title", "to", "width"]);
}

#[test]
fn a_hostile_library_gains_nothing_where_the_project_tells_ownership() {
    let (folder, program, hostile, variable) = ("examples/greeter", "greet", "card.c", "LIBCARD");
    Example { folder, program, hostile, variable, ways: 19, leak: 1, overwrite: 3 }
        .is_closed(&["field", "length", "length", "start", "tally", "text", "title"]);
}

#[test]
fn init_finds_a_module_by_either_naming_scheme() {
    for (prefix, import) in [("w2c_my__lib_", "w2c_env_log"), ("Z_my_libZ_", "Z_envZ_log")] {
        let host = format!(
            "#include \"lib.h\"\nint table[8];\nvoid {import}(struct env *env, u32 n) {{ table[n]++; }}\n\
             int run(struct lib *lib) {{ wasm_rt_init(); return table[{prefix}count(lib)]; }}\n"
        );
        let project = Project::new(&[("host.c", &host), ("lib/count.c", "int count(void) { return 1; }\n")]);
        assert_eq!(project.civguard(&["init"]).status, Some(0));
        let policy = project.read("civguard.toml");
        assert!(
            policy.contains("isolation = \"wasm2c\"") && policy.contains("sources = [\"/lib/\"]"),
            "{policy}"
        );
        let entries = Vec::from_iter(project.findings().into_iter().map(|mut it| it["entry"].take()));
        assert_eq!(entries, [import, &format!("{prefix}count")]);
    }
}

/// A library whose results the program checks, but only for being mapped.
const LIBRARY: &str = "#include \"pix.h\"\nstatic int cell;\nstatic void nothing(void) {}\n\
    const char *pix_title(void) { return \"title\"; }\nint *pix_cell(void) { return &cell; }\n\
    void *pix_block(void) { return calloc(1, 8); }\nvoid (*pix_hook(void))(void) { return nothing; }\n";
const MAPPED: &str = "int *pix_cell(void); void *pix_block(void); void (*pix_hook(void))(void);\nint main(void)\n{\n    \
    const char *title = pix_title();\n    int *cell = pix_cell();\n    void *block = pix_block();\n    \
    void (*hook)(void) = pix_hook();\n\n    \
    if (!is_string_mapped(title, 99) || !is_pointer_writable(cell, sizeof *cell) || !is_code_mapped(hook))\n        \
    civguard_fail(\"invalid\");\n    puts(title);\n    *cell = 1;\n    hook();\n    free(block);\n    return 0;\n}\n";

#[test]
fn canaries_show_what_a_mapped_pointer_gains() {
    let fuzzed = Fuzzed::small(MAPPED, &[("lib/pix.c", LIBRARY)]);
    for (entry, capability, gain) in [
        ("pix_title", "arbitrary-read", "read any of its own memory"),
        ("pix_cell", "arbitrary-write", "overwrite any of its own memory"),
        ("pix_hook", "arbitrary-execute", "call any of its own functions"),
        ("pix_block", "arbitrary-free", "free any of its own blocks"),
    ] {
        let finding = fuzzed.findings.iter().find(|it| it["id"] == fuzzed.id(entry)).unwrap();
        assert!(
            finding["status"] == "open" && finding["capabilities"].to_string().contains(capability),
            "{finding:#}"
        );
        let explained = fuzzed.run(&["explain", "--id", fuzzed.id(entry)]).stdout;
        assert!(explained.contains(&format!("libpix can make the host {gain}")), "{explained}");
    }
    // The plan replays, and the verdict that is stored leaves the finding open.
    let result = fuzzed.verify("pix_cell");
    assert!(
        verdict(&result) == "narrowed" && result.to_string().contains("overwrite its own memory"),
        "{result:#}"
    );
    assert_eq!(fuzzed.statuses("pix_cell"), ["narrowed"]);
    assert_eq!(fuzzed.run(&["verify", "--id", fuzzed.id("pix_cell")]).status, Some(1));
}

#[test]
fn a_narrowed_verdict_is_left_open_unless_only_availability_is_protected() {
    let fuzzed = Fuzzed::small(
        "int main(void)\n{\n    const char *title = pix_title();\n    return puts(title) < 0;\n}\n",
        &[],
    );
    assert_eq!(fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--time", "0"]).status, Some(1));
    assert_eq!(
        (fuzzed.statuses("pix_title"), fuzzed.run(&["check"]).status),
        (vec!["narrowed".into()], Some(1))
    );
    let policy = fuzzed.project.read("civguard.toml").replace("[run]", "protect = [\"availability\"]\n[run]");
    fuzzed.project.write("civguard.toml", policy);
    assert_eq!((fuzzed.run(&["verify", "--all"]).status, fuzzed.run(&["check"]).status), (Some(0), Some(0)));

    // The changelog's step for upgrading: a layer closes what that guard has narrowed.
    fuzzed
        .project
        .write("civguard.toml", fuzzed.project.read("civguard.toml").replace("protect =", "# protect ="));
    let fixed = fuzzed.run(&["fix", "--all", "--apply", "--time", "0"]);
    assert_eq!((fixed.status, fuzzed.run(&["check"]).status), (Some(0), Some(0)), "{fixed:?}");
    assert_eq!(fuzzed.statuses("pix_title"), ["closed"]);
}

#[test]
fn a_check_of_a_string_that_can_change_does_not_close_it() {
    let fuzzed = Fuzzed::of(Project::copy_of("examples/greeter"), &["--runs", "150"]);
    fuzzed.project.write("src/civguard.h", std::fs::read(repository("snippets/civguard.h")).unwrap());
    let head = "#include \"arena.h\"\n#include \"civguard.h\"\nstatic size_t lax(const void *at, int access) { return at && access ? 99 : 0; }\n\
                const struct civguard_owner by_libcard = {arena_owned, 0, 0}, by_anyone = {lax, 0, 0};\nstruct tally {";
    let code = fuzzed.project.read("src/main.c").replacen("struct tally {", head, 1);
    for (check, is_closed) in [
        ("if (!is_string_owned(title, 99, by_libcard)) civguard_fail(\"invalid\");", false),
        ("if (!(title = copy_owned_string(title, 99, by_anyone))) civguard_fail(\"invalid\");", false),
        ("if (!(title = copy_owned_string(title, 99, by_libcard))) civguard_fail(\"invalid\");", true),
    ] {
        fuzzed
            .project
            .write("src/main.c", code.replace("puts(title);", &format!("{check}\n    puts(title);")));
        let result = fuzzed.verify("card_title");
        assert_eq!(result["verdict"] == "closed", is_closed, "{check}: {result:#}");
    }
}

#[test]
fn what_the_victim_handed_over_is_closed_with_no_isolation() {
    let library = "#include \"pix.h\"\nvoid pix_each(void (*take)(void *), void *data) { take(data); }\n\
                   FILE *pix_log(FILE *log) { return log; }\nvoid pix_open(struct image *image) { image->rows = 1; }\n";
    let code = "void pix_each(void (*take)(void *), void *data);\nFILE *pix_log(FILE *log);\nstatic struct totals { int count; } totals;\n\
                static void add(void *data)\n{\n    struct totals *own = data;\n\n    own->count++;\n}\n\
                static void done(struct image *image)\n{\n    printf(\"%d\\n\", image != NULL);\n}\n\
                int main(void)\n{\n    struct image image = {0, NULL, done};\n    FILE *log = pix_log(stdout);\n\n    \
                fputs(\"start\\n\", log);\n    pix_each(add, &totals);\n    pix_open(&image);\n    image.done(&image);\n    return 0;\n}\n";
    let fuzzed = Fuzzed::small(code, &[("lib/pix.c", library)]);
    let fixed = fuzzed.run(&["fix", "--all", "--apply", "--time", "0"]);
    let code = fuzzed.project.read(APP);
    let statuses = ["add", "pix_open"].map(|it| fuzzed.statuses(it).concat());
    assert_eq!(statuses, ["closed"; 2], "{}\n{code}", fixed.stderr);
    assert!(code.contains("data != &totals") && code.contains("log != stdout"), "{code}");
}

/// Each program has an honest run that its workload lacks, or a way past the end of a context's life.
#[test]
fn no_strict_guard_stands_where_the_victims_own_pointer_is_honest() {
    let head = "#include <setjmp.h>\n#include <stdio.h>\n#include <stdlib.h>\nstruct sum { int all; };\n#include \"lib.h\"\n\
                static void add(void *data) { struct sum *sum = data; sum->all++; }\n";
    let header = "struct row { const char *name; };\nstruct row *lib_row(void); char *lib_text(void);\n\
                  const char *lib_pick(const char *otherwise); void lib_each(void (*take)(void *), void *data);\n";
    let policy =
        "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\nisolation = 'owned'\n";
    for (body, flags, strict, is_there) in [
        ("char *s = lib_text(); puts(s);", "--at=site", "copy_owned_string", true),
        ("char *s = lib_text(); putenv(s);", "--at=site", "copy_owned_string", false),
        ("const char *s = lib_pick(\"none\"); puts(s);", "--at=site", "_owned", false),
        ("const char *s = lib_pick(\"none\"); puts(s);", "--at=boundary", "_owned", false),
        (
            "struct row *r = lib_row(); if (n) r->name = \"new\"; puts(r->name);",
            "--at=site",
            "string_owned",
            false,
        ),
        (
            "struct row *r = lib_row(); if (n) r->name = \"new\"; puts(r->name);",
            "--at=site",
            "owned_string",
            false,
        ),
        ("struct sum a; lib_each(add, &a);", "--guard=known", "was_handed_out", true),
        (
            "struct sum a, b; void (*f)(void *) = add; lib_each(add, &a); lib_each(f, (char *)&b);",
            "--guard=known",
            "was_handed_out",
            false,
        ),
        ("struct sum a, b; lib_each(add, &a); add(&b);", "--guard=known", "was_handed_out", false),
        (
            "static jmp_buf to; struct sum a; lib_each(add, &a); if (n) longjmp(to, 1);",
            "--guard=known",
            "was_handed_out",
            false,
        ),
    ] {
        let code = format!("{head}void run(int n)\n{{\n    {}\n}}\n", body.replace("; ", ";\n    "));
        let project = Project::new(&[("civguard.toml", policy), ("lib.h", header), ("a.c", &code)]);
        let ids =
            Vec::from_iter(project.findings().into_iter().map(|it| it["id"].as_str().unwrap().to_owned()));
        let ran = project.civguard(&["fix", "--id", &ids.join(","), flags, "--no-verify", "--apply"]);
        assert_eq!(project.read("a.c").contains(strict), is_there, "{}\n{ran:?}", project.read("a.c"));
    }
}

#[test]
fn no_guard_closes_a_stream_that_the_attacker_can_write_to() {
    let library = "#include \"pix.h\"\nvoid pix_save(FILE *to) { fputs(\"saved\", to); }\n";
    let code = "void pix_save(FILE *to);\nint main(void)\n{\n    FILE *to = tmpfile();\n\n    pix_save(to);\n    return fclose(to) != 0;\n}\n";
    let fuzzed = Fuzzed::small(code, &[("lib/pix.c", library)]);
    let fixed = fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--time", "0"]);
    assert_eq!(fuzzed.statuses("pix_save"), ["narrowed"], "{fixed:?}");
}

/// The changelog's step for upgrading, with the `civguard.h` of the first release in the project.
#[test]
fn guards_that_only_narrow_are_tightened_once_there_is_an_isolation() {
    let project = Project::copy_of("examples/greeter");
    let policy = project.read("civguard.toml");
    project.write("civguard.toml", policy.replace("isolation", "# isolation"));
    project.write(
        "src/civguard.h",
        std::fs::read(repository("tests/fixtures/stored-1/ring/civguard.h")).unwrap(),
    );
    let fuzzed = Fuzzed::of(project, &["--runs", "400"]);
    assert_eq!(fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--time", "0"]).status, Some(1));
    assert_eq!(fuzzed.statuses("card_name_field"), ["narrowed"]);
    fuzzed.project.write("civguard.toml", policy);
    let fixed = fuzzed.run(&["fix", "--all", "--apply", "--time", "0"]);
    let statuses = [fixed.status, fuzzed.run(&["verify", "--all"]).status, fuzzed.run(&["check"]).status];
    assert_eq!(statuses, [Some(0); 3], "{}\n{}", fixed.stderr, fuzzed.project.read("src/main.c"));
}
