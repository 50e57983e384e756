//! `fix --with model`: ask the user's model, print what it would be sent, or judge an answer from elsewhere.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::arguments::Fix;
use super::read_input;
use super::session::Session;
use crate::finding::Finding;
use crate::llm::{Llm, Settings};
use crate::repair::llm::Author;

pub fn prompt(session: &Session, chosen: &[&Finding], arguments: &Fix) -> Result<String> {
    let [finding] = chosen else { bail!("`--print-prompt` is for one finding; give one `--id`") };
    let budget = Settings::read().map_err(|error| anyhow!(error))?.limits().prompt_tokens;
    session
        .snapshot
        .prompt(finding, arguments.at, budget)
        .map_err(|reason| anyhow!("there is no prompt. {reason}"))
}

/// Where replies come from.
pub enum Source {
    Llm(Box<Llm>),
    Saved(String),
}

impl Source {
    pub fn new(chosen: &[&Finding], arguments: &Fix) -> Result<Self> {
        if let Some(path) = &arguments.reply {
            ensure!(chosen.len() == 1, "`--reply` is for one finding; give one `--id`");
            let reply =
                read_input(path).with_context(|| format!("cannot read the reply in {}", path.display()));
            return Ok(Self::Saved(String::from_utf8_lossy(&reply?).into_owned()));
        }
        let mut llm = Llm::chosen().map_err(|error| {
            anyhow!("{error} To use a chat window instead, see `--print-prompt` and `--reply`.")
        })?;
        llm.limits.attempts = arguments.attempts.unwrap_or(llm.limits.attempts);
        Ok(Self::Llm(Box::new(llm)))
    }

    pub fn author(&self) -> Author<'_> {
        match self {
            Self::Llm(llm) => Author::Llm(llm),
            Self::Saved(reply) => Author::Saved(reply),
        }
    }
}
