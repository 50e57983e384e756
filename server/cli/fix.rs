//! `civguard fix`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::arguments::{Fix, FixFormat, Writer};
use super::session::{Session, print_diff};
use super::{assist, eprint, print, progress};
use crate::disk::write_inside;
use crate::finding::{Finding, Status};
use crate::fix::{FixOptions, FixRequest, Fixed, Verification};
use crate::llm::Settings;
use crate::policy;
use crate::report::{self, Results};
use crate::runner::Cancelled;

/// Relative to the root.
const REPORTS: &str = ".civguard/reports";

pub fn run(arguments: Fix) -> Result<ExitCode> {
    let range = arguments.min.clone().zip(arguments.max.clone());
    let request = FixRequest { at: arguments.at, technique: arguments.guard, range };
    let needs_model = arguments.print_prompt || arguments.reply.is_some();
    ensure!(
        !needs_model || arguments.with != Some(Writer::Template),
        "`--print-prompt` and `--reply` are for `--with model`"
    );
    let is_model = needs_model || arguments.with == Some(Writer::Model);
    ensure!(
        !is_model || request.range.is_none(),
        "give a model its bounds with a `[[fix.bound]]` in the policy"
    );
    ensure!(!is_model || request.technique.is_none(), "`--guard` is for `--with template`");
    if let Some((min, max)) = &request.range {
        ensure!(!policy::is_empty_range(min, max), "`--min {min}` is greater than `--max {max}`");
    }
    let (session, _) = Session::open_to_change(arguments.project.clone(), arguments.apply)?;
    let is_verified = !arguments.no_verify && session.snapshot.can_run();
    let is_wanted =
        |it: &Finding| arguments.all && arguments.only.is_none_or(|only| only.evidence() == it.evidence);
    // An attack may get past a check that the source shows.
    let chosen = session.choose(&arguments.id, |it| {
        is_wanted(it)
            && it.status != Status::Unproved
            && (it.status.needs_guard() || it.can_be_tightened() || (is_verified && it.is_left_open()))
    })?;
    if arguments.print_prompt {
        let prompt = assist::prompt(&session, &chosen, &arguments)?;
        print(if io::stdout().is_terminal() { report::lines_for_terminal(&prompt) } else { prompt })?;
        return Ok(ExitCode::SUCCESS);
    }
    let is_verified = is_verified && !chosen.is_empty();
    let fixed = match fix(&session, &chosen, &arguments, request, (is_model, is_verified)) {
        Err(error) if error.is::<Cancelled>() => {
            let resume =
                if arguments.all && is_verified { " The same command goes on from here." } else { "" };
            eprint(&format!("Interrupted. No file was changed.{resume}\n"));
            return Ok(ExitCode::FAILURE);
        }
        result => result?,
    };
    show(&session, &arguments, &fixed, is_verified && arguments.all)?;
    Ok(match is_verified {
        true => session.exit_code_after(&fixed.verified.outcomes),
        // An unverified fix leaves its finding open.
        false => session.exit_code(session.snapshot.findings.iter().filter(|it| is_wanted(it)).chain(chosen)),
    })
}

/// Runs the loop, and applies its patch if that is asked for.
fn fix(
    session: &Session,
    chosen: &[&Finding],
    arguments: &Fix,
    request: FixRequest,
    (is_model, is_verified): (bool, bool),
) -> Result<Fixed> {
    let settings = is_verified.then(Settings::read).transpose().map_err(|error| anyhow!(error))?;
    let is_free = arguments.with.is_none();
    // Without the gates, only a model has more than one attempt.
    let is_model = is_model || (is_free && !is_verified && arguments.attempts.is_some());
    let is_fallback =
        is_free && request.range.is_none() && settings.as_ref().is_some_and(Settings::names_model);
    let source = (is_model || is_fallback).then(|| assist::Source::new(chosen, arguments)).transpose()?;
    let reviewer = settings.as_ref().map_or(Ok(None), Settings::reviewer).map_err(|error| anyhow!(error))?;
    let options = FixOptions {
        request,
        uses_templates: !is_model,
        uses_layers: arguments.all
            && !(is_model || arguments.no_layer)
            && arguments.at.is_none()
            && arguments.guard.is_none(),
        author: source.as_ref().map(assist::Source::author),
        verification: settings.map(|settings| Verification {
            reviewer: reviewer.as_ref(),
            attempts: arguments.attempts.unwrap_or(settings.limits().attempts),
            jobs: arguments.jobs.map(|it| it.get().into()),
            refuzzing: arguments.all.then(|| Duration::from_secs(arguments.time.into())),
        }),
    };
    let (snapshot, (monitor, _display)) = (&session.snapshot, progress::monitor()?);
    let fixed = snapshot.fix(chosen, &options, &monitor)?;
    if arguments.apply && is_verified {
        snapshot.apply_verified(&fixed, &monitor)?;
    } else if arguments.apply {
        crate::fix::apply(&snapshot.root, &fixed.changes).context("the patch was not applied")?;
    }
    Ok(fixed)
}

/// Leaves a summary and its details in the project, and a hand-over report for each finding that is left open.
fn write_reports(root: &Path, results: &Results) -> Result<()> {
    write_inside(root, &format!("{REPORTS}/summary.md"), &results.pull_request())?;
    write_inside(root, &format!("{REPORTS}/{}", report::DETAILS), &results.markdown(false))?;
    for outcome in results.outcomes {
        let file = format!("{REPORTS}/{}.md", outcome.id);
        if !outcome.is_kept() {
            write_inside(root, &file, &report::handover(outcome, "#"))?;
        } else if root.join(&file).is_file()
            && results.outcomes.iter().all(|it| it.id != outcome.id || it.is_kept())
        {
            std::fs::remove_file(root.join(&file))?;
        }
    }
    eprint(&format!("{REPORTS} has a summary, and a hand-over report for each finding that is left open.\n"));
    Ok(())
}

fn show(session: &Session, arguments: &Fix, fixed: &Fixed, has_reports: bool) -> Result<()> {
    let Fixed { verified, changes, is_settled, .. } = fixed;
    let (diff, applied) = (report::diff(changes), arguments.apply && !changes.is_empty());
    let results =
        Results { outcomes: &verified.outcomes, diff: Some(&diff), applied, is_settled: *is_settled };
    match arguments.format {
        FixFormat::Json => print(results.json())?,
        FixFormat::Markdown => print(results.markdown(true))?,
        FixFormat::Text => {
            if !applied {
                print_diff(&diff)?;
            }
            eprint(&session.show(&io::stderr(), |terminal| terminal.results(&results)));
        }
    }
    if has_reports { write_reports(&session.snapshot.root, &results) } else { Ok(()) }
}
