//! `fix --with model`: ask the user's model, print what it would be sent, or judge an answer from elsewhere.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;

use super::arguments::Fix;
use super::session::Session;
use super::tell;
use crate::finding::{FileChange, Finding, Outcome};
use crate::model::{CancellationToken, Model, Settings, Watch};
use crate::repair::assisted::Author;
use crate::report::printable;
use crate::workspace::{Consultation, Workspace};

/// A little more than the longest reply that is taken, so that a longer one is refused as such.
const MOST_REPLY_BYTES: u64 = 2 << 20;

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
    Model(Box<Model>),
    Saved(String),
}

impl Source {
    pub fn new(chosen: &[&Finding], arguments: &Fix) -> Result<Self> {
        if let Some(path) = &arguments.reply {
            ensure!(chosen.len() == 1, "`--reply` is for one finding; give one `--id`");
            let reply =
                read_reply(path).with_context(|| format!("cannot read the reply in {}", path.display()));
            return reply.map(Self::Saved);
        }
        let mut model = Model::chosen().map_err(|error| {
            anyhow!("{error} To use a chat window instead, see `--print-prompt` and `--reply`.")
        })?;
        model.limits.attempts = arguments.attempts.unwrap_or(model.limits.attempts);
        Ok(Self::Model(Box::new(model)))
    }

    pub fn author(&self) -> Author<'_> {
        match self {
            Self::Model(model) => Author::Model(model),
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

fn read_reply(path: &Path) -> Result<String> {
    let file: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(file).take(MOST_REPLY_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
