//! C that is too deep, too large or not C at all, and files that are not what they seem.

use std::os::unix::fs::symlink;

use super::{SOUND, capped, is_incomplete, project, survives};
use crate::support::Project;

const MANY: usize = 200_000;

fn with_body(before: &str, body: &str) -> Project {
    let project = project();
    project.write(
        "odd.c",
        format!("int lib_kind(void);\n{before}\nint odd(int *all, int a) {{ a = lib_kind(); {body} }}\n"),
    );
    project
}

#[test]
fn nesting_past_the_limit_is_refused_by_name() {
    let bodies = [
        format!("return all[{}a{}];", "(".repeat(MANY), ")".repeat(MANY)),
        format!("{}return all[a];{}", "{".repeat(MANY), "}".repeat(MANY)),
        format!("return all[{}a];", "~".repeat(MANY / 10)),
        format!("return all[{}a];", "a + ".repeat(MANY / 10)),
        format!("{}return all[a];", "if (a) ".repeat(MANY / 10)),
    ];
    for body in bodies {
        let warnings = is_incomplete(&with_body("", &body));
        assert!(warnings.contains("odd.c") && warnings.contains("`odd`"), "{}: {warnings}", &body[..30]);
    }
}

#[test]
fn nesting_in_directives_and_declarations() {
    let (open, close) = ("(".repeat(MANY), ")".repeat(MANY));
    let heads = [
        format!("#if {open}1{close}\n#endif"),
        format!("{}{}", "#if 1\n".repeat(MANY), "#endif\n".repeat(MANY)),
        format!("typedef int {open}deep{close};"),
        format!("#define ID(x) x\nenum {{ deep = {}1{close} }};", "ID(".repeat(MANY)),
    ];
    for head in heads {
        survives(&with_body(&head, "return all[a] + sizeof(deep);"), "");
    }
    assert!(is_incomplete(&with_body(&open, "return all[a];")).contains("odd.c"));
}

#[test]
fn macros_that_recur_or_explode() {
    let circle = with_body("#define A B + 1\n#define B A + a\n#define F(x) F(F(x))", "return all[A] + F(a);");
    assert_eq!(survives(&circle, ""), "");
    assert_eq!(circle.findings().len(), 2);

    let doubling: String = (1..60).map(|it| format!("#define M{it} M{0} + M{0}\n", it - 1)).collect();
    assert!(is_incomplete(&with_body(&doubling, "return all[M59];")).contains("`odd`"));
}

#[test]
fn a_long_chain_of_declarations_gives_the_same_findings_in_each_run() {
    let chain: String = (1..60).map(|it| format!("enum {{ E{it} = E{} + 1 }};\n", it - 1)).collect();
    let uses: String = (0..1200).map(|it| format!("*all += E{};\n", it.min(59))).collect();
    let body = format!("{uses}if (a < 0 || a > E59) return 0; return few[a];");
    let project = with_body(&format!("int few[8]; enum {{ E0 = 1 }};\n{chain}"), &body);
    (0..8).for_each(|_| assert_eq!(project.findings().len(), 2));
}

#[test]
fn loops_of_includes_and_links() {
    let project =
        with_body("#include \"a.h\"\n#include \"self.h\"\n#include \"/dev/zero\"", "return all[a];");
    project.write("a.h", "#include \"b.h\"\n#include \"b.h\"\n#include \"odd.c\"\n");
    project.write("b.h", "#include \"a.h\"\n#include \"a.h\"\n");
    for (target, link) in [("self.h", "self.h"), (".", "again"), ("/dev/zero", "zero.c"), ("gone", "gone.c")]
    {
        symlink(target, project.root().join(link)).unwrap();
    }
    assert_eq!(project.exec("mkfifo", &["pipe.c"]).status, Some(0));
    let warnings = survives(&project, "--findings .");
    assert!(["zero.c", "gone.c", "pipe.c"].iter().all(|file| warnings.contains(file)), "{warnings}");
    assert!(warnings.contains("48 nested includes"), "{warnings}");
    assert_eq!(project.findings().len(), 2);
    assert_ne!(capped(&project, "init --list").status, None);
}

#[test]
fn binary_and_huge_files() {
    let project = project();
    project.write("program.c", std::fs::read("/bin/sh").unwrap());
    for file in ["huge.c", "huge.log"] {
        std::fs::File::create(project.root().join(file)).unwrap().set_len(3 << 30).unwrap();
    }
    let warnings = super::warnings(&project, "--findings huge.log", 2);
    assert!(["program.c", "huge.c", "huge.log"].iter().all(|file| warnings.contains(file)), "{warnings}");
}

#[test]
fn files_that_come_and_go_while_they_are_read() {
    let project = project();
    project.write("coming/0.c", "");
    let (text, is_done) =
        (SOUND.replace("sound", "other").repeat(50), std::sync::atomic::AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..).take_while(|_| !is_done.load(std::sync::atomic::Ordering::Relaxed)) {
                project.write(&format!("coming/{}.c", round % 7), &text[..round * 37 % text.len()]);
                let _ = std::fs::remove_file(project.root().join(format!("coming/{}.c", (round + 3) % 7)));
            }
        });
        let runs: Vec<_> = (0..10).map(|_| capped(&project, "check --findings coming")).collect();
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        runs.iter().for_each(|ran| {
            assert!(matches!(ran.status, Some(1 | 2)) && ran.stdout.contains("`sound`"), "{ran:?}")
        });
    });
}
