//! The command line. Results go to stdout, and everything else to stderr.

mod arguments;
mod assist;
mod contain;
mod doctor;
mod fuzz;
mod init;
mod progress;
mod session;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, Parser};

use self::arguments::{Check, CheckFormat, Command, Explain, Fix, FixFormat, Only, Writer};
use self::session::{Session, has_colour};
use crate::finding::{Evidence, Status};
use crate::workspace::{self, Baseline, FixRequest};
use crate::{policy, report};

const BAD_INPUT: u8 = 2;

pub fn run() -> ExitCode {
    let result = match Command::parse() {
        Command::Check(arguments) => check(arguments),
        Command::Explain(arguments) => explain(arguments),
        Command::Contain(arguments) => contain::run(arguments),
        Command::Fuzz(arguments) => fuzz::run(arguments),
        Command::Fix(arguments) => fix(arguments),
        Command::Init(arguments) => init::run(arguments),
        Command::Doctor => doctor::run(),
        Command::Completions { shell } => completions(shell),
        Command::Lsp { .. } => Ok(crate::lsp::serve()),
        Command::Schema => print(policy::schema()).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        tell(&format!("error: {}\n", report::printable(&format!("{error:#}"))));
        ExitCode::from(BAD_INPUT)
    })
}

fn check(arguments: Check) -> Result<ExitCode> {
    let only =
        arguments.only.map(|only| if only == Only::Static { Evidence::Static } else { Evidence::Fuzzer });
    let (session, _) = Session::open_for(arguments.project, only)?;
    let snapshot = &session.snapshot;
    if only == Some(Evidence::Fuzzer) {
        session.warn_if_no_crashes();
    }
    let findings = &mut snapshot.findings.clone()[..];
    if let Some(path) = &arguments.baseline {
        if arguments.update_baseline {
            Baseline::of(findings).write(path)?;
        }
        Baseline::read(path)?.mark(findings);
    }
    let findings = &*findings;
    print(match arguments.format {
        CheckFormat::Text => {
            session.show(&io::stdout(), |terminal| terminal.findings(findings, arguments.all))
        }
        CheckFormat::Json => report::json(findings),
        CheckFormat::Sarif => report::sarif(&snapshot.root, findings, &snapshot.problems),
    })?;
    Ok(session.exit_code(findings))
}

fn explain(arguments: Explain) -> Result<ExitCode> {
    if let Some(class) = arguments.class {
        print(report::class_doc(class))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (session, _) = Session::open(arguments.project)?;
    let finding = session.find(&arguments.id.unwrap_or_default())?;
    print(session.show(&io::stdout(), |terminal| terminal.explanation(finding)))?;
    Ok(session.exit_code([finding]))
}

fn fix(arguments: Fix) -> Result<ExitCode> {
    let request = FixRequest { at: arguments.at, range: arguments.min.clone().zip(arguments.max.clone()) };
    let needs_model = arguments.print_prompt || arguments.reply.is_some() || arguments.attempts.is_some();
    ensure!(
        !needs_model || arguments.with != Some(Writer::Template),
        "`--attempts`, `--print-prompt` and `--reply` are for `--with model`"
    );
    let is_model = needs_model || arguments.with == Some(Writer::Model);
    ensure!(
        !is_model || request.range.is_none(),
        "give a model its bounds with a `[[fix.bound]]` in the policy"
    );
    if let Some((min, max)) = &request.range {
        ensure!(!policy::is_empty_range(min, max), "`--min {min}` is greater than `--max {max}`");
    }
    let (session, mut workspace) = Session::open(arguments.project.clone())?;
    let all = &session.snapshot.findings;
    let mut chosen: Vec<_> =
        all.iter().filter(|finding| arguments.all && finding.status == Status::Open).collect();
    for id in &arguments.id {
        let finding = session.find(id)?;
        if !chosen.iter().any(|other| other.id == finding.id) {
            chosen.push(finding);
        }
    }

    if arguments.print_prompt {
        let prompt = assist::prompt(&session, &chosen, &arguments)?;
        print(if io::stdout().is_terminal() { report::lines_for_terminal(&prompt) } else { prompt })?;
        return Ok(ExitCode::SUCCESS);
    }
    let (outcomes, changes) = if is_model {
        assist::fix(&mut workspace, &chosen, &arguments)?
    } else {
        workspace.fix(&chosen, &request)
    };
    let applied = arguments.apply && !changes.is_empty();
    if applied {
        workspace::apply(&session.snapshot.root, &changes).context("the patch was not applied")?;
    }
    let diff = report::diff(&changes);
    match arguments.format {
        FixFormat::Json => print(report::fixes_json(&outcomes, &diff, applied))?,
        FixFormat::Markdown => print(report::fixes_markdown(&outcomes, &diff, applied))?,
        FixFormat::Text => {
            if !applied && io::stdout().is_terminal() {
                print(report::diff_for_terminal(&diff, has_colour(&io::stdout())))?;
            } else if !applied {
                print(diff)?;
            }
            tell(&session.show(&io::stderr(), |terminal| terminal.fixes(&outcomes, applied)));
        }
    }
    // An unverified fix leaves its finding open.
    Ok(if arguments.all { session.exit_code(all) } else { session.exit_code(chosen) })
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), env!("CARGO_BIN_NAME"), &mut script);
    print(script).map(|()| ExitCode::SUCCESS)
}

fn print(result: impl AsRef<[u8]>) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(result.as_ref()).and_then(|()| out.flush()) {
        // The reader, `head` for one, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

fn tell(message: &str) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(message.as_bytes());
}
