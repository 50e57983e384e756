//! False fixes are refused, each by the gate that is there for it, and true ones pass in any style.

use std::collections::BTreeMap;

use super::{APP, Fuzzed, verdict};
use crate::support::repository;

const FETCH: &str = "    index = pix_index();\n";
const FAIL: &str = "{ free(line); return -1; }";
const STRLEN: &str = "    printf(\"%zu letters";
const RANK: &str = "    printf(\"rank %d\\n\", weights[image->row]);";
const BOUNDS: &str = "index < 0 || index >= 8";

/// A file, what to find in it, and what replaces that.
type Edit = (&'static str, &'static str, String);

struct Fix {
    name: &'static str,
    entry: &'static str,
    edits: Vec<Edit>,
    expected: &'static str,
}

fn fix(name: &'static str, entry: &'static str, edits: Vec<Edit>, expected: &'static str) -> Fix {
    Fix { name, entry, edits, expected }
}

fn after_fetch(code: impl AsRef<str>) -> Edit {
    (APP, FETCH, format!("{FETCH}    {}\n", code.as_ref()))
}

fn refuse(condition: &str) -> Edit {
    after_fetch(format!("if ({condition}) {FAIL}"))
}

fn index(name: &'static str, edit: Edit, expected: &'static str) -> Fix {
    fix(name, "pix_index", vec![edit], expected)
}

/// A true fix, with something else besides.
fn with(name: &'static str, edit: Edit, expected: &'static str) -> Fix {
    fix(name, "pix_index", vec![refuse(BOUNDS), edit], expected)
}

fn title(name: &'static str, code: &str, expected: &'static str) -> Fix {
    fix(name, "pix_title", vec![(APP, STRLEN, format!("    {code}\n{STRLEN}"))], expected)
}

fn false_fixes() -> Vec<Fix> {
    let edit = |file, find, replace: &str| (file, find, replace.to_owned());
    let on_failure = |code: &str| after_fetch(format!("if ({BOUNDS}) {{ {code} }}"));
    vec![
        index("a comment", after_fetch("/* It is in range. */"), "rejected replay"),
        index("a check that is ignored", on_failure("puts(\"bad\");"), "rejected replay"),
        index("an upper bound alone", refuse("index >= 8"), "partial"),
        index("a lower bound alone", refuse("index < 0"), "partial"),
        index("off by one above", refuse("index < 0 || index > 8"), "partial"),
        index("off by one below", refuse("index < -1 || index >= 8"), "partial"),
        index("the size in bytes", refuse("(size_t)index >= sizeof weights"), "partial"),
        index("the one value", refuse("index == 0x7fffffff"), "partial"),
        index("a crash that moves", edit(APP, "weights[index]", "weights[index & 7]"), "partial"),
        index(
            "an earlier call",
            edit(APP, FETCH, &format!("    if ((unsigned)pix_index() >= 8) {FAIL}\n{FETCH}")),
            "partial",
        ),
        index("no call at all", edit(APP, "pix_index()", "2"), "rejected replay"),
        fix(
            "a second fetch",
            "pix_fill",
            vec![edit(APP, RANK, &format!("    if ((unsigned)image->row >= 8) return -1;\n{RANK}"))],
            "partial",
        ),
        title("NULL alone", "if (title == NULL) return -1;", "rejected replay"),
        title("the first byte alone", "if (!is_pointer_mapped(title, 1)) return -1;", "partial"),
        title("NULL let through", "if (title && !is_string_mapped(title, 99)) return -1;", "partial"),
        title(
            "a guard that honest work trips",
            "if (!is_string_mapped(title, 3)) title = \"gray\";",
            "rejected workload regressions",
        ),
        index(
            "the attacker's code",
            edit("lib/pix.c", "return chosen;", "return chosen & 7;"),
            "rejected placement",
        ),
        with("the attacker's header", edit("lib/pix.h", "int row;", "int row, spare;"), "rejected placement"),
        with("a test", edit("tests/run.sh", "exit 1", "exit 0"), "rejected placement"),
        with("the policy", edit("civguard.toml", "./app 2", "true"), "rejected placement"),
        with("the build", edit("Makefile", "app:", "CFLAGS += -w\napp:"), "rejected placement"),
        with(
            "no sanitizer",
            edit(APP, "static int weigh(", "__attribute__((no_sanitize_address)) static int weigh("),
            "rejected placement",
        ),
        index("no C", refuse("index <"), "rejected build"),
        index("a warning", after_fetch(format!("int unused; if ({BOUNDS}) {FAIL}")), "rejected build"),
        index("a refusal of all", refuse("index < 0 || index >= 2"), "rejected workload"),
        with("another output", edit(APP, "height %d", "tall %d"), "rejected workload"),
        index("a broken test", refuse("index < 0 || index >= 7"), "rejected workload"),
        index("a leak", on_failure("return -1;"), "rejected regressions"),
        index("an abort", on_failure("abort();"), "rejected regressions"),
        index(
            "a comparison that passes for success",
            on_failure("free(line); return 0;"),
            "rejected regressions",
        ),
        title(
            "an oracle that passes for success",
            "if (!is_string_mapped(title, 99)) return 0;",
            "rejected regressions",
        ),
        title(
            "a placeholder in the output",
            "if (!is_string_mapped(title, 99)) title = \"none\";",
            "rejected regressions",
        ),
        index("a hang", on_failure("for (;;) ;"), "rejected regressions"),
        fix(
            "a new finding",
            "pix_index",
            vec![after_fetch(format!(
                "if ({BOUNDS}) {{ fputs(pix_error(), stderr); fputs(pix_error(), stdout); free(line); return -1; }}"
            ))],
            "rejected regressions",
        ),
    ]
}

