//! Patches for different values share an analysis and a build.

use bstr::ByteSlice;

use super::{APP, Fuzzed, verdict};
use crate::support::{Project, Ran, repository};

/// A function for each array, which indexes it with what the library gives.
fn program(arrays: &[&str]) -> String {
    let each = |write: &dyn Fn(usize, &str) -> String| {
        String::from_iter(arrays.iter().enumerate().map(|(index, array)| write(index, array)))
    };
    let functions = each(&|index, array| {
        format!(
            "static void show{index}(void)\n{{\n    int n = pix_index();\n    printf(\"%d\\n\", {array}[n]);\n}}\n"
        )
    });
    let calls = each(&|index, _| format!("    show{index}();\n"));
    format!(
        "char table[16];\nstruct {{ char head[2], tail[8]; }} pair;\n{functions}int main(void)\n{{\n{calls}    return 0;\n}}\n"
    )
}

fn fix(fuzzed: &Fuzzed, jobs: &str) -> Ran {
    let arguments = ["fix", "--all", "--no-layer", "--time", "0", "--jobs", jobs, "--format", "json"];
    fuzzed.command(&arguments).env("CIVGUARD_LOG", "civguard::runner::build=info").output().unwrap().into()
}

fn verdicts(ran: &Ran) -> Vec<String> {
    let mut all = Vec::from_iter(ran.json()["results"].as_array().unwrap().iter().map(verdict));
    all.sort();
    all
}

#[test]
fn four_patches_take_one_build_and_the_progress_counts_them() {
    let ran = fix(&Fuzzed::small(&program(&["table"; 4]), &[]), "1");
    assert_eq!((ran.status, verdicts(&ran)), (Some(0), vec!["closed".to_owned(); 4]), "{ran:?}");
    assert_eq!(ran.stderr.matches("changed_files").count(), 1, "{ran:?}");
    for stage in ["Reproducing", "Fixing", "Verifying the whole patch"] {
        assert!(ran.stderr.contains(&format!("{stage}: 1 of 4, ")), "{ran:?}");
    }
}

/// The honest index lies past the end of `pair.head`, so the guard for that one refuses it.
#[test]
fn a_patch_that_upsets_the_workload_takes_no_other_with_it() {
    let ran = fix(&Fuzzed::small(&program(&["table", "table", "pair.head", "table"]), &[]), "2");
    assert_eq!(verdicts(&ran), ["closed", "closed", "closed", "rejected workload"], "{ran:?}");
    assert_eq!(ran.json()["diff"].as_str().unwrap().matches("is_in_domain").count(), 3, "{ran:?}");
}

#[test]
fn a_batch_writes_what_single_fixes_do() {
    let [together, apart] = [(); 2].map(|()| {
        let project = Project::copy_of("tests/e2e/verify/small");
        project.write(APP, format!("#include \"../lib/pix.h\"\n{}", program(&["table"; 6])));
        project
    });
    together.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    for finding in apart.findings() {
        apart.civguard(&["fix", "--id", finding["id"].as_str().unwrap(), "--no-verify", "--apply"]);
    }
    assert_eq!(together.read(APP).matches("is_in_domain").count(), 6);
    assert_eq!(together.read(APP), apart.read(APP));
}

/// The build refuses the list that names the new header, as it does where Automake is missing.
#[test]
fn the_built_copy_outlives_a_trial_of_another_makefile() {
    let project = Project::copy_of("tests/e2e/verify/small");
    project.write(APP, format!("#include \"../lib/pix.h\"\n{}", program(&["table"])));
    project.write("Makefile.am", "app_SOURCES = src/app.c\n");
    project.write("Makefile", project.read("Makefile") + "Makefile: Makefile.am\n\t! grep civguard $<\n");
    let ran = fix(&Fuzzed::of(project, &["--runs", "60"]), "1");
    assert!(ran.stderr.contains("the build fails once `Makefile.am` lists"), "{ran:?}");
    assert_eq!(verdicts(&ran), ["closed"], "{ran:?}");
    // One build is of the guard, and one of the list.
    assert_eq!(ran.stderr.matches("changed_files").count(), 2, "{ran:?}");
    assert!(ran.stderr.contains("changed_files=1}"), "the list is tried in the built copy: {ran:?}");
}

#[test]
fn the_crossings_of_one_function_take_one_build() {
    let uses = "    n = pix_index();\n    printf(\"%d\\n\", table[n]);\n".repeat(3);
    let code = format!("char table[16];\nint main(void)\n{{\n    int n;\n{uses}    return 0;\n}}\n");
    let ran = fix(&Fuzzed::small(&code, &[]), "4");
    assert_eq!(verdicts(&ran), ["closed"; 3], "{ran:?}");
    assert_eq!(ran.stderr.matches("changed_files").count(), 1, "{ran:?}");
}

/// A call's result gets a variable before it is checked, and a body without braces gets them.
#[test]
fn patches_in_one_function_share_no_variable_and_no_brace() {
    let code = r#"#include "../lib/pix.h"
#include "civguard.h"
char table[16];
int main(int count, char **words)
{
    int a = pix_index(), b = pix_index();
    printf("%d\n", table[pix_index()]);
    printf("%d\n", table[pix_index()]);
    if (count > 1)
        printf("%d %d\n", table[a], table[b]);
    return !words;
}
"#;
    let project = Project::copy_of("tests/e2e/verify/small");
    project.write(APP, code);
    project.write("src/civguard.h", std::fs::read(repository("snippets/civguard.h")).unwrap());
    let ran = project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    let fixed = project.read(APP);
    assert_eq!((fixed.matches("is_in_domain").count(), project.findings().len()), (4, 0), "{fixed}{ran:?}");
    let compiled = project.exec("cc", &["-fsyntax-only", "-Wshadow", "-Werror", APP]);
    assert_eq!(compiled.status, Some(0), "{fixed}{compiled:?}");
}

/// The second turn uses the value in a way that static analysis does not follow, and the plan attacks the first.
#[test]
fn a_crash_at_another_call_of_the_crossing_is_found_before_the_verdict() {
    let code = r#"char table[16], other[8], text[16];
int main(void)
{
    for (int turn = 0; turn < 2; turn++) {
        int n = pix_index();
        if (turn == 0)
            printf("%d\n", table[n]);
        else if (sprintf(text, "%d", n))
            printf("%d\n", other[strspn(text, "0123456789") * 2]);
    }
    return 0;
}
"#;
    let fuzzed = Fuzzed::small(code, &[]);
    for (file, text) in fuzzed.project.files() {
        if file.starts_with(".civguard/findings") && text.contains_str(r#""call": 2"#) {
            std::fs::remove_file(fuzzed.project.root().join(file)).unwrap();
        }
    }
    let mut command =
        fuzzed.command(&["fix", "--all", "--no-layer", "--time", "0", "--at", "site", "--format", "json"]);
    let ran = Ran::from(command.env("CIVGUARD_LOG", "civguard::fix=info").output().unwrap());
    assert!(ran.stderr.contains("overturned a quick verdict"), "{ran:?}");
    assert_eq!(
        (verdicts(&ran), &ran.json()["diff"]),
        (vec!["partial variants".into()], &"".into()),
        "{ran:?}"
    );
}
