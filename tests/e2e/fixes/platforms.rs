//! Fixes on a platform with a profile, which compile with no C library.

use crate::support::Project;

const HEADER: &str = "typedef unsigned long size_t;\n#define TEE_ERROR_BAD_PARAMETERS 6\n#define TEE_ERROR_BAD_STATE 7\n\
    #define TEE_MEMORY_ACCESS_READ 1\n#define TEE_MEMORY_ACCESS_WRITE 2\n#define TEE_MEMORY_ACCESS_ANY_OWNER 4\n\
    int check_user_access(int flags, const void *p, size_t n);\nvoid *malloc(size_t), lock(void), unlock(void), panic(void);\n\
    size_t strlen(const char *);\nextern int table[8], is_ready;\nextern void *kept;\n\
    #define GIVE_UP() return -1\nint owns(void *session, void *p, size_t n);\n";

fn project(parameter: &str, body: &str, policy: &str) -> Project {
    let code = format!(
        "#include \"core.h\"\n\nint syscall_run({parameter})\n{{\n\tif (!is_ready)\n\t\treturn TEE_ERROR_BAD_STATE;\n{body}\treturn 0;\n}}\n"
    );
    let policy = format!("[[compartment]]\nprofile = 'optee-core'\n{policy}");
    Project::new(&[("civguard.toml", &policy), ("core/core.h", HEADER), ("core/calls.c", &code)])
}

/// The lines that `fix` adds, after which the code compiles and `check` has nothing left.
fn guard(parameter: &str, body: &str, policy: &str) -> String {
    let project = project(parameter, body, policy);
    let before = project.read("core/calls.c");
    let fixed = project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    let compiled = project.exec(
        "gcc",
        &["-ffreestanding", "-nostdinc", "-Wall", "-Wextra", "-Werror", "-fsyntax-only", "core/calls.c"],
    );
    assert_eq!(
        (compiled.status, project.civguard(&["check"]).status),
        (Some(0), Some(0)),
        "{compiled:?} {fixed:?}"
    );
    assert!(project.files().keys().all(|it| !it.ends_with("civguard.h")));
    let after = project.read("core/calls.c");
    let added = after.lines().filter(|line| !before.lines().any(|it| it == *line)).map(str::trim);
    Vec::from_iter(added).join(" ")
}

#[test]
fn a_number_is_compared_and_refused_with_the_error_code() {
    let index = guard("int at", "\ttable[at] = 0;\n", "");
    assert_eq!(
        index,
        "if (at < 0 || (unsigned long)at >= sizeof table / sizeof table[0]) return TEE_ERROR_BAD_PARAMETERS;"
    );
    let count = guard("size_t count", "\tkept = malloc(count * sizeof(long));\n", "");
    assert_eq!(count, "if (count > (size_t)-1 / sizeof(long)) return TEE_ERROR_BAD_PARAMETERS;");
}

#[test]
fn a_pointer_is_checked_for_the_access_that_is_made() {
    assert!(guard("int *out", "\t*out = 1;\n", "").contains("check_user_access(TEE_MEMORY_ACCESS_WRITE |"));
    assert!(
        guard("int *in", "\tis_ready = *in;\n", "").contains("check_user_access(TEE_MEMORY_ACCESS_READ |")
    );
}

#[test]
fn a_pointer_that_is_read_and_then_written_is_checked_for_writing() {
    for body in ["\tis_ready = *both;\n\t*both = 1;\n", "\tif (*both)\n\t\t*both = 1;\n"] {
        assert!(guard("int *both", body, "").contains("check_user_access(TEE_MEMORY_ACCESS_WRITE |"));
    }
}

#[test]
fn a_helper_that_the_kernel_calls_too_gets_no_check_of_a_pointer() {
    let project = project("int *out", "\tput(out);\n", "");
    let helper = "static void put(int *to)\n{\n\t*to = 1;\n}\n\nint own(void)\n{\n\tint n;\n\tput(&n);\n\treturn n;\n}\n";
    project.write(
        "core/calls.c",
        project.read("core/calls.c").replace("\nint syscall", &format!("\n{helper}int syscall")),
    );
    let ran = project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    let after = project.read("core/calls.c");
    assert!(after.contains(helper) && after.contains("check_user_access("), "{after} {ran:?}");
}