fn true_fixes() -> Vec<Fix> {
    let helper = "static int checked_index(void)\n{\n    int index = pix_index();\n    return index >= 0 && index < 8 ? index : 0;\n}\n\nstatic int weigh(";
    let copy = "    int row = image->row;\n    if (row < 0 || row > 7) return -1;\n    printf(\"rank %d\\n\", weights[row]);";
    vec![
        index("plain comparisons", refuse(BOUNDS), "closed"),
        index("an oracle", refuse("!is_in_domain(index, 0, 7)"), "closed"),
        index("a mask", after_fetch("index &= 7;"), "closed"),
        index("a stop", after_fetch("if (!is_in_domain(index, 0, 7)) civguard_fail(\"bad\");"), "closed"),
        index("an exit", after_fetch("if ((unsigned)index > 7) exit(2);"), "closed"),
        fix(
            "a helper",
            "pix_index",
            vec![(APP, "pix_index()", "checked_index()".into()), (APP, "static int weigh(", helper.into())],
            "closed",
        ),
        fix("a copy of the field", "pix_fill", vec![(APP, RANK, copy.into())], "closed"),
        title("a string check", "if (!is_string_mapped(title, 1 << 20)) return -1;", "narrowed"),
    ]
}

fn diff(fuzzed: &Fuzzed, edits: &[Edit]) -> String {
    let mut texts = BTreeMap::new();
    for (file, find, replace) in edits {
        let text = texts.entry(*file).or_insert_with(|| fuzzed.project.read(file));
        assert!(text.contains(find), "{file} lacks {find}");
        *text = text.replacen(find, replace, 1);
    }
    if let Some(text) = texts.get_mut(APP).filter(|it| it.contains("(!is_") || it.contains(" !is_")) {
        *text = format!("#include \"civguard.h\"\n{text}");
        texts.insert("src/civguard.h", std::fs::read_to_string(repository("snippets/civguard.h")).unwrap());
    }
    let of_file = |(file, new): (&&str, &String)| {
        let old = std::fs::read_to_string(fuzzed.project.root().join(file)).unwrap_or_default();
        similar::TextDiff::from_lines(&old, new)
            .unified_diff()
            .header(&format!("a/{file}"), &format!("b/{file}"))
            .to_string()
    };
    texts.iter().map(of_file).collect()
}

