//! Inline suppressions.

use super::{example, finding, text};

const SITE: &str = "    kind = format_names[format];\n";

/// Puts `lines` in place of a site's line, with `SITE` and `ID` in them filled in. Gives the
/// finding's reason if it is suppressed, and the warnings.
fn outcome(lines: &str) -> (Option<String>, String) {
    let project = example();
    let id = finding(&project, "format")["id"].clone();
    let lines = lines.replace("ID", text(&id)).replace("SITE", SITE.trim_end());
    project.write("src/main.c", project.read("src/main.c").replace(SITE, &format!("{lines}\n")));

    let ran = project.civguard(&["check", "--format", "json"]);
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    let suppressed: Vec<_> = findings.iter().filter(|finding| finding["status"] == "suppressed").collect();
    assert!(suppressed.iter().all(|finding| finding["id"] == id), "{lines}");
    (suppressed.first().map(|finding| text(&finding["reason"]).into()), ran.stderr)
}

#[test]
fn a_comment_on_the_line_or_right_above_it_suppresses() {
    for lines in [
        "SITE // civguard: ignore ID: it is fine",
        "/* civguard: ignore ID: it is fine */ SITE",
        "// civguard: ignore ID: it is fine\r\nSITE\r",
        "/* civguard: ignore scalar: it is fine */\n// More words.\nSITE",
        "/*\n * Civguard: ignore Scalar: it\n\n * is fine\n */\nSITE",
    ] {
        assert_eq!(outcome(lines), (Some("it is fine".into()), String::new()), "{lines}");
    }
}

#[test]
fn a_suppression_that_has_no_effect_says_why() {
    for (lines, why) in [
        ("SITE // civguard: ignore ID", "has no reason"),
        ("SITE /* civguard: ignore ID: */", "has no reason"),
        ("SITE /* civguard: ignore: it is fine */", "names no finding"),
        ("SITE // civguard: ignore handle: it is fine", "matches no finding"),
        ("// civguard: ignore ID: it is fine\n\nSITE", "move it to line 30"),
        ("kind = 0; // civguard: ignore ID: it is fine\nSITE", "move it to line 29"),
        ("/* civguard: ignore ID: it is fine */ kind = 0;\nSITE", "move it to line 29"),
        ("SITE\n// civguard: ignore ID: it is fine", "move it to line 28"),
    ] {
        let (reason, warnings) = outcome(lines);
        assert_eq!(reason, None, "{lines}");
        assert!(warnings.contains(why) && warnings.contains("--> src/main.c:2"), "{lines}\n{warnings}");
    }
}

#[test]
fn a_string_is_no_comment() {
    assert_eq!(outcome("SITE puts(\"/* civguard: ignore ID: it is fine */\");"), (None, String::new()));
}
