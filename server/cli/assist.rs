//! `fix --with model`: ask the user's model, print what it would be sent, or judge an answer from elsewhere.

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::arguments::Fix;
use super::session::Session;
use super::{read_input, tell};
use crate::finding::{FileChange, Finding, Outcome};
use crate::fix::Consultation;
use crate::llm::{CancellationToken, Llm, Settings, Watch};
use crate::repair::llm::Author;
use crate::report::printable;
use crate::workspace::Workspace;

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
        let mut model = Llm::chosen().map_err(|error| {
            anyhow!("{error} To use a chat window instead, see `--print-prompt` and `--reply`.")
        })?;
        model.limits.attempts = arguments.attempts.unwrap_or(model.limits.attempts);
        Ok(Self::Llm(Box::new(model)))
    }

    pub fn author(&self) -> Author<'_> {
        match self {
            Self::Llm(model) => Author::Llm(model),
            Self::Saved(reply) => Author::Saved(reply),
        }
    }
}

pub fn fix(
    workspace: &mut Workspace,
    chosen: &[&Finding],
    arguments: &Fix,
) -> Result<(Vec<Outcome>, Vec<FileChange>)> {
    let source = Source::new(chosen, arguments)?;
    let author = source.author();
    let progress = |step: String| tell(&format!("{}\n", printable(&step)));
    let watch = Watch { progress: &progress, cancel: &CancellationToken::new() };
    Ok(workspace
        .fix_with_model(chosen, &Consultation { author, at: arguments.at, watch }, &mut |_, _, _| Ok(())))
}
