//! Fixes for what the harness cannot provoke, or what needs a guard to be there already.

use std::fs;

use crate::support::{Project, repository};

const POLICY: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
const HEAD: &str = "#include <stdarg.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include \"civguard.h\"\n\
                    int *lib_row(void);\nchar *lib_text(void);\nint lib_count(void);\n\
                    void lib_log(void (*)(va_list));\n";

/// The code after `fix --all`, and the reasons for the findings that got no patch.
fn fixed(code: &str) -> (String, String) {
    let header = fs::read_to_string(repository("snippets/civguard.h")).unwrap();
    let project = Project::new(&[
        ("civguard.toml", POLICY),
        ("civguard.h", &header),
        ("main.c", &format!("{HEAD}{code}")),
    ]);
    let results =
        project.civguard(&["fix", "--all", "--apply", "--format", "json"]).json()["results"].clone();
    let compiled =
        project.exec("gcc", &["-fsyntax-only", "-Wall", "-Wno-misleading-indentation", "-Werror", "main.c"]);
    assert_eq!(compiled.status, Some(0), "{compiled:?}");
    let reasons = results.as_array().unwrap().iter().filter_map(|it| it["reason"].as_str()).collect();
    (project.read("main.c").replace(HEAD, ""), reasons)
}

fn assert_becomes(code: &str, old: &str, new: &str) {
    assert!(code.contains(old));
    assert_eq!(fixed(code), (code.replace(old, new), String::new()));
}

fn assert_refused(code: &str, reason: &str) {
    let (patched, reasons) = fixed(code);
    assert_eq!(patched, code);
    assert!(reasons.contains(reason), "{reasons}");
}

#[test]
fn a_guard_that_is_too_weak_is_tightened_and_not_repeated() {
    let code = "int run(void)\n{\n    int *row = lib_row();\n\n    \
                if (row != NULL && !is_pointer_mapped(row, sizeof *row))\n        return -1;\n    return *row;\n}\n";
    assert_becomes(code, "row != NULL && ", "");
}

#[test]
fn a_checked_string_is_no_longer_the_format() {
    let code = "int run(void)\n{\n    char *text = lib_text();\n\n    \
                if (!is_string_mapped(text, 99))\n        return -1;\n    return fprintf(stderr, text);\n}\n";
    assert_becomes(code, "stderr, ", "stderr, \"%s\", ");
}

#[test]
fn the_limit_of_an_allocation_is_asked_for() {
    let code = "int *run(void)\n{\n    unsigned count = lib_count();\n\n    return malloc(count * sizeof(int));\n}\n";
    assert_refused(code, "does not show the bounds of `count`");
}

#[test]
fn the_room_in_a_buffer_of_unknown_size_is_asked_for() {
    let code = "#include <string.h>\nvoid run(char *line)\n{\n    strcpy(line, lib_text());\n}\n";
    assert_refused(code, "does not show the bounds of `strlen(lib_text())`");
}

#[test]
fn a_given_length_bounds_a_string() {
    let policy =
        format!("{POLICY}[[fix.bound]]\nfunction = 'run'\nunit = 'strlen(text)'\nmin = 0\nmax = 79\n");
    let code = "#include <string.h>\nchar *lib_text(void);\n\
                void run(char *line)\n{\n    char *text = lib_text();\n\n    strcpy(line, text);\n}\n";
    let project = Project::new(&[("civguard.toml", &policy), ("main.c", code)]);
    project.civguard(&["fix", "--all", "--apply"]);
    let patched = project.read("main.c");
    assert!(patched.contains("if (!is_string_mapped(text, 79 + 1))"), "{patched}");
}

#[test]
fn a_string_that_is_cut_to_fit_gets_no_bound() {
    for (call, test) in [
        ("sprintf(line, \"%.15s\", text)", "is_prefix_mapped(text, 15)"),
        ("sscanf(text, \"%15s\", line)", "is_string_mapped(text, CIVGUARD_STRING_MAX)"),
        (
            "strncat(line, text, sizeof line - strlen(line) - 1)",
            "is_prefix_mapped(text, sizeof line - strlen(line) - 1)",
        ),
    ] {
        let code = format!(
            "#include <string.h>\nint run(void)\n{{\n    char line[16] = \"\", *text = lib_text();\n\n    \
             {call};\n    return puts(line);\n}}\n"
        );
        assert_becomes(
            &code,
            call,
            &format!("if (!{test})\n        civguard_fail(\"invalid text from lib\");\n    {call}"),
        );
    }
}

