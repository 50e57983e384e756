//! `civguard check`.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::arguments::{Only, Project};
use super::baseline::Baseline;
use super::session::Session;
use super::{eprint, print};
use crate::finding::Evidence;
use crate::report;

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
    if let Some((path, (_, program))) = arguments.baseline.as_ref().zip(snapshot.project.as_ref()) {
        if arguments.update_baseline {
            Baseline::of(program, findings).write(path)?;
        }
        let baseline = Baseline::read(path)?;
        if baseline.lacks_uses() {
            eprint("warning: the baseline is of version 1, which hides a new use of a value that it lists\n");
            eprint("  = help: write it again with `--update-baseline`\n");
        }
        baseline.mark(program, findings);
    }
    let coverage = snapshot.coverage.as_ref();
    let findings = &*findings;
    print(match arguments.format {
        Format::Text => {
            session.show(&io::stdout(), |terminal| terminal.findings(findings, coverage, arguments.all))
        }
        Format::Json => report::json(findings, coverage),
        Format::Sarif => report::sarif(&snapshot.root, findings, &snapshot.problems, coverage),
    })?;
    Ok(session.exit_code(findings))
}
