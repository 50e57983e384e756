//! Functions that macros write, that do not parse, or that are not compiled.

use super::{BUG, POLICY, assert_unread, check, left_out, project, sites};

const HEAD: &str = "int lib_int(void);\nstatic int t[16];\n";

#[test]
fn functions_that_macros_write_are_analysed() {
    for (code, expected) in [
        (
            "#define DEF(n) int n(void) { return t[lib_int()]; }\nDEF(f)\nDEF(g)\nint h(void) { return 0; }",
            &["f", "g"][..],
        ),
        ("#define DEF(n, get) static int read_##n(void) { return t[get()]; }\nDEF(a, lib_int);", &["read_a"]),
        (
            "#define ALL(X) X(a, 0) X(b, lib_int())\n#define DEF(n, at) int n(void) { return t[at]; }\nALL(DEF)",
            &["b"],
        ),
        ("#define BOTH int f(void) { return t[lib_int()]; }\nBOTH", &["f"]),
        ("#define FN(n, body) int n(void) body\nFN(f, { return t[lib_int()]; })", &["f"]),
        (
            "#define DEF(n) static int n(int i) { return t[i]; }\nDEF(at)\nint f(void) { return at(lib_int()); }",
            &["at"],
        ),
        (
            "#define A lib_int\n#define B A\n#define C B\n#define D C\n#define E D\nint f(void) { return t[E()]; }",
            &["f"],
        ),
    ] {
        assert_eq!(sites(&project(&[("a.c", &format!("{HEAD}{code}\n"))])), expected, "{code}");
    }
}

#[test]
fn a_safebox_entry_that_a_macro_writes_is_analysed() {
    let code = "static int t[16];\n#define GET(n) int lib_##n(int i) { return t[i]; }\nGET(at)\n";
    let policy = POLICY.replace("sandbox", "safebox");
    assert_eq!(sites(&project(&[("civguard.toml", &policy), ("lib/a.c", code)])), ["lib_at"]);
}

#[test]
fn a_function_that_does_not_parse_is_named_if_it_holds_a_crossing() {
    let deep = format!("{}0{}", "(".repeat(300), ")".repeat(300));
    for (body, remedy) in [(format!("return t[n] + {deep};"), "split"), ("return t[n @ ;".into(), "syntax")] {
        let crossing = format!("{HEAD}int f(void) {{ int n = lib_int(); {body} }}\n");
        assert_unread(&project(&[("a.c", &crossing)]), &["a.c:3 unparsed"], remedy);
        let callback = format!(
            "{HEAD}void f(int n) {{ {body} }}\nvoid lib_on(void (*)(int));\nvoid g(void) {{ lib_on(f); }}\n"
        );
        assert_unread(&project(&[("a.c", &callback)]), &["a.c:3 unparsed"], remedy);
        assert_eq!(sites(&project(&[("a.c", &format!("{HEAD}int f(int n) {{ {body} }}\n"))])), [""; 0]);
    }
}

#[test]
fn a_macro_whose_header_is_not_found_is_named() {
    let code = "#include CONFIG\nint t[16];\nint f(void) { return t[NEXT()]; }\n";
    let project = project(&[("a.c", code), ("next.h", "#define NEXT() lib_int()\n")]);
    assert_unread(&project, &["a.c:3 unknown-macro"], "include_dirs");
}

#[test]
fn what_only_looks_like_a_crossing_is_passed_over() {
    let code = "#define API(name) name\n#define lib_version() 3\nextern int API(lib_other)(void);\n\
        struct ops { int (*lib_get)(void); };\nstatic int version[] = { lib_version() };\n\
        static int lib_own(void) { return 1; }\n\
        int f(struct ops *o) { extern int lib_late(void); return sizeof(lib_int()) + o->lib_get() + lib_own() + lib_version(); }\n";
    let project = project(&[("a.c", &format!("{HEAD}{code}"))]);
    assert_eq!(sites(&project), [""; 0]);
    assert_eq!(left_out(&check(&project)), [""; 0]);
}

#[test]
fn crossings_in_tests_and_inactive_branches_are_named_and_do_not_fail() {
    let code = "#if 0\nint old(void) { return t[lib_int()]; }\n#endif\n\
        int f(void) { return t[\n#ifdef FAST\nlib_int()\n#else\n0\n#endif\n]; }\n\
        #ifdef FAST\n#define NEXT() lib_int()\n#else\n#define NEXT() 0\n#endif\nint g(void) { return t[NEXT()]; }\n";
    let project = project(&[("a.c", &format!("{HEAD}{code}")), ("src/speed-test/b.c", BUG)]);
    let ran = project.civguard(&["check"]);
    assert_eq!((ran.status, &*ran.stderr), (Some(0), ""));
    assert_eq!(
        ran.stdout,
        "2 files and 1 crossing analysed.\n\
         Left out as tests: src/speed-test/b.c:3 (`lib_int`).\n\
         Left out in inactive `#if` branches: a.c:4 (`lib_int`), a.c:8 (`lib_int`), a.c:18 (`lib_int`).\n\
         0 crashes read: 0 open findings.\n"
    );
    project.write("civguard.toml", format!("{POLICY}[static]\ntests = true\n[c]\ndefines = ['FAST']\n"));
    assert_eq!(sites(&project), ["bug", "f", "g"]);
}

#[test]
fn a_tag_with_an_interface_name_is_no_crossing() {
    let code = "enum lib_kind { A };\nstruct ops { enum lib_kind(*kind)(void); };\n";
    assert!(sites(&project(&[("ops.h", code), ("a.c", "#include \"ops.h\"\n")])).is_empty());
}