#[test]
fn a_limit_that_exceeds_the_room_does_not_pass_for_a_bound() {
    for limit in ["sizeof line", "sizeof line - strlen(line)"] {
        let code = format!(
            "#include <string.h>\nint run(const char *start)\n{{\n    char line[16], *text = lib_text();\n\n    \
             snprintf(line, sizeof line, \"%s\", start);\n#pragma GCC diagnostic ignored \"-Wsizeof-pointer-memaccess\"\n    \
             strncat(line, text, {limit});\n    return puts(line);\n}}\n"
        );
        let (patched, _) = fixed(&code);
        assert!(patched.contains(&format!("strlen(line) + strnlen(text, {limit}) + 1")), "{patched}");
    }
}

#[test]
fn a_buffer_that_the_other_arguments_can_fill_gets_no_guard() {
    let code = "int run(long number)\n{\n    char line[16];\n\n    \
                sprintf(line, \"%s-%ld\", lib_text(), number);\n    return puts(line);\n}\n";
    assert_refused(code, "no length of `lib_text()` is safe");
}

#[test]
fn a_guard_that_measures_a_string_includes_its_header() {
    let code = "int run(const char *name)\n{\n    char line[16], *text = lib_text();\n\n    \
                sprintf(line, \"%s/%s\", name, text);\n    return puts(line);\n}\n";
    let (patched, _) = fixed(code);
    assert!(patched.contains("#include <string.h>"), "{patched}");
    assert!(patched.contains("is_in_domain(strlen(name) + strlen(text) + 2, 0, sizeof line)"), "{patched}");
}

#[test]
fn a_size_that_is_not_shown_to_hold_at_the_use_is_no_bound() {
    for code in [
        "int run(int *cells, size_t used) { return cells[lib_count()] + used; }",
        "int run(void) { int n = 4, *p = calloc(n, 4); while (n--) p[lib_count()] = 1; return 0; }",
        "int n = 4; void use(void) { n = 1; } int run(void) { int *p = calloc(n, 4); use(); return p[lib_count()]; }",
        "int run(int n) { int *p = calloc(n, 4); for (int n = 0; n < 2; n++) p[lib_count()] = 1; return 0; }",
        "int run(void) { int m[2][2] = {{0}}, *p = &m[0][0]; return p[lib_count()]; }",
    ] {
        assert_refused(code, "does not show the bounds");
    }
}

#[test]
fn no_guard_refuses_what_the_code_copes_with() {
    for (code, guard) in [
        (
            "int t[4]; void run(void) { int n = lib_count(); for (int i = 0; i < n; i++) t[i] = 0; }",
            "n > 0 && !is_in_domain",
        ),
        (
            "int run(int *p) { static int t[4]; int *end = &t[lib_count()]; for (p = t; p < end; p++) *p = 0; return 0; }",
            "sizeof t[0]))",
        ),
        (
            "int t[16];\nint run(void)\n{\n    int *mid = t + 8;\n\n    return mid[lib_count()];\n}\n",
            ", -8, ",
        ),
        ("int run(void) { return puts(lib_text() ?: \"none\"); }", "!= NULL && !is_string_mapped"),
        ("int run(void) { char *s = lib_text(); return *s == 'h'; }", "is_pointer_mapped(s, sizeof *s)"),
        (
            "void run(int n) { char *s = lib_text(), *end = s + n; for (char *p = s; p < end; p++) putchar(*p); }",
            "is_array_mapped(s, end - s,",
        ),
    ] {
        let (patched, reasons) = fixed(code);
        assert!(patched.contains(guard), "{patched}\n{reasons}");
    }
}

#[test]
fn a_call_is_not_moved_before_another() {
    let code = "int t[4];\nint run(void)\n{\n    int id = lib_count(), value = t[lib_count()];\n\n    return id + value;\n}\n";
    assert_refused(code, "a check can neither precede nor join");
}

#[test]
fn a_list_of_arguments_gets_no_guard() {
    let code = "static void show(va_list list)\n{\n    vprintf(\"%d\", list);\n}\n\
                void run(void)\n{\n    lib_log(show);\n}\n";
    assert_refused(code, "no portable code can check");
}

#[test]
fn a_ledger_stands_above_the_comment_of_its_function() {
    let policy =
        "[[compartment]]\nname = 'lib'\nmodel = 'safebox'\ninterface = ['lib_*']\nsources = ['lib.c']\n";
    let take = "/* Hands out a block. */\nvoid *lib_take(size_t size)\n{\n";
    let give = "void lib_give(void *block)\n{\n    free(block);\n}\n";
    let code = format!("#include <stdlib.h>\n\n{take}    return malloc(size);\n}}\n\n{give}");
    let project = Project::new(&[("civguard.toml", policy), ("lib.c", &code)]);
    let finding = project.findings().into_iter().find(|it| it["entry"] == "lib_give").unwrap();
    project.civguard(&["fix", "--id", finding["id"].as_str().unwrap(), "--guard", "ledger", "--apply"]);
    let patched = project.read("lib.c");
    assert!(patched.contains("struct civguard_ledger") && patched.contains(take), "{patched}");
}

