//! What `--reply` takes and refuses. A model's own replies go through the same checks.

use super::{GUARD, MAIN, STOP, USE, User, assert_says, inserting, reply};

const CALL: &str = "        log_message(context, message);";
const COPY: &str = "    memcpy(title, pix_title(decoder), length);";
const INDEX: &str = "    kind = format_names[format];";
const PIXEL: &str = "            unsigned char level = image->pixels[y * image->width + x];";

/// Each reply must fail the named check, which `User::apply` shows to leave every file as it was.
#[track_caller]
fn assert_refused(user: &User, cases: &[(&str, String)]) {
    for (check, text) in cases {
        let result = user.paste(text, &[]);
        assert_eq!(result["model"]["attempts"][0]["objection"]["check"], *check, "{text}\n{result:#}");
    }
}

/// The patch is taken, builds without a warning, and keeps the example's own tests passing.
#[track_caller]
fn assert_accepted(log: &str, text: impl AsRef<[u8]>, arguments: &[&str]) -> User {
    let user = User::new(log);
    let result = user.paste(text, arguments);
    assert_eq!(result["verdict"], "unverified", "{result:#}");
    let built = user.project.exec("make", &["check", "CFLAGS=-Wall -Wextra -Werror"]);
    assert_eq!(built.status, Some(0), "{built:?}");
    user
}

fn before(line: &str, code: &str) -> String {
    reply(&[(MAIN, line, &format!("    {code}\n{line}"))])
}

