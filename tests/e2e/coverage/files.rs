//! Files that are hard to come by, and files that are not C.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};

use serde_json::{Value, json};

use super::{BUG, POLICY, assert_unread, check, left_out, list, project, sites};
use crate::support::{BINARY, Project};

#[test]
fn hidden_ignored_and_oddly_named_files_are_read() {
    for file in [".src/a.c", "src/.a.c", "generated/a.c", "OLD.C", "A.H", "ops.inc"] {
        assert_eq!(sites(&project(&[(file, BUG), (".gitignore", "generated/\n")])), ["bug"], "{file}");
    }
    let project = project(&[]);
    fs::write(project.root().join(OsStr::from_bytes(b"caf\xe9.c")), BUG).unwrap();
    let ran = check(&project);
    assert_eq!(ran.json()["findings"][0]["site"]["file"], "caf%E9.c");
    assert!(ran.status == Some(1) && ran.stderr.contains("rename it"), "{ran:?}");
}

#[test]
fn the_copies_that_tools_keep_are_not_read() {
    let files = [".git/a.c", ".pc/fix.patch/a.c", ".venv/lib/a.c", "._a.c", ".#a.c"].map(|file| (file, BUG));
    assert_eq!(sites(&project(&[&files[..], &[(".venv/pyvenv.cfg", "")]].concat())), [""; 0]);
}

