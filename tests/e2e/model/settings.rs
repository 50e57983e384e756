//! Who chooses the endpoint, and who sees the key.

use super::endpoint::{Endpoint, Response};
use super::{GUARD, KEY, User, assert_says, inserting};

fn good() -> [Response; 1] {
    [Response::openai(&inserting(GUARD), "stop")]
}

fn choice(endpoint: &Endpoint) -> String {
    format!("name = \"filed\"\nbase_url = \"{}/api/v1/\"\napi_key = \"{KEY}\"", endpoint.url())
}

#[test]
fn with_no_model_set_it_says_how_to_set_one() {
    let ran = User::new("warning").fix(&[]);
    assert_eq!((ran.status, &*ran.stdout), (Some(2), ""));
    for words in ["CIVGUARD_MODEL", ".config/civguard/config.toml", "--print-prompt"] {
        assert_says(&ran.stderr, words);
    }
}

#[test]
fn the_environment_overrides_the_file_whose_key_stays_with_its_endpoint() {
    let (filed, other, mut user) = (Endpoint::new(), Endpoint::new(), User::new("warning"));
    user.configure(&choice(&filed));
    user.variables.insert("CIVGUARD_BASE_URL", String::new());
    let (_, requests) = filed.serve(&good(), || user.fix(&[]));
    assert_eq!(requests[0].path, "/api/v1/chat/completions");
    assert_eq!(requests[0].headers["authorization"], format!("Bearer {KEY}"));

    user.variables.insert("CIVGUARD_BASE_URL", other.url());
    let (_, requests) = other.serve(&good(), || user.fix(&[]));
    assert_eq!(requests[0].body["model"], "filed");
    assert_eq!(requests[0].headers.get("authorization"), None);
    filed.assert_unasked();
}

#[test]
fn a_project_cannot_choose_the_endpoint() {
    let (ours, theirs) = (Endpoint::new(), Endpoint::new());
    let mut user = User::new("warning");
    let table = format!("[model]\n{}\n", choice(&theirs));
    for file in
        ["config.toml", "civguard/config.toml", ".civguard/config.toml", ".config/civguard/config.toml"]
    {
        user.project.write(file, &table);
    }
    user.project.write(".env", format!("CIVGUARD_MODEL=m\nCIVGUARD_BASE_URL={}\n", theirs.url()));
    assert_says(user.fix(&[]).stderr, "No model is set");
    user.variables.insert("XDG_CONFIG_HOME", ".".into());
    assert_says(user.fix(&[]).stderr, "No model is set");

    user.configure(&choice(&ours));
    ours.serve(&good(), || user.fix(&[]));
    user.project.write("civguard.toml", user.project.read("civguard.toml") + &table);
    let ran = user.fix(&[]);
    assert_eq!(ran.status, Some(2));
    assert_says(ran.stderr, "`model`");
    theirs.assert_unasked();
}

#[test]
fn a_mistake_in_the_file_is_named_without_the_key() {
    let user = User::new("warning");
    for lines in [format!("api_key = {KEY}"), format!("apikey = \"{KEY}\""), "attempts = 0".into()] {
        user.configure(&lines);
        let ran = user.fix(&[]);
        assert_eq!(ran.status, Some(2));
        assert_says(ran.stderr, "config.toml:2: ");
    }
}

#[test]
fn a_key_that_the_model_repeats_reaches_no_report_or_file() {
    let endpoint = Endpoint::new();
    let user = User::asking("openai", &endpoint);
    let script = [Response::openai(&inserting(&format!("    /* {KEY} */\n{GUARD}")), "stop")];
    endpoint.serve(&script, || user.apply(&[]));
    assert_says(user.project.read(super::MAIN), "/* [key] */");
}
