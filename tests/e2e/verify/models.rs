//! A model in the loop. The endpoint is a script, and says nothing of how well a model writes or reviews.

use super::{APP, Fuzzed, verdict};
use crate::model::endpoint::{Endpoint, Response};
use crate::model::reply;
use crate::support::Ran;

#[test]
fn the_model_learns_of_each_failure_and_a_reviewer_can_only_refuse() {
    let (fuzzed, endpoint) = (Fuzzed::with("interface", &["--runs", "400"]), Endpoint::new());
    let patch = |max: &str| {
        let code = format!(
            "    int slot = pix_slot();\n\n    if (!is_in_domain(slot, 0, {max}))\n        civguard_fail(\"bad\");\n    return slots[slot];"
        );
        reply(&[(APP, "    return slots[pix_slot()];", &code)])
    };
    let review = |approve: bool| format!("{{\"reason\": \"It is too strict.\", \"approve\": {approve}}}");
    let replies = [patch("2"), patch("0"), review(false), patch("1"), review(true)];
    let mut command = fuzzed.command(&["fix", "--id", fuzzed.id("pix_slot"), "--format", "json"]);
    command.envs([
        ("CIVGUARD_BASE_URL", &*endpoint.url()),
        ("CIVGUARD_MODEL", "writer"),
        ("CIVGUARD_REVIEWER", "reader"),
    ]);
    let (ran, requests) = endpoint
        .serve(&replies.map(|it| Response::openai(&it, "stop")), || Ran::from(command.output().unwrap()));

    let fixed = ran.json();
    assert_eq!((verdict(&fixed["results"][0]).as_str(), ran.status), ("closed", Some(0)), "{fixed:#}");
    assert!(fixed["diff"].as_str().unwrap().contains("is_in_domain(slot, 0, 1)"));
    let asked: Vec<_> = requests.iter().map(|it| it.body["model"].as_str().unwrap()).collect();
    assert_eq!(asked, ["writer", "writer", "reader", "writer", "reader"]);
    let last = |index: usize| requests[index].messages().last().unwrap().1;
    assert!(last(1).contains("`variants`") && last(1).contains("`result` is 2 at call 1"), "{}", last(1));
    assert!(last(3).contains("It is too strict."), "{}", last(3));
}
