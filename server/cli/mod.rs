//! The command line.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use crate::finding::Severity;
use crate::workspace::{Options, Workspace, find_root};

#[derive(Parser)]
#[command(version)]
enum Command {
    Lsp {
        #[arg(long)]
        stdio: bool,
    },
    Check {
        root: Option<PathBuf>,
        #[arg(long)]
        policy: Option<PathBuf>,
        #[arg(long)]
        findings: Vec<PathBuf>,
        #[arg(long, value_parser = ["fuzzer"])]
        only: Option<String>,
        #[arg(long, value_parser = ["json"])]
        format: Option<String>,
    },
}

pub fn run() -> ExitCode {
    let Command::Check { root, policy, findings, .. } = Command::parse() else { return crate::lsp::serve() };
    let absolute = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let here = absolute(".".into());
    let root = root.map(absolute).or_else(|| find_root(&here)).unwrap_or(here);
    let policy = policy.map_or_else(|| root.join(crate::policy::FILE_NAME), absolute);
    let findings = findings.into_iter().map(absolute).collect();
    let snapshot = Workspace::new(Options { root, policy, findings }).snapshot();
    for problem in &snapshot.problems {
        eprintln!("{}: {}", problem.file.display(), problem.message);
    }
    println!("{:#}", serde_json::json!({ "version": 1, "findings": snapshot.findings }));
    if snapshot.problems.iter().any(|problem| problem.severity == Severity::Error) {
        return ExitCode::from(2);
    }
    ExitCode::from(u8::from(snapshot.findings.iter().any(|finding| finding.status.is_left_open())))
}
