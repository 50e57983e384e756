//! Gateways, filters and local servers, which speak a provider's protocol in ways of their own.

use serde_json::{Value, json};

use super::endpoint::{Endpoint, Response};
use super::{GUARD, KEY, User, assert_says, inserting};

/// The result for one finding. Each script has to be asked for in full.
#[track_caller]
fn results(scripts: &[&[Response]]) -> Vec<Value> {
    let endpoint = Endpoint::new();
    let user = User::asking("openai", &endpoint);
    let run =
        |script| endpoint.serve(script, || user.fix(&["--format", "json"])).0.json()["results"][0].clone();
    scripts.iter().copied().map(run).collect()
}

fn chat(content: Value, prompt_tokens: u32) -> Response {
    let choice = json!({"message": {"role": "assistant", "content": content}, "finish_reason": "stop"});
    let usage = json!({"prompt_tokens": prompt_tokens, "completion_tokens": 9});
    Response::json(200, json!({"choices": [choice], "usage": usage}))
}

/// The ways in which gateways wrap what a provider has said.
fn wrapped(words: &str) -> Vec<Response> {
    let routed =
        |raw: Value| json!({"error": {"message": "Upstream failed", "code": 400, "metadata": {"raw": raw}}});
    let inner = json!({"error": {"message": words}});
    let bodies = [
        routed(inner.to_string().into()),
        routed(inner.clone()),
        routed(words.into()),
        json!([inner]),
        json!({"error": "Bad Request", "message": words}),
        json!({"detail": [{"msg": words, "input": "the whole prompt"}]}),
        json!({"errors": [{"message": words}], "success": false}),
    ];
    let late = Response::json(200, json!({"choices": [routed(words.into())]}));
    bodies.map(|body| Response::json(400, body)).into_iter().chain([late]).collect()
}

#[test]
fn the_providers_own_words_are_shown() {
    let mut responses = wrapped(&format!("No credit for {KEY}."));
    let page = format!("<html><head>{}<title>No credit for {KEY}</title>", "<meta>".repeat(200));
    responses.push(Response::Http { status: 402, header: String::new(), body: page });
    for result in results(&Vec::from_iter(responses.chunks(1))) {
        assert_says(&result["reason"], ": No credit for [key].");
        assert!(!result["reason"].to_string().contains(['{', '<']), "{result}");
    }
}

#[test]
fn a_schema_that_the_provider_behind_a_gateway_refuses_is_left_out() {
    let endpoint = Endpoint::new();
    let user = User::asking("openai", &endpoint);
    let by_name = Response::json(400, json!({"error": {"message": "Invalid", "param": "response_format"}}));
    for refusal in [wrapped("Structured outputs are not supported").remove(0), by_name] {
        let (ran, requests) =
            endpoint.serve(&[refusal, Response::openai(&inserting(GUARD), "stop")], || user.fix(&[]));
        assert!(requests[1].body.get("response_format").is_none() && ran.stdout.contains("+++"), "{ran:?}");
    }
}

#[test]
fn content_is_read_from_its_parts_without_the_thoughts() {
    let reply = inserting(GUARD);
    let (start, end) = reply.split_at(30);
    let thought = json!({"type": "thinking", "thinking": [{"type": "text", "text": "{\"edits\": []}"}]});
    let reasoning = json!({"type": "reasoning", "text": "{\"edits\": []}"});
    let parts = json!([thought, {"type": "text", "text": start}, {"type": "text", "text": end}, reasoning]);
    let refusal = json!([{"type": "refusal", "refusal": "Not this."}]);
    let results = results(&[&[chat(parts, 2000)], &[chat(refusal, 2000)]]);
    assert_eq!(results[0]["verdict"], "unverified");
    assert_says(&results[1]["reason"], "declined to write a patch. Not this.");
}

#[test]
fn a_request_that_is_filtered_or_too_long_fails_its_own_finding_only() {
    let error = |status, error| Response::json(status, json!({"error": error}));
    let script = [
        error(400, json!({"message": "Blocked", "code": "content_filter"})),
        error(
            403,
            json!({"message": "Blocked", "metadata": {"reasons": ["violence"], "flagged_input": "kill"}}),
        ),
        error(400, json!({"message": "Output blocked by content filtering policy"})),
        wrapped("Your prompt was flagged").remove(0),
        Response::json(200, json!({"choices": [{"finish_reason": "content_filter"}]})),
        error(400, json!({"message": "Shorten it", "code": "context_length_exceeded"})),
        error(403, json!({"message": "This key may not use the model"})),
    ];
    let endpoint = Endpoint::new();
    let mut user = User::asking("openai", &endpoint);
    user.project = crate::support::Project::copy_of("examples/thumbnail");
    let arguments = ["fix", "--all", "--no-verify", "--with", "model", "--format", "json"];
    let fixed = endpoint.serve(&script, || user.run(&arguments)).0.json();
    let results = fixed["results"].as_array().unwrap();
    let count = |words: &str| results.iter().filter(|it| it["reason"].to_string().contains(words)).count();
    let said = ["declined", "Blocked: violence", "Lower `prompt_tokens`", "may not use", "was not asked"];
    assert_eq!(said.map(count), [5, 1, 1, 1, results.len() - script.len()], "{fixed:#}");
}

#[test]
fn a_prompt_that_the_server_has_cut_is_noticed() {
    let (lost, good) =
        (|count| chat("Which code?".into(), count), |count| chat(inserting(GUARD).into(), count));
    let results = results(&[
        // To a context, to half of one, and to no round number.
        &[lost(1023)],
        &[lost(1026)],
        &[lost(700)],
        // The retry no longer fits, and loses its first message or its start.
        &[lost(1700), lost(90)],
        &[lost(2048), lost(2048)],
        &[good(514)],
        // Nothing is cut.
        &[lost(2048), lost(2150), good(2200)],
        &[lost(0), good(0)],
    ]);
    for result in &results[..5] {
        assert_says(&result["reason"], "has cut the prompt");
        assert_says(&result["reason"], "a context of 16192 tokens");
    }
    for (result, is_cut) in results[5..].iter().zip([true, false, false]) {
        assert_eq!(
            (&result["verdict"], &result["model"]["prompt_was_cut"]),
            (&json!("unverified"), &json!(is_cut))
        );
    }
}
