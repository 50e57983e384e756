//! `civguard layer`.

use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use super::arguments::Project;
use super::eprint;
use super::session::{Session, print_diff};
use crate::repair::layer::obstacle;
use crate::report::{self, printable};

#[derive(Args)]
pub struct Layer {
    /// The compartment [default: the only one that can have a layer]
    #[arg(long, value_name = "NAME")]
    compartment: Option<String>,
    /// Change the files, all or none, in place of printing the diff
    #[arg(long)]
    apply: bool,
    #[command(flatten)]
    project: Project,
}

pub fn run(Layer { compartment, apply, project }: Layer) -> Result<ExitCode> {
    let (session, _) = Session::open_to_change(project, apply)?;
    let (snapshot, policy) = (&session.snapshot, session.snapshot.policy().context("there is no policy")?);
    let fit = Vec::from_iter(policy.compartments.iter().filter(|it| obstacle(policy, it).is_none()));
    ensure!(
        compartment.is_some() || fit.len() < 2,
        "several compartments can have a layer; name one with `--compartment`"
    );
    let first = fit.into_iter().chain(&policy.compartments).next().map(|it| it.name.clone());
    let name = compartment.or(first).unwrap_or_default();
    let changes = snapshot.layer(&name).map_err(|reason| anyhow!(reason))?.files;
    if apply {
        crate::fix::apply(&snapshot.root, &changes).context("the patch was not applied")?;
    } else {
        print_diff(&report::diff(&changes))?;
    }
    let account = match changes.is_empty() {
        true => format!("The layer for `{name}` is up to date."),
        false => format!(
            "Nothing was built or run, so read the contracts in the header for `{name}`, and run your tests."
        ),
    };
    eprint(&(printable(&account) + "\n"));
    Ok(ExitCode::SUCCESS)
}
