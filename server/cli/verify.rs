//! `civguard verify`.

use std::io;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};

use super::arguments::{FixFormat, Project};
use super::session::Session;
use super::{print, progress, read_input};
use crate::finding::{Finding, Status};
use crate::report::Results;

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["id", "all"])))]
pub struct Verify {
    /// A finding's ID, or enough of its start to be unique; can be repeated, or hold several with commas
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    id: Vec<String>,
    /// Verify every finding that has a crash behind it
    #[arg(long)]
    all: bool,
    /// A unified diff to judge; `-` is standard input [default: the project as it stands]
    #[arg(long, value_name = "FILE")]
    patch: Option<PathBuf>,
    /// How many runs to make at once [default: one for each core, or up to four if the workloads are quick]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<u8>>,
    /// How to print the results
    #[arg(long, default_value = "text")]
    format: FixFormat,
    #[command(flatten)]
    project: Project,
}

pub fn run(arguments: Verify) -> Result<ExitCode> {
    let (session, _) = Session::open(arguments.project)?;
    let snapshot = &session.snapshot;
    let is_wanted = |it: &Finding| {
        arguments.all
            && !it.origins.is_empty()
            && !matches!(it.status, Status::Suppressed | Status::Dismissed)
    };
    let chosen = session.choose(&arguments.id, is_wanted)?;
    let read = |path: &PathBuf| {
        let changes = read_input(path).and_then(|patch| snapshot.read_patch(&patch));
        changes.with_context(|| format!("cannot use the patch {}", path.display()))
    };
    let patch = arguments.patch.as_ref().map(read).transpose()?;

    let (monitor, display) = progress::monitor()?;
    let verified =
        snapshot.verify(&chosen, patch.as_deref(), arguments.jobs.map(|it| it.get().into()), &monitor)?;
    drop(display);
    if patch.is_none() {
        verified.keep(&snapshot.root)?;
    }
    let results = Results { outcomes: &verified.outcomes, diff: None, applied: false, is_settled: None };
    print(match arguments.format {
        FixFormat::Text => session.show(&io::stdout(), |terminal| terminal.results(&results)),
        FixFormat::Json => results.json(),
        FixFormat::Markdown => results.markdown(false),
    })?;
    Ok(session.exit_code_after(&verified.outcomes))
}
