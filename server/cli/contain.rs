//! `civguard contain`.

use std::cell::RefCell;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, Args};
use serde_json::Value;

use super::arguments::Project;
use super::session::{Session, print_diff};
use super::{eprint, progress};
use crate::contain::{Containment, Region, Request};
use crate::llm::Llm;
use crate::report::{self, printable};

#[derive(Args)]
#[command(group(ArgGroup::new("what").args(["around", "id", "hostile"]).required(true).multiple(true)))]
pub struct Contain {
    /// The function whose every call is to be contained [default: the call in which a hostile run deviates]
    #[arg(long, value_name = "FUNCTION")]
    around: Option<String>,
    /// Contain only the calls that this function makes of it
    #[arg(long = "in", value_name = "CALLER", requires = "around")]
    caller: Option<String>,
    /// The finding to contain; its replay is the hostile run
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    id: Option<String>,
    /// A command that attacks the program, and that the containment has to block; can be repeated
    #[arg(long, value_name = "COMMAND")]
    hostile: Vec<String>,
    /// Ask the model for a narrower region, and take it if it passes the same checks
    #[arg(long)]
    narrow: bool,
    /// Write code that denies nothing, and logs what it would
    #[arg(long)]
    report_only: bool,
    /// Write each system call of the honest and hostile runs to this file, as JSON Lines
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Change the files, all or none, in place of printing the diff
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    project: Project,
}

pub fn run(arguments: Contain) -> Result<ExitCode> {
    let Contain { around, caller, id, hostile, narrow, report_only, trace, apply, project } = arguments;
    let (session, _) = Session::open_to_change(project, apply)?;
    let model = narrow.then(Llm::chosen).transpose().map_err(|error| anyhow!(error))?;
    let create =
        |path: &PathBuf| File::create(path).with_context(|| format!("cannot write {}", path.display()));
    let trace = trace.as_ref().map(create).transpose()?.map(|file| RefCell::new(BufWriter::new(file)));
    let on_trace =
        |record: Value| Ok(trace.iter().try_for_each(|file| writeln!(file.borrow_mut(), "{record}"))?);
    let request = Request {
        region: around.map(|function| Region { function, caller }),
        finding: id.map(|id| session.find(&id)).transpose()?,
        hostile: &hostile,
        only_reports: report_only,
        model: model.as_ref(),
        on_trace: trace.is_some().then_some(&on_trace),
    };
    let (monitor, display) = progress::monitor()?;
    let Containment { changes, is_valid, account, .. } = session.snapshot.contain(&request, &monitor)?;
    drop(display);
    trace.iter().try_for_each(|file| file.borrow_mut().flush()).context("cannot write the trace")?;
    if apply && is_valid {
        crate::fix::apply(&session.snapshot.root, &changes).context("the patch was not applied")?;
    } else {
        print_diff(&report::diff(&changes))?;
    }
    let refused = (apply && !is_valid).then(|| "Nothing was applied, since a check has failed.".into());
    account.into_iter().chain(refused).for_each(|line| eprint(&(printable(&line) + "\n")));
    Ok(ExitCode::from(u8::from(!is_valid)))
}
