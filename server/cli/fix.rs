//! `civguard fix`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::arguments::{Fix, FixFormat, Writer};
use super::session::{Session, has_colour};
use super::{assist, print, progress, tell};
use crate::disk::write_inside;
use crate::finding::{FileChange, Finding, Outcome, Status};
use crate::fix::{FixRequest, Hardening};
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
    let (session, mut workspace) = Session::open_to_change(arguments.project.clone(), arguments.apply)?;
    let is_verified = !arguments.no_verify && session.snapshot.can_run();
    let is_wanted =
        |it: &Finding| arguments.all && arguments.only.is_none_or(|only| only.evidence() == it.evidence);
    // An attack may get past a check that the source shows.
    let chosen = session.choose(&arguments.id, |it| {
        is_wanted(it) && (it.status.needs_guard() || (is_verified && it.status == Status::Guarded))
    })?;
    if arguments.print_prompt {
        let prompt = assist::prompt(&session, &chosen, &arguments)?;
        print(if io::stdout().is_terminal() { report::lines_for_terminal(&prompt) } else { prompt })?;
        return Ok(ExitCode::SUCCESS);
    } else if is_verified && !chosen.is_empty() {
        return match harden(&session, &chosen, &arguments, request, is_model) {
            Err(error) if error.is::<Cancelled>() => {
                let resume = if arguments.all { " The same command goes on from here." } else { "" };
                tell(&format!("Interrupted. No file was changed.{resume}\n"));
                Ok(ExitCode::FAILURE)
            }
            result => result,
        };
    }
    // Without the gates, only a model has more than one attempt.
    let is_model = is_model || (arguments.attempts.is_some() && arguments.with.is_none());
    let (outcomes, changes) = if is_model {
        assist::fix(&mut workspace, &chosen, &arguments)?
    } else {
        workspace.fix(&chosen, &request)
    };
    if arguments.apply {
        crate::fix::apply(&session.snapshot.root, &changes).context("the patch was not applied")?;
    }
    show(&session, &arguments, &outcomes, &changes, None)?;
    // An unverified fix leaves its finding open.
    Ok(session.exit_code(session.snapshot.findings.iter().filter(|it| is_wanted(it)).chain(chosen)))
}

fn harden(
    session: &Session,
    chosen: &[&Finding],
    arguments: &Fix,
    request: FixRequest,
    is_model: bool,
) -> Result<ExitCode> {
    let settings = Settings::read().map_err(|error| anyhow!(error))?;
    let is_asked =
        is_model || (arguments.with.is_none() && request.range.is_none() && settings.names_model());
    let source = is_asked.then(|| assist::Source::new(chosen, arguments)).transpose()?;
    let reviewer = settings.reviewer().map_err(|error| anyhow!(error))?;
    let options = Hardening {
        request,
        uses_templates: !is_model,
        author: source.as_ref().map(assist::Source::author),
        reviewer: reviewer.as_ref(),
        attempts: arguments.attempts.unwrap_or(settings.limits().attempts),
        refuzzing: arguments.all.then(|| Duration::from_secs(arguments.time.into())),
    };
    let (snapshot, (monitor, display)) = (&session.snapshot, progress::monitor()?);
    let hardened = snapshot.harden(chosen, &options, &monitor)?;
    if arguments.apply {
        snapshot.apply_hardened(&hardened, &monitor)?;
    }
    drop(display);
    let outcomes = &hardened.verified.outcomes;
    show(session, arguments, outcomes, &hardened.changes, hardened.is_settled)?;
    if arguments.all {
        let diff = report::diff(&hardened.changes);
        let results = Results {
            outcomes,
            diff: Some(&diff),
            applied: arguments.apply,
            is_settled: hardened.is_settled,
        };
        write_inside(&snapshot.root, &format!("{REPORTS}/summary.md"), &results.markdown(false))?;
        for outcome in outcomes {
            let file = format!("{REPORTS}/{}.md", outcome.id);
            if !outcome.is_kept() {
                write_inside(&snapshot.root, &file, &report::handover(outcome, "#"))?;
            } else if snapshot.root.join(&file).is_file()
                && outcomes.iter().all(|it| it.id != outcome.id || it.is_kept())
            {
                std::fs::remove_file(snapshot.root.join(&file))?;
            }
        }
        tell(&format!(
            "{REPORTS} has a summary, and a hand-over report for each finding that is left open.\n"
        ));
    }
    Ok(session.exit_code_after(outcomes))
}

fn show(
    session: &Session,
    arguments: &Fix,
    outcomes: &[Outcome],
    changes: &[FileChange],
    is_settled: Option<bool>,
) -> Result<()> {
    let (diff, applied) = (report::diff(changes), arguments.apply && !changes.is_empty());
    let results = Results { outcomes, diff: Some(&diff), applied, is_settled };
    match arguments.format {
        FixFormat::Json => print(results.json()),
        FixFormat::Markdown => print(results.markdown(true)),
        FixFormat::Text => {
            if !applied && io::stdout().is_terminal() {
                print(report::diff_for_terminal(&diff, has_colour(&io::stdout())))?;
            } else if !applied {
                print(&diff)?;
            }
            tell(&session.show(&io::stderr(), |terminal| terminal.results(&results)));
            Ok(())
        }
    }
}