#[test]
fn linked_folders_are_read_once_and_never_written_through() {
    let (project, outside) =
        (project(&[("own/a.c", &BUG.replace("bug", "own"))]), Project::new(&[("a.c", BUG)]));
    for (target, link) in
        [(outside.root(), "src"), (outside.root(), "twice"), ("own".as_ref(), "alias"), ("..".as_ref(), "up")]
    {
        symlink(target, project.root().join(link)).unwrap();
    }
    symlink(".", outside.root().join("again")).unwrap();
    symlink(project.root(), outside.root().join("back")).unwrap();
    let files = Vec::from_iter(project.findings().iter().map(|it| it["site"]["file"].clone()));
    assert_eq!(files, ["own/a.c", "src/a.c"]);

    let ran = project.civguard(&["fix", "--all", "--apply", "--no-verify"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("outside the project"), "{ran:?}");
    assert_eq!(outside.read("a.c"), BUG);
}

#[test]
fn an_included_file_is_read_with_the_declarations_of_its_includer() {
    let main = "int lib_int(void);\nstatic int t[16];\n#define NEXT() lib_int()\n#include \"ops.tbl\"\n";
    let files = [("main.c", main), ("ops.tbl", "int op(void) { return t[NEXT()]; }\n"), ("notes.txt", BUG)];
    assert_eq!(sites(&project(&files)), ["op"]);
}

#[test]
fn statements_that_are_included_in_a_function_are_named() {
    for file in ["body.inc", "body.h", "body.x"] {
        let main = format!("int lib_int(void);\nint t[16];\nvoid f(int a)\n{{\n#include \"{file}\"\n}}\n");
        let project = project(&[("main.c", &main), (file, "a = t[lib_int()];\n")]);
        assert_unread(&project, &[&format!("{file}:1 no-function")], "move the code");
    }
}

#[test]
fn an_unreadable_folder_or_file_is_named_unless_it_is_the_attackers() {
    let project = project(&[("src/a.c", BUG), ("b.c", BUG), ("lib/more/c.c", BUG), ("seen.c", BUG)]);
    let set_mode = |file: &str, mode| {
        fs::set_permissions(project.root().join(file), Permissions::from_mode(mode)).unwrap()
    };
    set_mode(".", 0o755);
    ["src", "b.c", "lib/more"].iter().for_each(|file| set_mode(file, 0));
    // Root reads anything while it has its capabilities.
    let ran = match project.root().metadata().unwrap().uid() {
        0 => project.exec(
            "setpriv",
            &["--bounding-set", "-all", "--inh-caps", "-all", BINARY, "check", "--format", "json"],
        ),
        _ => check(&project),
    };
    ["src", "lib/more"].iter().for_each(|file| set_mode(file, 0o755));
    assert_eq!(left_out(&ran), ["b.c:0 unreadable", "src:0 unreadable"]);
    assert!(ran.status == Some(2) && ran.stderr.contains("make it readable"), "{ran:?}");
    assert_eq!(list(&ran.json(), "findings").len(), 1);
}

#[test]
fn a_compiled_file_that_is_not_the_projects_is_named_if_it_calls_the_interface() {
    let library = "int lib_int(void);\nint lib_next(void) { return lib_int() + 1; }\n";
    let outside = Project::new(&[("gen/a.c", BUG), ("quiet.c", "int n;\n"), ("library.c", library)]);
    let project = project(&[("node_modules/addon/b.c", BUG)]);
    let files = ["gen/a.c", "quiet.c", "library.c"].map(|it| outside.root().join(it));
    let files = files.into_iter().chain(["safe.c", "node_modules/addon/b.c"].map(Into::into));
    let entries = files.map(|file| json!({"directory": project.root(), "file": file, "command": "cc"}));
    project.write("compile_commands.json", Value::from_iter(entries).to_string());
    let folder = format!("../{}/gen/", outside.root().file_name().unwrap().display());
    let expected = [&format!("{folder}a.c:0 outside"), "node_modules/addon/b.c:0 outside"];
    assert_unread(&project, &expected, "put a link");

    project.write("civguard.toml", format!("{POLICY}[static]\nexclude = ['{folder}', 'node_modules/']\n"));
    assert_eq!(sites(&project), [""; 0]);
    symlink(outside.root().join("gen"), project.root().join("gen")).unwrap();
    assert_eq!(sites(&project), ["bug"]);
    assert_eq!(left_out(&check(&project)), ["node_modules/addon/b.c:0 excluded"]);
}

#[test]
fn utf_16_counts_only_if_it_names_the_interface() {
    let utf16 =
        |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    let project = project(&[]);
    project.write("resource.h", utf16("#define IDI_ICON 101\n"));
    assert_eq!(check(&project).status, Some(0));
    project.write("a.c", utf16(BUG));
    assert_unread(&project, &["a.c:0 unreadable"], "save it as UTF-8");
}

#[test]
fn other_languages_that_call_the_interface_are_named() {
    let declared = "extern \"C\" int lib_int(void);\n";
    for (file, code) in [
        ("a.cpp", "int f(int *t) { return t[::lib_int()]; }"),
        ("a.CC", "struct S { int n; S() : n(lib_int()) {} };"),
        ("a.hpp", "inline auto get = &lib_int;"),
        ("a.cxx", "void f() { std::vector<int> v(lib_int()); }"),
        ("a.C", "int S::f(int &t) { return lib_int(); }"),
        ("a.m", "- (int)size { return [self at:lib_int()]; }"),
        ("a.y", "%% top: NUM { $$ = t[lib_int()]; };"),
    ] {
        let project = project(&[(file, &format!("{declared}{code}\n"))]);
        assert_unread(&project, &[&format!("{file}:2 language")], "`exclude`");
    }
    let wrapped =
        [("next.h", "#define NEXT() lib_int()\n"), ("a.cpp", "#include \"next.h\"\nint n = NEXT();\n")];
    assert_unread(&project(&wrapped), &["a.cpp:2 language"], "C++");
    let class = "class S {\npublic:\n    int f() { return t[lib_int()]; }\n};\n";
    assert_unread(&project(&[("s.h", class)]), &["s.h:3 no-function"], "`exclude`");
}

#[test]
fn other_languages_that_hold_no_crossing_are_passed_over() {
    let quiet = "extern \"C\" int lib_int(void);\n// lib_int()\nconst char *s = \"lib_int()\";\n\
        struct lib_state { int lib_count; };\nint f(lib_state *x, T y) { return y.lib_int() + sizeof(lib_int()); }\n";
    let call = "int f() { return lib_int(); }\n";
    let files =
        [("a.cpp", quiet), ("lib/b.cpp", call), ("parse.y", call), ("parse.tab.c", ""), ("notes.md", call)];
    assert_eq!(sites(&project(&files)), [""; 0]);
}

#[test]
fn what_was_found_is_still_printed_and_each_whole_command_exits_with_2() {
    let project = project(&[("a.cpp", "int f() { return lib_int(); }\n")]);
    let status = |arguments: &[&str]| project.civguard(arguments).status;
    assert_eq!(
        [status(&["fix", "--all"]), status(&["check", "--baseline", "b.json", "--update-baseline"])],
        [Some(2); 2]
    );
    let sarif = project.civguard(&["check", "--format", "sarif"]).json();
    assert_eq!(sarif["runs"][0]["invocations"][0]["executionSuccessful"], false);
    assert_eq!(sarif["runs"][0]["properties"]["coverage"]["left_out"][0]["file"], "a.cpp");

    project.write("bug.c", BUG);
    let ran = project.civguard(&["check"]);
    assert!(ran.status == Some(2) && ran.stdout.contains("t[lib_int()]"), "{ran:?}");
    assert!(
        ran.stdout.contains("2 files and 2 crossings analysed.\nNot analysed: a.cpp:1 (`lib_int`).\n"),
        "{ran:?}"
    );
    let id = check(&project).json()["findings"][0]["id"].as_str().unwrap().to_owned();
    assert_eq!([status(&["explain", "--id", &id]), status(&["fix", "--id", &id])], [Some(1); 2]);

    project.write("civguard.toml", format!("{POLICY}[static]\nexclude = ['*.cpp', 'bug.c']\n"));
    let ran = check(&project);
    assert_eq!(left_out(&ran), ["a.cpp:1 excluded", "bug.c:3 excluded"]);
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
}
