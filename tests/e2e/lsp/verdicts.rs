//! Verdicts in the editor: they follow further fixes, experiments and typing, and stay on a page.

use serde_json::{Value, json};

use super::thumbnail::{FORMAT, KIND, LENGTH, MAIN, Thumbnail, page, statuses};
use super::{POLICY, assert_says};
use crate::model::endpoint::Endpoint;

const FIX: &str = "Fix and verify";
const VERIFY: &str = "Verify my edit";
const FETCHED: &str = "    const char *kind;\n";

#[track_caller]
fn assert_verdict(answer: &Value, verdict: Option<&str>, is_applied: bool) {
    assert_eq!(
        (answer["results"][0]["verdict"].as_str(), &answer["applied"]),
        (verdict, &json!(is_applied)),
        "{answer:#}"
    );
}

#[test]
fn a_second_fix_and_an_experiment_lose_no_verdict() {
    let mut it = Thumbnail::open(json!({}));
    // A model that is half set stands in no template's way.
    it.configure("[model]\nname = \"m1\"\n");
    let answer = it.choose(FORMAT, FIX);
    assert_says(&answer["message"], "`kind` from `pix_format` is closed.");
    assert_eq!(it.statuses(), ["closed", "closed", "open"]);

    assert_eq!(it.choose(LENGTH, FIX)["applied"], true);
    let all = it.statuses();
    assert!(all[..2] == ["closed", "closed"] && ["closed", "narrowed"].contains(&&*all[2]), "{all:?}");
    it.save();
    assert_eq!(statuses(&it.project.findings()), all);

    let (good, bad) = ("format_names[0] - 1", "format_names[0] + 0");
    it.edit(good, bad);
    assert_verdict(&it.choose(FORMAT, VERIFY), Some("partial"), false);
    // This experiment passes, against what the fixes have stored, and the function's other verdicts are renewed.
    it.edit(bad, "format_names[0] - 1 - 0");
    assert_verdict(&it.choose(FORMAT, VERIFY), Some("closed"), false);
    assert_eq!(it.statuses(), all);
    it.edit(" - 1 - 0", " - 1");
    assert_eq!((it.statuses(), statuses(&it.project.findings())), (all.clone(), all));
}

#[test]
fn an_own_edit_is_verified_without_a_campaign_and_its_result_stays() {
    let mut it = Thumbnail::open(json!({"capabilities": {"window": {"showDocument": {"support": true}}}}));
    it.edit(FETCHED, &format!("{FETCHED}    if (format > 2u)\n        return -1;\n"));
    it.save();
    let answer = it.choose(FORMAT, VERIFY);
    assert_verdict(&answer, Some("partial"), false);
    let text = page(&answer["page"]);
    for words in [
        "Next step Make the check refuse the counter-example too. Then choose \"Verify my edit\".",
        "Counter-example Another value still crashes",
        "Remaining risk The finding is still open.",
        "1 reproduce, passed: It crashes when",
        "2 placement, passed: It changes only the victim's C code",
        "5 variants, failed",
        "7 regressions",
        answer["log"].as_str().unwrap(),
    ] {
        assert!(text.contains(words), "{text} should say: {words}");
    }
    assert!(page(&answer["log"]).contains("gate 5 of 7"));

    let again = it.command(FORMAT, "Show the last result");
    it.editor.client.request("workspace/executeCommand", again);
    let mut shown = Vec::from_iter(it.heard.drain(..).filter(|it| it["method"] == "window/showDocument"));
    while shown.len() < 2 {
        shown.push(it.editor.client.expect("window/showDocument"));
    }
    assert!(
        shown.iter().all(|it| it["params"] == json!({"uri": answer["page"], "takeFocus": false})),
        "{shown:?}"
    );
}

#[test]
fn a_patch_follows_typing_and_a_verdict_is_only_given_for_the_code_that_was_judged() {
    let mut it = Thumbnail::open(json!({}));
    let answer = it.choose_while(FORMAT, FIX, |it| it.edit("*kind;\n\n", "*kind; ;\n"));
    assert_verdict(&answer, None, false);
    assert_says(&answer["message"], "no patch: The patch was not applied. The lines of src/main.c");
    assert!(
        !page(&answer["page"]).contains("passed") && !it.project.root().join(".civguard/verdicts").exists()
    );
    it.edit("; ;\n", ";\n\n");

    let unfixed = it.editor.text(MAIN).to_owned();
    let answer = it.choose_while(FORMAT, FIX, |it| it.edit("(%s, %d x %d)", "[%s, %d x %d]"));
    assert_verdict(&answer, Some("unverified"), true);
    assert!(page(&answer["page"]).contains("Next step Choose \"Verify my edit\""));
    assert_eq!(it.statuses()[0], "guarded");
    it.editor.splice(MAIN, 0..it.editor.text(MAIN).len(), &unfixed);

    let answer =
        it.choose_while(FORMAT, FIX, |it| it.edit("#define COLUMNS", "/* typed */\n#define COLUMNS"));
    assert_verdict(&answer, Some("closed"), true);
    assert!(it.editor.text(MAIN).contains("/* typed */"));
    assert_eq!(it.statuses(), ["closed", "closed", "open"]);
}

#[test]
fn fix_and_verify_sends_nothing_to_a_model_or_a_reviewer() {
    let (mut it, endpoint) = (Thumbnail::open(json!({})), Endpoint::new());
    it.configure(&format!("[model]\nname = \"m1\"\nreviewer = \"m2\"\nbase_url = \"{}\"\n", endpoint.url()));
    assert_eq!(it.choose(FORMAT, FIX)["applied"], true);
    // No template's patch builds with this, so the command line would go on to the model.
    it.editor.open(POLICY);
    it.editor.splice(
        POLICY,
        it.editor.find(POLICY, "[run]"),
        "[fix]\non_failure = \"return undeclared;\"\n[run]",
    );
    let answer = it.choose(LENGTH, FIX);
    assert_eq!(answer["applied"], false, "{answer:#}");
    let text = page(&answer["page"]);
    assert!(text.contains("the quick fix that asks a model") && !text.contains("`--"), "{text}");
    endpoint.assert_unasked();
}

#[test]
fn the_fixes_of_the_finding_under_the_cursor_come_first() {
    let mut it = Thumbnail::open(json!({}));
    for (words, unit) in
        [(LENGTH, "`length`"), ("pix_title(decoder), l", "`pix_title(decoder)`"), (KIND, "`kind`")]
    {
        assert_says(&it.command(words, FIX)["title"], unit);
        let menu = it.editor.menu(MAIN, words);
        assert_says(&menu[0]["diagnostics"][0]["message"], unit);
    }
    let mut params = it.editor.at(MAIN, "memcpy");
    params["context"]["diagnostics"] = it.editor.menu(MAIN, LENGTH)[0]["diagnostics"].clone();
    assert_says(&it.editor.client.request("textDocument/codeAction", params)[0]["title"], "`length`");
}
