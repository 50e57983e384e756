//! OpenAI's Chat Completions, which Ollama, llama.cpp, vLLM and OpenRouter also serve.

use serde_json::{Value, json};

use super::complaint::Complaint;
use super::{Answer, Ending, Llm, Question, text_of};
use crate::finding::Tokens;

/// The path of the endpoint, from that of the base URL.
pub fn path(base: &str) -> String {
    match base.strip_suffix("/chat/completions") {
        Some(_) => base.into(),
        None if base.is_empty() => "/v1/chat/completions".into(),
        None => format!("{base}/chat/completions"),
    }
}

/// There is no `temperature`, which reasoning models refuse.
pub fn request(llm: &Llm, question: &Question) -> Value {
    json!({
        "model": llm.name,
        "messages": question.messages,
        "max_tokens": llm.limits.reply_tokens,
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "reply", "strict": true, "schema": question.schema},
        },
    })
}

/// Changes a request that an endpoint has complained of. Returns whether there was anything to change.
pub fn adapt(request: &mut Value, complaint: &Complaint) -> bool {
    let Some(fields) = request.as_object_mut() else { return false };
    // OpenAI's newer models take only this name, which Ollama ignores. A limit that is too high is no such case.
    if complaint.text().contains("max_completion_tokens")
        && complaint.mentions(&["support"])
        && let Some(limit) = fields.remove("max_tokens")
    {
        fields.insert("max_completion_tokens".into(), limit);
        return true;
    }
    complaint.mentions(&["response_format", "json_schema", "structured output", "JSON mode"])
        && fields.remove("response_format").is_some()
}

/// OpenRouter reports a failure with status 200 once the model has started.
pub fn error(response: &Value) -> Option<&Value> {
    [&response["error"], &response["choices"][0]["error"]].into_iter().find(|error| !error.is_null())
}

pub fn answer(response: &Value) -> Option<Answer> {
    // Where a filter has struck, there may be no message, or even no choice.
    let choice = response["choices"].as_array()?.first().unwrap_or(&Value::Null);
    let message = &choice["message"];
    let parts = message["content"].as_array().into_iter().flatten();
    let refusal = parts.chain([message]).find_map(|it| it["refusal"].as_str().filter(|it| !it.is_empty()));
    let ending = match choice["finish_reason"].as_str().unwrap_or_default() {
        reason if refusal.is_some() || reason.starts_with("content_filter") => Ending::Refused,
        "refusal" | "guardrail_intervened" => Ending::Refused,
        "length" | "model_length" => Ending::Truncated,
        _ => Ending::Complete,
    };
    let usage = &response["usage"];
    let tokens = usage["prompt_tokens"].as_u64().zip(usage["completion_tokens"].as_u64());
    Some(Answer {
        text: refusal.map_or_else(|| text_of(&message["content"]), String::from),
        ending,
        tokens: tokens.map(|(input, output)| Tokens { input, output }),
    })
}