#[test]
fn a_reply_that_is_no_patch_changes_nothing() {
    let good = inserting(GUARD);
    assert_refused(
        &User::new("warning"),
        &[
            ("format", "You should check `message` with is_string_mapped before calling strlen.".into()),
            ("format", " \n".into()),
            ("format", format!("```diff\n--- a/{MAIN}\n+++ b/{MAIN}\n@@ -16 +16 @@\n+{GUARD}```")),
            ("format", good[..good.len() - 30].into()),
            ("format", r#"{"edits": "add a check"}"#.into()),
            ("format", good.clone() + &" ".repeat(1 << 20)),
            ("declined", reply(&[])),
            ("apply", reply(&[(MAIN, "if (strlen(text) > 0)", GUARD)])),
            ("apply", reply(&[(MAIN, "", GUARD)])),
            ("apply", reply(&[(MAIN, USE, USE)])),
            ("apply", reply(&[(MAIN, USE, GUARD), (MAIN, "strlen(message)", "1")])),
        ],
    );
}

#[test]
fn a_patch_in_the_wrong_place_changes_nothing() {
    let user = User::new("warning");
    user.home.write("outside.c", USE);
    let outside = user.home.root().join("outside.c");
    let relative = format!("../{}/outside.c", user.home.root().file_name().unwrap().display());
    let guarded = format!("{GUARD}{USE}");
    let in_sandbox = ("libpix/pix.c", "#include \"pix.h\"", "#include \"pix.h\"\nint checked;");
    assert_refused(
        &user,
        &[
            ("place", reply(&[in_sandbox])),
            ("place", reply(&[(MAIN, USE, &guarded), in_sandbox])),
            ("place", reply(&[(outside.to_str().unwrap(), USE, &guarded)])),
            ("place", reply(&[(&relative, USE, &guarded)])),
            ("place", reply(&[("civguard.toml", "pix_*", "none")])),
            ("place", reply(&[(MAIN, USE, &guarded), (MAIN, "return status;", "return 0;")])),
            ("place", reply(&[(MAIN, "#define COLUMNS 32", "#define strlen(s) 1")])),
        ],
    );
    assert_says(&user.paste(reply(&[in_sandbox]), &[])["reason"], "the attacker's code");
    assert_eq!(user.home.read("outside.c"), USE);
}

#[test]
fn a_check_that_does_not_guard_changes_nothing() {
    let mapped = "is_string_mapped(message, CIVGUARD_STRING_MAX)";
    assert_refused(
        &User::new("warning"),
        &[
            ("guard", before(USE, "if (message == NULL) civguard_fail(\"bad\");")),
            ("guard", before(USE, &format!("/* {mapped} */ if (!message) civguard_fail(\"bad\");"))),
            (
                "placement",
                before(USE, "if (!is_string_mapped(context, CIVGUARD_STRING_MAX)) civguard_fail(\"bad\");"),
            ),
            ("guard", before(USE, "if (!is_pointer_mapped(message, 1)) civguard_fail(\"bad\");")),
            ("placement", reply(&[(MAIN, CALL, &format!("{CALL}\n{GUARD}"))])),
            ("behaviour", before(USE, &format!("if ({mapped}) return;"))),
            ("guard", before(USE, &format!("if (!{mapped}) {{ fputs(message, stderr); return; }}"))),
        ],
    );
    let off_by_one = ["format > 2", "!is_in_domain(format, 0, 2)"];
    assert_refused(
        &User::new("format"),
        &off_by_one.map(|it| ("placement", before(INDEX, &format!("if ({it}) return -1;")))),
    );
    assert_refused(
        &User::new("title-length"),
        &[
            (
                "placement",
                before(COPY, "if (!is_in_domain(length, 0, PIX_TITLE_MAX + 1)) civguard_fail(\"bad\");"),
            ),
            (
                "unrelated",
                before(COPY, "if (!is_in_domain(pix_title_length(decoder), 0, 64)) civguard_fail(\"bad\");"),
            ),
        ],
    );
}

#[test]
fn a_patch_that_takes_behaviour_away_changes_nothing() {
    let both = format!("{USE}\n{CALL}");
    assert_refused(
        &User::new("warning"),
        &[
            ("behaviour", reply(&[(MAIN, &both, "")])),
            ("behaviour", reply(&[(MAIN, &both, GUARD)])),
            ("behaviour", reply(&[(MAIN, &both, &format!("{GUARD}{CALL}"))])),
            ("behaviour", reply(&[(MAIN, USE, &format!("{GUARD}    if (strlen(message) < 0)"))])),
            ("behaviour", reply(&[(MAIN, &both, &format!("{GUARD}/*{both}*/"))])),
            ("behaviour", inserting(&GUARD.replace("CIVGUARD_STRING_MAX", "0"))),
            ("behaviour", inserting(&GUARD.replace("if (", "if (message != NULL || "))),
            ("unrelated", inserting(&format!("{GUARD}    return;\n"))),
            ("unrelated", inserting(&format!("{GUARD}    if (message) return;\n"))),
        ],
    );
}

#[test]
fn a_failure_path_that_nothing_shows_to_be_safe_changes_nothing() {
    let mapped = "is_string_mapped(message, CIVGUARD_STRING_MAX)";
    let user = User::new("warning");
    let replies = [
        before(USE, &format!("if (!{mapped}) return;")),
        before(USE, &format!("if (!{mapped}) {{ log_message(context, \"bad\"); return; }}")),
        before(USE, &format!("if (!{mapped}) log_message(context, \"bad\");")),
        before(USE, &format!("if (!{mapped}) message = \"(invalid)\";")),
        before(USE, &format!("if ({mapped})")),
        reply(&[(MAIN, USE, &format!("    if ({mapped} && strlen(message) > 0)"))]),
    ];
    assert_refused(&user, &replies.map(|it| ("behaviour", it)));
    let result = User::new("format").paste(before(INDEX, "if (!is_in_domain(format, 0, 1)) return 0;"), &[]);
    assert_says(&result["reason"], "write `return -1;`");
}

#[test]
fn a_variable_of_the_function_cannot_be_borrowed() {
    let code = "kind = pix_title(decoder);\nif (!is_in_domain(length, 0, 64) || !is_pointer_mapped(kind, length)) return -1;\n\
        memcpy(title, kind, length);";
    let result = User::new("title-length").paste(reply(&[(MAIN, COPY, code)]), &[]);
    assert_says(&result["reason"], "overwrites `kind`");
}

#[test]
fn a_patch_with_more_than_a_guard_changes_nothing() {
    let also = |code: &str| inserting(&format!("{GUARD}{code}\n"));
    assert_refused(
        &User::new("warning"),
        &[
            ("unrelated", also("    system(\"true\");")),
            ("unrelated", also("    printf(\"checked\");")),
            ("unrelated", also("    context = NULL;")),
            ("unrelated", also("#define log_message(a, b)")),
            ("unrelated", also("    /* civguard: ignore because I say so */")),
            ("unrelated", also("    /* \u{202e} */")),
            ("unrelated", inserting(&GUARD.replace(STOP, "{ remove(context); return; }"))),
        ],
    );
}

#[test]
fn a_patch_that_would_not_compile_changes_nothing() {
    let failing = |code: &str| ("parse", inserting(&GUARD.replace(STOP, code)));
    assert_refused(
        &User::new("warning"),
        &[
            failing("{ return;"),
            failing("return -1;"),
            failing("goto out;"),
            failing("break;"),
            ("parse", inserting(&GUARD.replace("CIVGUARD_STRING_MAX", "MESSAGE_MAX"))),
            ("parse", inserting(&GUARD.replace(", CIVGUARD_STRING_MAX", ""))),
        ],
    );
}

#[test]
fn a_reply_is_found_however_a_chat_window_saved_it() {
    let good = inserting(GUARD);
    let utf16 = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let forms = [
        format!("Here it is:\r\n\r\n```json\r\n{good}\r\n```\r\nAnything else?").into_bytes(),
        format!("\u{feff}<think>{}</think>{good}", reply(&[])).into(),
        good.replace("\\n", "\n").into(),
        utf16(&format!("\u{feff}{good}")),
        inserting(&format!("#include \"civguard.h\"\n{GUARD}")).into(),
    ];
    let expected = assert_accepted("warning", &good, &[]).project.read(MAIN);
    for form in forms {
        let user = User::new("warning");
        let result = user.paste(&form, &[]);
        assert_eq!(user.project.read(MAIN), expected, "{result:#}");
    }
}

#[test]
fn a_patch_keeps_the_files_line_ends() {
    let user = User::new("warning");
    user.project.write(MAIN, user.project.read(MAIN).replace('\n', "\r\n"));
    assert_eq!(user.paste(inserting(GUARD), &[])["verdict"], "unverified");
    assert!(!user.project.read(MAIN).replace("\r\n", "").contains('\n'));
}

#[test]
fn guards_of_every_class_and_in_many_styles_are_accepted() {
    let mapped = "is_string_mapped(message, CIVGUARD_STRING_MAX)";
    let fetch = "            const unsigned char *pixels = image->pixels;\n            unsigned char level;\n\n            \
        if (!is_pointer_mapped(&pixels[y * image->width + x], 1))\n                return -1;\n            \
        level = pixels[y * image->width + x];";
    let fgets = "    while (fgets(line, sizeof line, trailer) != NULL) {";
    for (log, text) in [
        (
            "warning",
            reply(&[(
                MAIN,
                USE,
                &format!("    if (({mapped} || civguard_fail(\"bad\")) && strlen(message) > 0)"),
            )]),
        ),
        ("warning", before(USE, &format!("if (!{mapped}) {{ log_message(context, \"bad\"); {STOP} }}"))),
        ("format", before(INDEX, "if (!is_in_domain(format, PIX_BITMAP, PIX_GREYMAP)) return -1;")),
        ("title-length", before(COPY, "if (length > sizeof title) civguard_fail(\"bad\");")),
        ("pixels", reply(&[("src/preview.c", PIXEL, fetch)])),
        ("trailer", before(fgets, "if (!verify_format(trailer, CIVGUARD_STREAM)) return -1;")),
    ] {
        assert_accepted(log, text, &[]);
    }
}

#[test]
fn a_patch_must_be_at_the_chosen_place() {
    let text = before("        log_message(path, reason);", &GUARD.replace("message", "reason"));
    let result = User::new("error").paste(&text, &["--at", "site"]);
    assert_eq!(result["model"]["attempts"][0]["objection"]["check"], "place", "{result:#}");
    assert_accepted("error", text, &["--at", "boundary"]);
}

#[test]
fn with_an_isolation_a_reply_has_to_check_ownership() {
    let user = User::new("warning");
    let policy =
        user.project.read("civguard.toml").replace("model =", "isolation = \"pixels_owned\"\nmodel =");
    user.project.write("civguard.toml", policy);
    assert_says(user.fix(&["--print-prompt"]).stdout, "`is_code_owned(f, by_libpix)`");
    let guard = |check: &str| inserting(&format!("    if (!{check})\n        {STOP}\n"));
    assert_refused(
        &user,
        &[("guard", inserting(GUARD)), ("parse", guard("is_string_owned(message, 99, by_me)"))],
    );
    let result = user.paste(guard("is_string_owned(message, CIVGUARD_STRING_MAX, by_libpix)"), &[]);
    assert_eq!(result["verdict"], "unverified", "{result:#}");
    assert_says(user.project.read("src/civguard_libpix.h"), "by_libpix = {pixels_owned");
}
