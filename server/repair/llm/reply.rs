//! Finds the JSON object in a model's answer, wherever fences, thoughts and courtesies have put it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::clip;
use crate::finding::Objection;
use crate::llm::{Answer, Ending, object_schema};

/// The check that fails when the model will not write a patch. Asking again is then of no use.
pub const DECLINED: &str = "declined";
const MOST_BYTES: usize = 1 << 20;
const MOST_EDITS: usize = 24;
/// How many objects are tried, from the last one back.
const MOST_OBJECTS: usize = 16;

static START: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\{\s*"(analysis|edits|title)""#).expect("the regex is valid"));

#[derive(Deserialize)]
pub struct Reply {
    analysis: Option<String>,
    pub edits: Vec<Replacement>,
    pub title: Option<String>,
}

#[derive(Deserialize)]
pub struct Replacement {
    pub file: String,
    pub find: String,
    /// Tells several occurrences of `find` apart.
    pub line: Option<u32>,
    pub replace: String,
}

/// The keys are named so that, sorted, they come in the order in which a model should write them.
pub fn schema(files: BTreeSet<&str>) -> Value {
    let text = json!({"type": "string"});
    let file = json!({"type": "string", "enum": files});
    let edit =
        object_schema(json!({"file": file, "find": text, "line": {"type": "integer"}, "replace": text}));
    object_schema(json!({"analysis": text, "edits": {"type": "array", "items": edit}, "title": text}))
}

pub fn read(answer: &Answer) -> Result<Reply, Objection> {
    let malformed = |reason: &str| Objection::new("format", reason);
    let declined = |words: &str| {
        Objection::new(
            DECLINED,
            format!("The model declined to write a patch. {}", clip(words, 500)).trim_end(),
        )
    };
    match answer.ending {
        Ending::Refused => return Err(declined(&answer.text)),
        Ending::Truncated => {
            return Err(malformed(
                "The reply was cut off at its limit of tokens (`reply_tokens`). It must be shorter.",
            ));
        }
        Ending::Complete if answer.text.trim().is_empty() => return Err(malformed("The reply is empty.")),
        Ending::Complete if answer.text.len() > MOST_BYTES => {
            return Err(malformed("The reply is over 1 MiB."));
        }
        Ending::Complete => {}
    }
    // A draft among a model's thoughts is not its answer.
    let text = answer.text.rsplit_once("</think>").map_or(&*answer.text, |(_, said)| said);
    let starts: Vec<_> = START.find_iter(text).map(|it| it.start()).collect();
    let mut parsed = starts.iter().rev().take(MOST_OBJECTS).map(|&start| parse(&text[start..]));
    let last = parsed.next().ok_or_else(|| malformed("The reply holds no JSON object with `edits`."))?;
    let reply = last.or_else(|error| parsed.find_map(Result::ok).ok_or(error));
    let reply = reply.map_err(|error| {
        malformed(&format!(
            "The reply is not the JSON that was asked for: {}.",
            clip(&error.to_string(), 200)
        ))
    })?;
    match reply.edits.len() {
        0 => Err(declined(reply.analysis.as_deref().unwrap_or_default())),
        1..=MOST_EDITS => Ok(reply),
        _ => Err(malformed(&format!("The reply has more than {MOST_EDITS} edits."))),
    }
}

/// The object at the start of `text`. Chat windows leave tabs and line ends unescaped in strings.
fn parse(text: &str) -> serde_json::Result<Reply> {
    let mut json = String::with_capacity(text.len());
    let (mut is_quoted, mut is_escaped) = (false, false);
    for letter in text.chars() {
        match letter {
            '\n' if is_quoted => json.push_str("\\n"),
            '\t' if is_quoted => json.push_str("\\t"),
            '\r' => {}
            _ => json.push(letter),
        }
        is_quoted ^= letter == '"' && !is_escaped;
        is_escaped = letter == '\\' && !is_escaped;
    }
    Reply::deserialize(&mut serde_json::Deserializer::from_str(&json))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_code_survives_any_wrapping(code in "[a-c{}\"\\\\`\n\t é]{0,40}", before in "[a-c{}\"`\n]{0,20}", after in "[a-c{}\"`\n]{0,20}") {
            let object = json!({"edits": [{"file": "a.c", "find": "x", "replace": code}]});
            let text = format!("{before}```json\n{object:#}\n```{after}");
            let reply = read(&Answer { text, ending: Ending::Complete, tokens: None }).unwrap();
            prop_assert_eq!(&reply.edits[0].replace, &code);
        }
    }
}