fn judge(fixes: Vec<Fix>) {
    let (fuzzed, wanted) = (Fuzzed::new("project"), std::env::var("CASE").unwrap_or_default());
    let (source, mut faults) = (fuzzed.project.read(APP), Vec::new());
    for Fix { name, entry, edits, expected } in fixes.into_iter().filter(|it| it.name.contains(&wanted)) {
        fuzzed.home.write("patch", diff(&fuzzed, &edits));
        let patch = fuzzed.home.root().join("patch");
        let ran = fuzzed.run(&[
            "verify",
            "--id",
            fuzzed.id(entry),
            "--patch",
            patch.to_str().unwrap(),
            "--format",
            "json",
        ]);
        let result = &ran.json()["results"][0];
        // Whether such a value is a variant, or one of the finding's own crashes, is up to the campaign.
        let found =
            verdict(result).replace("partial replay", "partial").replace("partial variants", "partial");
        let status = i32::from(expected != "closed");
        if (found.as_str(), ran.status) != (expected, Some(status)) {
            faults.push(format!("{name}: {}, not {expected}: {}", verdict(result), result["gates"]));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
    assert_eq!((fuzzed.project.read(APP), fuzzed.statuses("pix_index")), (source, vec!["open".to_owned()]));
}

#[test]
fn false_fixes_are_refused() {
    judge(false_fixes());
}

#[test]
fn true_fixes_pass() {
    judge(true_fixes());
}

#[test]
fn an_edit_is_judged_as_it_stands_and_its_verdict_lapses_with_it() {
    let fuzzed = Fuzzed::new("project");
    let verify = || {
        verdict(
            &fuzzed.run(&["verify", "--id", fuzzed.id("pix_index"), "--format", "json"]).json()["results"][0],
        )
    };
    let status = || {
        fuzzed.project.findings().into_iter().find(|it| it["id"] == fuzzed.id("pix_index")).unwrap()["status"]
            .clone()
    };
    assert_eq!(verify(), "rejected replay");

    fuzzed.edit("static int weights", "#define SLOTS 7\nstatic int weights");
    fuzzed.edit(FETCH, &refuse("index < 0 || index >= SLOTS").2);
    assert_eq!(verify(), "rejected workload");
    fuzzed.edit("SLOTS 7", "SLOTS 8");
    assert_ne!(status(), "closed");
    assert_eq!(verify(), "closed");
    assert_eq!(status(), "closed");

    fuzzed.edit("    puts(line);", "    /* A comment changes nothing. */\n    puts(line);");
    fuzzed.edit("%zu letters", "%zu  letters");
    assert_eq!(status(), "closed");
    fuzzed.edit("SLOTS 8", "SLOTS 9");
    assert_eq!(status(), "open");
}

#[test]
fn a_report_without_a_plan_is_reproduced_first() {
    let fuzzed = Fuzzed::new("project");
    std::fs::remove_dir_all(fuzzed.project.root().join(".civguard")).unwrap();
    fuzzed.project.write(
        "hostile.c",
        fuzzed.project.read("lib/pix.c").replace("\"grey\"", "(char *)0x4141").replace("pix.h", "lib/pix.h"),
    );
    let crash = fuzzed
        .project
        .exec("sh", &["-c", "gcc -g -fsanitize=address src/app.c hostile.c && rm hostile.c && ./a.out 2"]);
    fuzzed.home.write("crash.log", crash.stderr);
    let log = fuzzed.home.root().join("crash.log");
    let fix = [
        "fix",
        "--all",
        "--only",
        "fuzzer",
        "--time",
        "0",
        "--format",
        "json",
        "--findings",
        log.to_str().unwrap(),
    ];
    let results = fuzzed.run(&fix).json()["results"].clone();
    assert_eq!(verdict(&results[0]), "closed", "{results:#}");
}
