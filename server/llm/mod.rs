//! Talks to the language model that the user has chosen. It knows nothing of C or of patches.
//!
//! `settings` and `key` say where. `transport` sends and retries, in the words of `openai` or `anthropic`.
//! `complaint` reads an error, and `cut` notices a prompt that the server has shortened.

mod anthropic;
mod complaint;
mod cut;
mod key;
mod openai;
mod settings;
mod transport;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use tokio_util::sync::CancellationToken;

pub use self::key::hide_key;
pub use self::settings::{Llm, Settings};
use crate::finding::Tokens;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "role", content = "content", rename_all = "lowercase")]
pub enum Message {
    User(String),
    Assistant(String),
}

pub struct Question<'a> {
    pub messages: &'a [Message],
    /// The JSON Schema of the answer, for endpoints that can enforce one.
    pub schema: &'a Value,
}

/// How the user follows a request, and ends it.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    pub progress: &'a dyn Fn(String),
    pub cancel: &'a CancellationToken,
}

/// Why there is no answer, in whole sentences that never hold the key.
pub enum Failure {
    /// This question is at fault, and another may fare better.
    Question(String),
    /// The endpoint has failed, or the user has cancelled.
    Endpoint(String),
}

impl Failure {
    pub fn reason(self) -> String {
        let (Self::Question(reason) | Self::Endpoint(reason)) = self;
        reason
    }
}

#[derive(Debug)]
pub struct Answer {
    pub text: String,
    pub ending: Ending,
    pub tokens: Option<Tokens>,
}

impl Answer {
    /// The one JSON object that a short answer is, whatever stands around it.
    pub fn object<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(self.text.get(self.text.find('{')?..=self.text.rfind('}')?)?).ok()
    }
}

/// The text of a message's content, which is a string or a list of parts. Thoughts are left out.
fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(parts) => parts.iter().map(text_of).collect(),
        Value::Object(_)
            if matches!(content["type"].as_str(), None | Some("text" | "output_text"))
                && content["thought"] != true =>
        {
            text_of(&content["text"])
        }
        _ => String::new(),
    }
}

/// The schema of an object that has just these properties.
pub fn object_schema(properties: Value) -> Value {
    let required: Vec<_> = properties.as_object().into_iter().flat_map(|it| it.keys()).collect();
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Complete,
    Truncated,
    /// The text, if any, is the reason.
    Refused,
}
