//! `civguard fuzz`.

use std::io;
use std::num::NonZero;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::NonEmptyStringValueParser;
use clap::{Args, ValueEnum};

use super::arguments::Project;
use super::session::Session;
use super::{print, progress};
use crate::finding::Finding;
use crate::fuzz::{Coverage, DEFAULT_TIME, Options};
use crate::{evidence, report};

#[derive(Args)]
pub struct Fuzz {
    /// How long to fuzz, not counting the build [default: 60]
    #[arg(long, value_name = "SECONDS", conflicts_with = "runs")]
    time: Option<NonZero<u32>>,
    /// How many runs to make; with the same seed they give the same findings, at any --jobs
    #[arg(long, value_name = "N")]
    runs: Option<NonZero<u64>>,
    /// The seed of the random search, which follows the systematic one
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// How many runs to make at once [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<u8>>,
    /// Do only part I of N, counted from 1; merge the parts by copying .civguard/findings
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u64, u64)>,
    /// Attack only this finding's crossing; can be repeated, or hold several with commas
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    id: Vec<String>,
    /// Report only crashes, and no string of the attacker's that is opened, run or connected to
    #[arg(long)]
    no_decoys: bool,
    /// How to print the summary
    #[arg(long, default_value = "text")]
    format: Format,
    #[command(flatten)]
    project: Project,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

fn shard(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers = text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    let numbers = numbers.filter(|(index, count): &(u64, u64)| (1..=*count).contains(index));
    numbers.map(|(index, count)| (index - 1, count)).ok_or("expected I/N, with I from 1 to N, as in 2/4")
}

pub fn run(arguments: Fuzz) -> Result<ExitCode> {
    let Fuzz { time, runs, seed, jobs, shard, id, no_decoys, format, project } = arguments;
    let (mut session, mut workspace) = Session::open(project)?;
    session.narrow();
    let chosen: Vec<&Finding> = id.iter().map(|id| session.find(id)).collect::<Result<_>>()?;
    let time = time.map(|seconds| Duration::from_secs(seconds.get().into()));
    let options = Options {
        time: time.or(runs.is_none().then_some(DEFAULT_TIME)),
        runs: runs.map(NonZero::get),
        seed,
        jobs: jobs.map_or_else(rayon::current_num_threads, |jobs| jobs.get().into()),
        shard,
        plants_decoys: !no_decoys,
        ..Options::default()
    };
    let (monitor, display) = progress::monitor()?;
    let campaign = session.snapshot.fuzz(options, &chosen, &monitor)?;
    drop(display);

    workspace.changed_on_disk(&session.snapshot.root.join(evidence::STORE));
    session.snapshot = workspace.snapshot();
    let found = campaign.findings(&session.snapshot.findings);
    print(match format {
        Format::Text => session.show(&io::stdout(), |terminal| terminal.campaign(&campaign, &found)),
        Format::Json => report::campaign_json(&campaign, &found),
    })?;
    ensure!(
        monitor.is_cancelled() || campaign.coverage.iter().any(Coverage::was_attacked),
        "nothing could be attacked; the summary says why of each function that the workloads call"
    );
    Ok(session.exit_code(found))
}