#[test]
fn one_guard_serves_the_later_uses() {
    let tests = "    if (all > 1 && row[0] == 7)\n        all++;\n".repeat(6);
    for (code, guards) in [
        // The file's way with parentheses is no reason for a second guard.
        (format!("int run(int all)\n{{\n    int *row = lib_row();\n\n    if (!row)\n        return sizeof(all) + sizeof(int);\n{tests}    return all + *row;\n}}\n"), 1),
        ("void run(void)\n{\n    int *row = lib_row(), i;\n\n    for (i = 0; i < 8; i++)\n        row[i] = i;\n    \
          for (i = 0; i < 8; i++)\n        printf(\"%d\", row[i]);\n}\n".into(), 1),
        // The last use is in the statement that moves on.
        ("struct item { int kind; struct item *next; } *lib_first(void);\nint run(int all)\n{\n    \
          struct item *it = lib_first();\n\n    while (it) {\n        all += it->kind;\n        all *= 2;\n        \
          it = it->next;\n    }\n    return all;\n}\n".into(), 1),
        // Each turn has another pointer.
        ("int run(int all)\n{\n    int *row = lib_row();\n\n    all += *row;\n    while (all < 9) {\n        \
          all += *row;\n        row = lib_row();\n    }\n    return all;\n}\n".into(), 2),
    ] {
        let (patched, reasons) = fixed(&code);
        assert_eq!((patched.matches("if (!is_").count(), &*reasons), (guards, ""), "{patched}");
    }
}

#[test]
fn a_guard_of_a_parameter_is_tightened_for_its_copy() {
    let code = "void lib_each(int (*)(void *));\nstatic int show(void *data)\n{\n    int **rows = (int **)data;\n\n    \
                if (data != NULL && !is_pointer_mapped(data, sizeof(long)))\n        return -1;\n    \
                return *(long *)rows == 0;\n}\nvoid run(void)\n{\n    lib_each(show);\n}\n";
    assert_becomes(code, "data != NULL && ", "");
}

#[test]
fn a_pointer_and_its_length_are_both_fetched_before_a_declaration() {
    let code = "struct image { int *cells; int width; };\nvoid lib_fill(struct image *);\nstatic struct image own;\n\
                static int show(struct image *image)\n{\n    int last = image->cells[image->width];\n\n    return last;\n}\n\
                int run(void)\n{\n    lib_fill(&own);\n    return show(&own);\n}\n";
    let (patched, reasons) = fixed(code);
    assert!(patched.contains("is_pointer_mapped(cells + width,"), "{patched}\n{reasons}");
    assert!(patched.contains("last = cells[width];"), "{patched}");
}

#[test]
fn a_search_that_stops_early_is_checked_no_further_than_it_goes() {
    let code = |body: &str| {
        format!(
            "#include <string.h>\nint run(void)\n{{\n    int count = lib_count();\n    char *text = lib_text();\n\n    {body}\n}}\n"
        )
    };
    for (body, test) in [
        ("return memchr(text, 0, 4096) != NULL && count;", "is_prefix_mapped(text, 4096)"),
        ("return count > 0 && count < 99 && memchr(text, ':', count);", "is_pointer_mapped(text, count)"),
    ] {
        let (patched, reasons) = fixed(&code(body));
        assert!(patched.contains(test) && reasons.is_empty(), "{patched}{reasons}");
    }
    assert_refused(&code("return memchr(text, ':', 4096) != NULL && count;"), "stops at its first match");
}

#[test]
fn a_stricter_test_of_the_length_needs_no_second_guard() {
    for rest in [
        "if (strlen(text) >= 8)\n        return 0;\n    strcpy(line, text);",
        "if (strlen(text) < sizeof line)\n        strcpy(line, text);",
    ] {
        let code = format!(
            "#include <string.h>\nint run(void)\n{{\n    char line[16] = \"\", *text = lib_text();\n\n    {rest}\n    return puts(line);\n}}\n"
        );
        let guard = "if (!is_string_mapped(text, CIVGUARD_STRING_MAX))\n        civguard_fail(\"invalid text from lib\");";
        assert_becomes(&code, rest, &format!("{guard}\n    {rest}"));
    }
}
