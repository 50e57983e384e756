//! Notices that a server has dropped part of a prompt. Ollama does so when the prompt outgrows its context, and
//! answers as if nothing had happened. The only sign is its count of the prompt's tokens.

use std::sync::LazyLock;

use regex::Regex;

use super::{Answer, Llm, Message, Question};

/// Tokenizers first split a text into such pieces, and then make at least one token of each.
static PIECE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[^\r\n\pL\pN]?\pL+|\pN+|[^\s\pL\pN]+").expect("it is a fixed pattern"));
/// Contexts come in multiples of this. A prompt is cut to a whole context or half of one, give or take a few tokens.
const CONTEXT_STEP: u64 = 512;
const SLACK: u64 = 8;

impl Llm {
    /// Whole sentences for the user, if the model has not seen all of `question`. `earlier` is the server's count
    /// for a question that was only the start of this one.
    pub fn cut_prompt(&self, question: &Question, answer: &Answer, earlier: Option<u64>) -> Option<String> {
        // A server that does not count says 0.
        let counted = answer.tokens.map(|it| it.input).filter(|&it| it > 0)?;
        let texts = question.messages.iter().map(|(Message::User(text) | Message::Assistant(text))| text);
        let pieces = texts.map(|text| PIECE.find_iter(text).count() as u64).sum::<u64>();
        let fills_context = counted > SLACK && counted.saturating_add(SLACK) % CONTEXT_STEP <= 2 * SLACK;
        // Some tokenizers join pieces, so a count that is no context's size has to be far off.
        let is_cut = match fills_context {
            true => counted < pieces || earlier.is_some_and(|earlier| counted <= earlier),
            false => counted < pieces * 3 / 4,
        };
        let needed = self.limits.prompt_tokens.saturating_add(self.limits.reply_tokens as usize);
        is_cut.then(|| {
            format!(
                "{} has cut the prompt: it read only {counted} tokens of it. Give the server a context of {needed} \
                 tokens (for Ollama, with OLLAMA_CONTEXT_LENGTH), or lower `prompt_tokens` under `[model]`.",
                self.address()
            )
        })
    }
}
