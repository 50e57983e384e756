//! The flags that several commands or files share. The doc comments here are the help text and `docs/commands.md`.

use std::num::NonZero;
use std::path::PathBuf;

use clap::builder::{NonEmptyStringValueParser, PossibleValuesParser, TypedValueParser};
use clap::{ArgGroup, Args, ValueEnum};

use crate::finding::{Evidence, Strategy, Technique};

#[derive(Args, Clone)]
pub struct Project {
    /// The project's root [default: the nearest folder with a civguard.toml]
    pub root: Option<PathBuf>,
    /// The policy, whose paths are relative to ROOT [default: ROOT/civguard.toml]
    #[arg(long, value_name = "FILE", display_order = 100)]
    pub policy: Option<PathBuf>,
    /// A ConfFuzz folder, a log or a folder of logs, besides those in the policy; can be repeated
    #[arg(long, value_name = "PATH", display_order = 101)]
    pub findings: Vec<PathBuf>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).args(["id", "all"])))]
pub struct Fix {
    /// A finding's ID, or enough of its start to be unique; can be repeated, or hold several with commas
    #[arg(long, value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub id: Vec<String>,
    /// Fix every open finding, and those that fuzzing the result brings to light
    #[arg(long)]
    pub all: bool,
    /// With --all, keep to one kind of evidence
    #[arg(long, value_name = "EVIDENCE", conflicts_with = "id")]
    pub only: Option<Only>,
    /// With --all, how long the result may be fuzzed again in all; 0 leaves that out
    #[arg(long, value_name = "SECONDS", default_value = "300", conflicts_with = "id")]
    pub time: u32,
    /// With --all, write a guard for each finding, and no boundary layer
    #[arg(long, conflicts_with = "id")]
    pub no_layer: bool,
    /// What writes the guards [default: the templates, and where the gates refuse those, the model if one is set]
    #[arg(long, value_name = "WRITER")]
    pub with: Option<Writer>,
    /// How many tries a template, and then the model, gets for each finding [default: 3]
    #[arg(long, value_name = "N", conflicts_with = "min", value_parser = clap::value_parser!(u32).range(1..))]
    pub attempts: Option<u32>,
    /// Print what the model would be sent, and send nothing
    #[arg(long, conflicts_with_all = ["all", "apply", "format", "reply", "attempts", "min"])]
    pub print_prompt: bool,
    /// Check an answer to that prompt in place of asking the model; `-` is standard input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["all", "attempts", "min"])]
    pub reply: Option<PathBuf>,
    /// Where the guard goes [default: the site, or else the boundary]
    #[arg(long, value_name = "PLACE", value_parser = strategies())]
    pub at: Option<Strategy>,
    /// Accept only a field's earlier value, a pointer that was handed out, or one that the source shows [default: where the gates bear it out]
    #[arg(long, value_name = "KIND", conflicts_with_all = ["at", "min"], value_parser = techniques())]
    pub guard: Option<Technique>,
    /// The least value that a scalar may have, as a C expression
    #[arg(long, requires = "max", conflicts_with = "all", allow_hyphen_values = true, value_parser = expression)]
    pub min: Option<String>,
    /// The greatest value that a scalar may have, as a C expression
    #[arg(long, requires = "min", conflicts_with = "all", allow_hyphen_values = true, value_parser = expression)]
    pub max: Option<String>,
    /// Change the files, all or none, in place of printing the diff
    #[arg(long)]
    pub apply: bool,
    /// Skip the gates that build or run
    #[arg(long)]
    pub no_verify: bool,
    /// How many runs to make at once [default: one for each core, or up to four if the workloads are quick]
    #[arg(long, value_name = "N")]
    pub jobs: Option<NonZero<u8>>,
    /// How to print the results
    #[arg(long, default_value = "text")]
    pub format: FixFormat,
    #[command(flatten)]
    pub project: Project,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Writer {
    Template,
    Model,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Only {
    Fuzzer,
    Static,
}

impl Only {
    pub fn evidence(self) -> Evidence {
        if self == Self::Static { Evidence::Static } else { Evidence::Fuzzer }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FixFormat {
    Text,
    Json,
    Markdown,
}

fn strategies() -> impl TypedValueParser<Value = Strategy> {
    PossibleValuesParser::new(["site", "boundary"])
        .map(|word| if word == "site" { Strategy::Site } else { Strategy::Boundary })
}

fn techniques() -> impl TypedValueParser<Value = Technique> {
    PossibleValuesParser::new(["snapshot", "ledger", "known"]).map(|word| match word.as_str() {
        "snapshot" => Technique::Snapshot,
        "ledger" => Technique::Ledger,
        _ => Technique::Known,
    })
}

fn expression(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    // A negative bound starts with one dash. With two, this is the next flag.
    if text.is_empty() || text.starts_with("--") { Err("expected a C expression") } else { Ok(text.into()) }
}
