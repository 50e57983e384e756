//! `civguard check`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::arguments::{Only, Project};
use super::print;
use super::session::Session;
use crate::finding::Evidence;
use crate::report;
use crate::workspace::Baseline;

#[derive(Args)]
pub struct Check {
    /// Look at one kind of evidence: crashes, or the source alone
    #[arg(long, value_name = "EVIDENCE")]
    only: Option<Only>,
    /// How to print the findings
    #[arg(long, default_value = "text")]
    format: Format,
    /// In text, also list what is suppressed, dismissed or in the baseline
    #[arg(long)]
    all: bool,
    /// Fail only for findings that this file does not list
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Write all that is left open to the baseline
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
    #[command(flatten)]
    project: Project,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

pub fn run(arguments: Check) -> Result<ExitCode> {
    let only = arguments.only.map(Only::evidence);
    // The process is about to end, which frees all that was parsed much faster than dropping it would.
    let (session, _) = &*Box::leak(Box::new(Session::open_for(arguments.project, only)?));
    let snapshot = &session.snapshot;
    if only == Some(Evidence::Fuzzer) {
        session.warn_if_no_crashes();
    }
    let findings = &mut snapshot.findings.clone()[..];
    if let Some(path) = &arguments.baseline {
        if arguments.update_baseline {
            Baseline::of(findings).write(path)?;
        }
        Baseline::read(path)?.mark(findings);
    }
    let findings = &*findings;
    print(match arguments.format {
        Format::Text => session.show(&io::stdout(), |terminal| terminal.findings(findings, arguments.all)),
        Format::Json => report::json(findings),
        Format::Sarif => report::sarif(&snapshot.root, findings, &snapshot.problems),
    })?;
    Ok(session.exit_code(findings))
}
