//! Crossings that the victim's file does not spell as a plain call.

use super::{BUG, POLICY, assert_unread, check, left_out, project, sites};
use crate::support::Project;

const HEAD: &str = "int lib_int(void);\nstatic int t[16];\n";
const CALLS_GET: &str = "#include <get.h>\nstatic int t[16];\nint f(void) { return t[get()]; }\n";

/// The remedy for each wrapped call is to add `get` to the interface.
#[track_caller]
fn assert_wrapped(project: &Project) {
    assert_unread(project, &["a.c:3 wrapped"], "add its own name to `interface`");
    project.write(
        "civguard.toml",
        project.read("civguard.toml").replace("interface = [", "interface = ['get', "),
    );
    assert_eq!(sites(project), ["f"]);
}

#[test]
fn a_call_that_a_header_of_anothers_makes_is_followed_or_named() {
    for (get, is_macro) in
        [("#define get() lib_int()", true), ("static inline int get(void) { return lib_int(); }", false)]
    {
        let header = format!("int lib_int(void);\n{get}\n");
        let outside = Project::new(&[("get.h", "#include \"inner.h\"\n"), ("inner.h", &header)]);
        let policy = format!("{POLICY}[c]\ninclude_dirs = ['{}']\n", outside.root().display());
        let calling = project(&[("civguard.toml", &policy), ("a.c", CALLS_GET)]);
        if is_macro {
            assert_eq!(sites(&calling), ["f"])
        } else {
            assert_wrapped(&calling)
        }

        let unused = project(&[("civguard.toml", &policy), ("a.c", &CALLS_GET.replace("get()", "0"))]);
        assert_eq!(left_out(&check(&unused)), [""; 0]);
    }
    let header = "int lib_int(void);\nstatic inline int get(void) { return lib_int(); }\n";
    assert_wrapped(&project(&[("lib/get.h", header), ("a.c", CALLS_GET)]));
}

#[test]
fn a_call_through_an_option_or_a_pasted_name_is_followed_or_named() {
    let code = format!("{HEAD}int f(void) {{ return t[get()]; }}\n");
    let policy = format!("{POLICY}[c]\ndefines = ['get=lib_int']\n");
    assert_eq!(sites(&project(&[("civguard.toml", &policy), ("a.c", &code)])), ["f"]);

    let database = r#"[{"directory": ".", "file": "a.c", "command": "cc -Dget=lib_int -c a.c"}]"#;
    assert_eq!(sites(&project(&[("compile_commands.json", database), ("a.c", &code)])), ["f"]);

    let (policy, code) = (POLICY.replace("lib_*", "lib_int"), CALLS_GET.replace("get()", "get(int)"));
    let header = "int lib_int(void);\n#define get(name) lib_##name()\n";
    assert_wrapped(&project(&[("civguard.toml", &policy), ("get.h", header), ("a.c", &code)]));
}

#[test]
fn forms_that_the_analysis_does_not_follow_are_named() {
    let stub = "#ifdef NO_LIB\nstatic int lib_int(void) { return 0; }\n#endif\n";
    for (code, expected, remedy) in [
        ("int f(int n) { return t[_Generic(n, int: lib_int)()]; }", "a.c:3 generic", "by its name"),
        (
            "#define GET(n) _Generic(n, int: lib_int)()\nint f(int n) { return t[GET(n)]; }",
            "a.c:4 generic",
            "by its name",
        ),
        ("int f(void) <% return t[lib_int()]; %>", "a.c:3 no-function", "C function"),
    ] {
        assert_unread(&project(&[("a.c", &format!("{HEAD}{code}\n"))]), &[expected], remedy);
    }
    let stubbed = format!("{HEAD}{stub}int f(void) {{ return t[lib_int()]; }}\n");
    assert_eq!(sites(&project(&[("a.c", &stubbed)])), ["f"]);
    let both = stub.replace("#endif", "int f(void) { return t[lib_int()]; }\n#endif");
    assert_eq!(sites(&project(&[("a.c", &format!("{HEAD}{both}"))])), [""; 0]);
}

#[test]
fn a_callback_whose_body_is_not_read_is_named() {
    let registers = "void lib_on(void (*)(int));\nvoid start(void) { lib_on(f); }\n";
    let cpp = "int t[16];\nextern \"C\" void f(int n) { t[n] = 1; }\n";
    let mixed = project(&[("a.c", &format!("void f(int);\n{registers}")), ("b.cpp", cpp)]);
    assert_unread(&mixed, &["a.c:3 cpp-callback"], "civguard fuzz");
    mixed.write("civguard.toml", format!("{POLICY}[static]\nexclude = ['b.cpp']\n"));
    assert_eq!(sites(&mixed), [""; 0]);

    let written =
        format!("int t[16];\n#define ON(name) void name(int n) {{ t[n] = 1; }}\nON(f)\n{registers}");
    assert_unread(&project(&[("a.c", &written)]), &["a.c:5 undeclared"], "prototype");
    assert_eq!(sites(&project(&[("a.c", &format!("void f(int);\n{written}"))])), ["f"]);
}

#[test]
fn a_source_file_that_is_included_from_outside_is_named() {
    let outside = Project::new(&[("bug.c", BUG)]);
    let ran = check(&project(&[("a.c", &format!("#include \"{}/bug.c\"\n", outside.root().display()))]));
    assert!(ran.status == Some(2) && left_out(&ran)[0].ends_with("bug.c:0 outside"), "{ran:?}");
}

#[test]
fn a_safebox_entry_that_is_defined_under_another_name_is_named() {
    let policy = POLICY.replace("sandbox", "safebox");
    let safebox =
        |code| project(&[("civguard.toml", &policy), ("lib/a.c", &format!("int t[16];\n{code}\n"))]);
    assert_eq!(sites(&safebox("#define at lib_at\nint at(int i) { return t[i]; }")), ["lib_at"]);
    for code in [
        "#define API(name) lib_##name\nint API(at)(int i) { return t[i]; }",
        "int at(int i) { return t[i]; }\nint lib_at(int) __attribute__((alias(\"at\")));",
    ] {
        let project = safebox(code);
        assert_unread(&project, &["lib/a.c:3 renamed"], "add that name to `interface`");
        project.write("civguard.toml", policy.replace("interface = [", "interface = ['at', "));
        assert_eq!(sites(&project).len(), 1, "{code}");
    }
}
