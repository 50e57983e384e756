//! What it took to get a patch from a model. Serialized, an `Effort` is part of the public JSON format.

use std::fmt;

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Effort {
    /// The model's name. `None` for a reply that the user brought.
    pub name: Option<String>,
    /// One attempt for each of the model's replies.
    pub attempts: Vec<Attempt>,
    /// `None` if nothing was sent, or the endpoint does not count them.
    pub tokens: Option<Tokens>,
    /// The server has dropped part of the last prompt.
    pub prompt_was_cut: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Attempt {
    /// `None` for the reply that passed.
    pub objection: Option<Objection>,
}

/// Why a reply was refused.
#[derive(Clone, Debug, Serialize)]
pub struct Objection {
    /// The check or the gate that failed.
    pub check: &'static str,
    /// Whole sentences, for the model and the user alike.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
}

impl Objection {
    pub fn new(check: &'static str, reason: impl Into<String>) -> Self {
        Self { check, reason: reason.into() }
    }
}

impl Effort {
    pub fn spend(&mut self, tokens: Option<Tokens>) {
        if let Some(tokens) = tokens {
            let sum = self.tokens.get_or_insert_default();
            sum.input = sum.input.saturating_add(tokens.input);
            sum.output = sum.output.saturating_add(tokens.output);
        }
    }
}

/// "2 attempts, 1,830 tokens"
impl fmt::Display for Effort {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attempts = self.attempts.len();
        write!(out, "{attempts} attempt{}", if attempts == 1 { "" } else { "s" })?;
        let Some(Tokens { input, output }) = self.tokens else { return Ok(()) };
        write!(out, ", {} tokens", indicatif::HumanCount(input.saturating_add(output)))?;
        out.write_str(if self.prompt_was_cut { "; the server has cut the prompt" } else { "" })
    }
}
