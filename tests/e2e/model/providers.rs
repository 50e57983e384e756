//! Both protocols, and all that an endpoint can do in place of answering.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::endpoint::{Endpoint, Request, Response};
use super::{GUARD, KEY, MAIN, User, assert_says, inserting};

const PROVIDERS: [&str; 2] = ["openai", "anthropic"];

fn says(provider: &str, text: &str) -> Response {
    if provider == "openai" { Response::openai(text, "stop") } else { Response::anthropic(text, "end_turn") }
}

fn good(provider: &str) -> Response {
    says(provider, &inserting(GUARD))
}

#[track_caller]
fn converse(provider: &str, script: &[Response]) -> (Value, Vec<Request>) {
    let endpoint = Endpoint::new();
    let user = User::asking(provider, &endpoint);
    endpoint.serve(script, || user.apply(&[]))
}

fn checks(result: &Value) -> Value {
    result["model"]["attempts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["objection"]["check"].clone())
        .collect()
}

#[test]
fn each_provider_is_sent_the_printed_prompt_and_its_patch_builds() {
    for provider in PROVIDERS {
        let endpoint = Endpoint::new();
        let user = User::asking(provider, &endpoint);
        let prompt = user.fix(&["--print-prompt"]).stdout;
        endpoint.assert_unasked();
        let (result, requests) = endpoint.serve(&[good(provider)], || user.apply(&[]));
        let Request { path, headers, body, .. } = &requests[0];
        assert_eq!(requests[0].messages(), [("user", &*prompt)]);
        assert_eq!((&body["model"], &body["max_tokens"]), (&json!("m1"), &json!(8192)));
        assert_eq!(headers["content-type"], "application/json");
        if provider == "openai" {
            assert_eq!(
                (&**path, &headers["authorization"]),
                ("/v1/chat/completions", &format!("Bearer {KEY}"))
            );
            let schema = &body["response_format"]["json_schema"]["schema"];
            assert_eq!(schema["properties"]["edits"]["items"]["properties"]["file"]["enum"][1], MAIN);
            assert_eq!(schema["required"], json!(["analysis", "edits", "title"]));
        } else {
            assert_eq!((&**path, &*headers["x-api-key"]), ("/v1/messages", KEY));
            assert_eq!(headers["anthropic-version"], "2023-06-01");
        }
        assert_eq!(result["verdict"], "unverified");
        assert_eq!(result["model"]["tokens"], json!({"input": 2000, "output": 50}));
        assert_says(user.project.read(MAIN), GUARD);
        let built = user.project.exec("make", &["check", "CFLAGS=-Wall -Wextra -Werror"]);
        assert_eq!(built.status, Some(0), "{built:?}");
    }
}

#[test]
fn a_failed_attempt_goes_back_with_the_reason() {
    let null_only = inserting("    if (message == NULL)\n        civguard_fail(\"bad\");\n");
    for provider in PROVIDERS {
        let (result, requests) =
            converse(provider, &[says(provider, ""), says(provider, &null_only), good(provider)]);
        assert_eq!(checks(&result), json!(["format", "guard", null]));
        assert_eq!(result["model"]["tokens"], json!({"input": 6000, "output": 150}));
        assert!(requests[1].messages().iter().all(|(_, text)| !text.is_empty()));
        let [("user", _), ("assistant", echo), ("user", feedback)] = requests[2].messages()[..] else {
            panic!("{:#}", requests[2].body)
        };
        assert_eq!(echo, null_only);
        assert_says(feedback, "The reply is empty");
        assert_says(feedback, "is_string_mapped(message");
    }
}

#[test]
fn attempts_are_limited_and_their_tokens_reported() {
    let endpoint = Endpoint::new();
    let user = User::asking("openai", &endpoint);
    let prose = [says("openai", "Just check it."), says("openai", "As I said.")];
    let (ran, _) = endpoint.serve(&prose, || user.fix(&["--attempts", "2"]));
    assert_eq!((ran.status, &*ran.stdout), (Some(1), ""));
    assert_says(ran.stderr, "2 attempts, 4,100 tokens");
}

#[test]
fn a_truncated_reply_is_not_used_even_if_it_parses() {
    let text = inserting(GUARD);
    for (provider, cut) in [
        ("openai", Response::openai(&text, "length")),
        ("anthropic", Response::anthropic(&text, "max_tokens")),
        ("anthropic", Response::anthropic(&text, "model_context_window_exceeded")),
    ] {
        assert_eq!(checks(&converse(provider, &[cut, good(provider)]).0), json!(["format", null]));
    }
}

#[test]
fn a_refusal_is_not_asked_again() {
    let message = json!({"role": "assistant", "content": null, "refusal": "I will not."});
    for (provider, refusal) in [
        ("openai", Response::json(200, json!({"choices": [{"message": message, "finish_reason": "stop"}]}))),
        ("openai", Response::openai("", "content_filter")),
        ("anthropic", Response::anthropic("", "refusal")),
    ] {
        assert_says(&converse(provider, &[refusal]).0["reason"], "declined");
    }
}

#[test]
fn a_busy_endpoint_is_given_the_time_that_it_asks_for() {
    let past = httpdate::fmt_http_date(SystemTime::UNIX_EPOCH);
    for provider in PROVIDERS {
        let script = [
            Response::error(429, "Slow down").with("Retry-After", "2"),
            Response::error(529, "Overloaded").with("retry-after", &past),
            good(provider),
        ];
        let (result, requests) = converse(provider, &script);
        assert_eq!(checks(&result), json!([null]));
        assert!(requests[1].received - requests[0].received >= Duration::from_secs(2));
    }
    // OpenRouter's way to report its upstream's failure.
    let late = Response::json(200, json!({"error": {"code": 502, "message": "Provider failed"}}));
    assert_eq!(converse("openai", &[late, good("openai")]).0["verdict"], "unverified");
}

#[test]
fn a_failing_endpoint_is_explained() {
    let page = |body: String| Response::Http { status: 200, header: String::new(), body };
    let broke = json!({"error": {"code": "insufficient_quota", "message": "Pay up"}});
    for (script, words) in [
        (vec![Response::error(503, "Down").with("Retry-After", "0"); 4], "HTTP 503: Down."),
        (vec![Response::error(429, "Later").with("Retry-After", "86400")], "a wait of 86400 s"),
        (vec![Response::json(429, broke)], "Pay up"),
        (vec![Response::error(401, &format!("Bad key {KEY}"))], "Bad key [key]. Check the API key."),
        (vec![Response::error(404, "No such model")], "the model's name"),
        (vec![Response::error(400, "It exceeds the context size")], "`prompt_tokens`"),
        (vec![page("<html>Welcome</html>".into())], "did not answer as a model does"),
        (vec![page(" ".repeat(5 << 20))], "more than 4 MiB"),
        (vec![Response::HangUp], "that the server is up"),
    ] {
        for provider in PROVIDERS {
            assert_says(&converse(provider, &script).0["reason"], words);
        }
    }
}

#[test]
fn a_silent_endpoint_times_out() {
    let endpoint = Endpoint::new();
    let user = User::asking("openai", &endpoint);
    user.configure("timeout = 3");
    let (result, _) = endpoint.serve(&[Response::Silence], || user.apply(&[]));
    assert_says(&result["reason"], "did not answer within 3 s");
}

#[test]
fn a_redirect_is_not_followed() {
    let other = Endpoint::new();
    let (result, _) = converse("anthropic", &[Response::error(307, "").with("Location", &other.url())]);
    assert_says(&result["reason"], "Redirects are not followed");
    other.assert_unasked();
}

#[test]
fn parameters_that_an_endpoint_does_not_take_are_replaced() {
    let renamed =
        "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.";
    let script = [Response::error(400, renamed), Response::error(400, "No response_format"), good("openai")];
    let (result, requests) = converse("openai", &script);
    assert_eq!(result["verdict"], "unverified");
    let keys = Vec::from_iter(requests[2].body.as_object().unwrap().keys());
    assert_eq!(keys, ["max_completion_tokens", "messages", "model"]);
}

#[test]
fn after_an_endpoint_has_failed_the_other_findings_are_not_sent() {
    let endpoint = Endpoint::new();
    let user = User::asking("openai", &endpoint);
    let (ran, _) = endpoint.serve(&[Response::error(401, "No")], || {
        user.run(&["fix", "--all", "--no-verify", "--with", "model"])
    });
    assert_says(ran.stderr, "The model was not asked");
}

#[test]
fn logs_are_off_by_default_and_hold_neither_the_key_nor_source() {
    let endpoint = Endpoint::new();
    let mut user = User::asking("openai", &endpoint);
    let (quiet, _) = endpoint.serve(&[good("openai")], || user.fix(&[]));
    assert!(!quiet.stderr.contains("civguard::"), "{quiet:?}");

    user.variables.insert("CIVGUARD_LOG", "trace".into());
    let (logged, _) = endpoint.serve(&[good("openai")], || user.fix(&[]));
    assert_eq!((&logged.stdout, logged.status), (&quiet.stdout, quiet.status));
    let log = Vec::from_iter(logged.stderr.lines().filter(|it| !quiet.stderr.lines().any(|own| own == *it)));
    for stage in ["read the reports", "preprocessing", "status=200", "accepted a patch"] {
        assert_says(log.concat(), stage);
    }
    assert!(log.iter().all(|it| it.contains(" civguard::") && !it.contains("(message")), "{log:#?}");

    user.variables.insert("CIVGUARD_LOG", "civguard::evidence=info".into());
    let narrowed = user.run(&["check"]).stderr;
    assert!(narrowed.contains("read the reports") && !narrowed.contains("preprocessing"), "{narrowed}");
    user.variables.insert("CIVGUARD_LOG", "civguard=loud".into());
    assert_says(user.run(&["check"]).stderr, "CIVGUARD_LOG is ignored");
}
