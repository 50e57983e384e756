//! What an endpoint's error says. A gateway has its own words on top, and the provider's somewhere inside.

use serde_json::Value;

/// The keys that hold an error's words, or a further error.
const WORDS: [&str; 12] = [
    "error",
    "message",
    "msg",
    "errors",
    "detail",
    "details",
    "innererror",
    "inner_error",
    "metadata",
    "raw",
    "reasons",
    "reason",
];
const CODES: [&str; 5] = ["code", "type", "error_type", "provider_code", "param"];
/// How Azure, OpenAI, Anthropic, OpenRouter, Gemini and others say that a filter has stopped this one request.
const FILTERED: [&str; 13] = [
    "content filter",
    "content policy",
    "content management policy",
    "responsible AI policy",
    "usage policy",
    "cyber policy",
    "was flagged",
    "requires moderation",
    "guardrail",
    "usage policies",
    "prohibited content",
    "inappropriate content",
    "content exists risk",
];
const TOO_LONG: [&str; 7] = [
    "context length",
    "context size",
    "context window",
    "too long",
    "too large",
    "too many tokens",
    "maximum number of tokens",
];
/// JSON in a string in JSON, and so on.
const MOST_DEPTH: usize = 16;

#[derive(Default)]
pub struct Complaint {
    /// The outermost come first.
    words: Vec<String>,
    codes: Vec<String>,
    has_flagged_input: bool,
}

impl Complaint {
    /// `error` is null if `body` is no JSON.
    pub fn new(error: &Value, body: &[u8]) -> Self {
        let mut complaint = Self::default();
        complaint.gather(error, 0);
        if complaint.words.is_empty() {
            let body = String::from_utf8_lossy(body);
            // A proxy answers with a page.
            let title = body.split_once("<title>").and_then(|(_, rest)| rest.split_once("</title>"));
            complaint.add(title.map_or(&*body, |(title, _)| title));
        }
        complaint
    }

    fn gather(&mut self, value: &Value, depth: usize) {
        match value {
            _ if depth == MOST_DEPTH => {}
            Value::String(text) => {
                let known = self.words.len();
                if let Ok(inner @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(text) {
                    self.gather(&inner, depth + 1);
                }
                if self.words.len() == known {
                    self.add(text);
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.gather(item, depth + 1)),
            Value::Object(_) => {
                // A server that validates with pydantic names the field at fault under `loc`.
                let places = value["loc"].as_array().into_iter().flatten();
                let codes = CODES.iter().map(|&key| &value[key]).chain(places);
                self.codes.extend(codes.filter_map(|it| Some(it.as_str()?.to_owned())));
                self.has_flagged_input |= !value["flagged_input"].is_null();
                WORDS.iter().for_each(|&key| self.gather(&value[key], depth + 1));
            }
            _ => {}
        }
    }

    fn add(&mut self, text: &str) {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = text.trim_end_matches('.');
        if !text.is_empty() && !self.words.last().is_some_and(|last| last.contains(text)) {
            self.words.push(text.into());
        }
    }

    /// On one line, and without a full stop.
    pub fn text(&self) -> String {
        self.words.join(": ")
    }

    /// Whether its words or its codes hold one of `phrases`, in any case and with any punctuation.
    pub fn mentions(&self, phrases: &[&str]) -> bool {
        let normal = |text: &str| text.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
        let mut said = self.words.iter().chain(&self.codes).map(|it| normal(it));
        said.any(|said| phrases.iter().any(|phrase| said.contains(&normal(phrase))))
    }

    pub fn is_filter(&self) -> bool {
        self.has_flagged_input || self.codes.iter().any(|it| it == "refusal") || self.mentions(&FILTERED)
    }

    pub fn is_about_length(&self) -> bool {
        self.mentions(&TOO_LONG)
    }
}
