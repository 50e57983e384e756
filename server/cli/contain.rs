//! `civguard contain`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;

use super::arguments::Project;
use super::session::{Session, has_colour};
use super::{print, progress, tell};
use crate::contain::{Containment, Request};
use crate::report::{self, printable};
use crate::workspace;

#[derive(Args)]
pub struct Contain {
    /// The function whose every call is to be contained
    #[arg(long, value_name = "FUNCTION")]
    around: String,
    /// A command in which the containment has to deny something; can be repeated
    #[arg(long, value_name = "COMMAND")]
    hostile: Vec<String>,
    /// Write code that denies nothing, and logs what it would
    #[arg(long)]
    report_only: bool,
    /// Change the files, all or none, in place of printing the diff
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    project: Project,
}

pub fn run(Contain { around, hostile, report_only, apply, project }: Contain) -> Result<ExitCode> {
    let (session, _) = Session::open_to_change(project, apply)?;
    let (monitor, display) = progress::monitor()?;
    let request = Request { around: &around, hostile: &hostile, only_reports: report_only };
    let Containment { changes, allowlist, header, checks } = session.snapshot.contain(&request, &monitor)?;
    drop(display);
    let is_valid = checks.iter().all(|check| check.has_passed);
    if apply && is_valid {
        workspace::apply(&session.snapshot.root, &changes).context("the patch was not applied")?;
    } else if io::stdout().is_terminal() {
        print(report::diff_for_terminal(&report::diff(&changes), has_colour(&io::stdout())))?;
    } else {
        print(report::diff(&changes))?;
    }
    let checked = checks
        .iter()
        .map(|it| format!("{}: {}: {}", if it.has_passed { "passed" } else { "failed" }, it.what, it.detail));
    let (calls, paths, targets) = (allowlist.syscalls.len(), allowlist.paths.len(), allowlist.targets.len());
    let summary = [
        format!("Review {header}. System calls: {calls}, paths: {paths}, network targets: {targets}."),
        "This is a mitigation: it limits system calls and not memory, so findings stay open.".into(),
    ];
    let refused = (apply && !is_valid).then(|| "Nothing was applied, since a check has failed.".into());
    checked.chain(summary).chain(refused).for_each(|line| tell(&(printable(&line) + "\n")));
    Ok(ExitCode::from(u8::from(!is_valid)))
}
