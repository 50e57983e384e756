//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::{Answer, Ending, Llm, Question, text_of};
use crate::finding::Tokens;

pub const VERSION: &str = "2023-06-01";

/// The path of the endpoint, from that of the base URL.
pub fn path(base: &str) -> String {
    format!("{}/v1/messages", base.trim_end_matches("/messages").trim_end_matches("/v1"))
}

pub fn request(llm: &Llm, question: &Question) -> Value {
    json!({"model": llm.name, "messages": question.messages, "max_tokens": llm.limits.reply_tokens})
}

pub fn answer(response: &Value) -> Option<Answer> {
    let text = text_of(response.get("content")?);
    let ending = match response["stop_reason"].as_str() {
        Some("refusal") => Ending::Refused,
        Some("max_tokens" | "model_context_window_exceeded") => Ending::Truncated,
        _ => Ending::Complete,
    };
    let usage = &response["usage"];
    let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
    let input = inputs.iter().filter_map(|&name| usage[name].as_u64()).reduce(u64::saturating_add);
    let tokens = input.zip(usage["output_tokens"].as_u64()).map(|(input, output)| Tokens { input, output });
    Some(Answer { text, ending, tokens })
}
