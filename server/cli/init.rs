//! `civguard init`: lists the boundaries that a project could draw, and writes a policy for the chosen ones.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::{eprint, print};
use crate::disk;
use crate::init::{Candidate, Kind, Survey};
use crate::policy::{FILE_NAME, Model};
use crate::report::printable;

/// How many candidates a question or a hint names.
const MOST_SHOWN: usize = 15;

#[derive(Args)]
pub struct Init {
    /// The project's root [default: the working directory]
    root: Option<PathBuf>,
    /// List the candidate boundaries, and write nothing
    #[arg(long, conflicts_with_all = ["boundary", "model", "policy"])]
    list: bool,
    /// A name from the list, or a server's module by the name of its file; can be repeated [default: ask, or without a terminal take the first]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    boundary: Vec<String>,
    /// Who attacks whom
    #[arg(long, default_value = "sandbox", value_parser = models())]
    model: Model,
    /// The file to write, which must not exist [default: ROOT/civguard.toml]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

fn models() -> impl TypedValueParser<Value = Model> {
    let all = [Model::Sandbox, Model::Safebox, Model::Mutual];
    PossibleValuesParser::new(["sandbox", "safebox", "mutual"])
        .try_map(move |word| all.into_iter().find(|model| model.to_string() == word).ok_or("no such model"))
}

pub fn run(arguments: Init) -> Result<ExitCode> {
    let root = arguments.root.unwrap_or_else(|| ".".into());
    ensure!(root.is_dir(), "{} is not a folder; ROOT is the project's root", root.display());
    let path = arguments.policy.unwrap_or_else(|| root.join(FILE_NAME));
    let shown = path.strip_prefix(".").unwrap_or(&path).display();
    ensure!(
        arguments.list || path.symlink_metadata().is_err(),
        "{shown} exists already; edit it, or name another file with `--policy`"
    );
    let survey = Survey::new(&root.canonicalize().context("cannot find the project's root")?);
    let all = &survey.candidates[..];
    ensure!(
        !all.is_empty(),
        "no platform, library, vendored folder or plugin was found in {}; write {FILE_NAME} yourself, with a \
         `[[compartment]]` that has a `name`, a `model` and an `interface`",
        root.display()
    );
    if arguments.list {
        return print(table(all, all.len())).map(|()| ExitCode::SUCCESS);
    }

    let names = match arguments.boundary {
        names if !names.is_empty() => names,
        _ if all.len() > 1 && io::stdin().is_terminal() => ask(&survey)?,
        _ => {
            if all.len() > 1 {
                eprint(&format!(
                    "{}Taking the first. `--boundary NAME` chooses another.\n",
                    table(all, MOST_SHOWN)
                ));
            }
            vec![all[0].name.clone()]
        }
    };
    let chosen = choose(&survey, &names)?;
    disk::create(&path, &survey.policy(&chosen, arguments.model))
        .with_context(|| format!("cannot write {shown}"))?;
    let names: Vec<_> = chosen.iter().map(|it| it.name.as_str()).collect();
    eprint(&printable(&format!("Wrote {shown} for {}. Next, run `civguard check`.", names.join(" and "))));
    eprint("\n");
    Ok(ExitCode::SUCCESS)
}

fn table(all: &[Candidate], most: usize) -> String {
    let width = all.iter().take(most).map(|it| it.name.chars().count()).max().unwrap_or_default();
    let row = |(index, it): (usize, &Candidate)| {
        format!("{:>3}  {:width$}  {}\n", index + 1, it.name, printable(&it.describe()))
    };
    let mut text: String = all.iter().take(most).enumerate().map(row).collect();
    if all.len() > most {
        text += &format!("     and {} more, which `--list` shows\n", all.len() - most);
    }
    text
}

fn ask(survey: &Survey) -> Result<Vec<String>> {
    eprint(&table(&survey.candidates, MOST_SHOWN));
    loop {
        eprint("Which should be a compartment? Give numbers or names [1]: ");
        let answer =
            io::stdin().lines().next().context("nothing was chosen")?.context("cannot read the answer")?;
        let answer = if answer.trim().is_empty() { "1" } else { &answer };
        let names: Vec<String> =
            answer.split([' ', ',']).filter(|it| !it.is_empty()).map(String::from).collect();
        match choose(survey, &names) {
            Ok(chosen) if !chosen.is_empty() => return Ok(names),
            Ok(_) => {}
            Err(error) => eprint(&format!("{}\n", printable(&error.to_string()))),
        }
    }
}

/// Finds a candidate by its number, or by its name with or without `lib`. A plugin is best taken as its platform's module.
fn choose<'a>(survey: &'a Survey, names: &[String]) -> Result<Vec<&'a Candidate>> {
    let (all, mut chosen) = (&survey.candidates, Vec::<&Candidate>::new());
    for name in names {
        let named = |name: &str| all.iter().find(|it| it.name.eq_ignore_ascii_case(name));
        let numbered = || all.get(name.parse::<usize>().ok()?.checked_sub(1)?);
        let listed = named(name).or_else(|| named(&format!("lib{name}"))).or_else(numbered);
        let module = match listed {
            Some(Candidate { kind: Kind::Plugin(_), name, .. }) => Some(name),
            Some(_) => None,
            None => Some(name),
        };
        let Some(candidate) = survey.modules.iter().find(|it| Some(&it.name) == module).or(listed) else {
            bail!("there is no boundary `{name}`; `civguard init --list` names them");
        };
        if chosen.iter().any(|it| it.name == candidate.name) {
            continue;
        }
        if let Some(other) = chosen.iter().find(|it| it.overlaps(candidate)) {
            bail!("{} and {} share source files; choose one of them", other.name, candidate.name);
        }
        chosen.push(candidate);
    }
    Ok(chosen)
}
