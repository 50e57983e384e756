//! Talks to the language model that the user has chosen. It knows nothing of C or of patches.
//!
//! `settings` and `key` say where. `transport` sends and retries, in the words of `openai` or `anthropic`.

mod anthropic;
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