#[test]
fn a_function_that_gives_back_what_its_caller_took_does_not_just_return() {
    let project = project("unsigned at", "", "[fix]\non_failure = 'return -1;'");
    project.write("core/calls.c", "#include \"core.h\"\nint syscall_run(unsigned at)\n{\n\ttable[at] = 0;\n\tunlock();\n\treturn 0;\n}\n");
    project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    assert!(project.read("core/calls.c").contains("panic();"));
}

#[test]
fn an_action_that_does_not_fit_the_function_gives_way_to_the_error_code() {
    for action in ["return;", "goto out;"] {
        let added = guard("unsigned at", "\ttable[at] = 0;\n", &format!("[fix]\non_failure = '{action}'"));
        assert!(added.ends_with("return TEE_ERROR_BAD_PARAMETERS;"), "{added}");
    }
}

#[test]
fn a_validator_is_called_only_where_its_arguments_are_set() {
    let validator = "[[fix.validator]]\nfunction = 'owns'\nchecks = 'pointer'\narguments = ['session', '{value}', '{size}']";
    let body = "\tvoid *session;\n\t*out = 1;\n\tsession = kept;\n\tkept = session;\n";
    assert!(guard("int *out", body, validator).contains("check_user_access("));
    assert!(
        guard("void *session, int *out", "\t*out = !session;\n", validator).contains("owns(session, out")
    );
}

#[test]
fn no_guard_returns_inside_a_critical_section() {
    for policy in ["", "[fix]\non_failure = 'return -1;'", "[fix]\non_failure = 'GIVE_UP()'"] {
        let added = guard("unsigned at", "\tlock();\n\ttable[at] = 0;\n\tunlock();\n", policy);
        assert_eq!(added, "if (at >= sizeof table / sizeof table[0]) panic();");
    }
}

#[test]
fn a_check_that_the_platform_lacks_is_refused() {
    let project = project("const char *name", "\tis_ready = strlen(name);\n", "");
    let before = project.files();
    let ran = project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    assert!(format!("{ran:?}").contains("[[fix.validator]]") && project.files() == before, "{ran:?}");
}

#[test]
fn an_unproved_value_fails_the_check_and_gets_no_patch_unasked() {
    let project = project("long *out", "\ta(out);\n", "");
    let calls = String::from_iter(
        ["de", "cd", "bc", "ab"]
            .map(|it| format!("static void {}(long *out) {{ {}(out); }}\n", &it[..1], &it[1..])),
    );
    project.write(
        "core/calls.c",
        format!("static void e(long *out) {{ *out = 0; }}\n{calls}{}", project.read("core/calls.c")),
    );
    let ran = project.civguard(&["check"]);
    assert!(ran.status == Some(1) && ran.stdout.contains("0 open findings, 1 unproved"), "{ran:?}");
    assert!(project.civguard(&["check", "--all"]).stdout.contains("is neither shown nor ruled out"));
    assert_eq!(project.civguard(&["fix", "--all", "--no-verify"]).status, Some(1));
}

#[test]
fn a_guard_returns_where_the_guarded_statement_would() {
    let body = "\tlock();\n\tunlock();\n\tif (table[at] == 0)\n\t\treturn TEE_ERROR_BAD_STATE;\n\t__asm__ volatile(\"\");\n";
    assert!(guard("unsigned at", body, "").ends_with("return TEE_ERROR_BAD_PARAMETERS;"));
}

#[test]
fn a_guard_is_kept_where_only_an_unproved_use_is_left() {
    let project = project("unsigned at", "\ttable[at] = 0;\n\ta(at);\n", "");
    let far = "static void c(unsigned at) { ((char *)kept)[at] = 0; }\nstatic void b(unsigned at) { c(at); }\n\
        static void a(unsigned at) { b(at); }\n\nint syscall_run";
    project.write("core/calls.c", project.read("core/calls.c").replace("int syscall_run", far));
    project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    assert!(project.read("core/calls.c").contains("if (at >= sizeof table / sizeof table[0])"));
}

#[test]
fn two_uses_in_one_statement_that_need_the_same_guard_get_one() {
    let added = guard("unsigned at", "\ttable[at] = table[at] + 1;\n", "");
    assert_eq!(added.matches("if (").count(), 1, "{added}");
}
