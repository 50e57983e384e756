//! The command line. Results go to stdout, and everything else to stderr.

mod arguments;
mod assist;
mod contain;
mod doctor;
mod fix;
mod fuzz;
mod init;
mod progress;
mod session;
mod verify;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use self::arguments::{Check, CheckFormat, Command, Explain, Only};
use self::session::Session;
use crate::finding::Evidence;
use crate::workspace::Baseline;
use crate::{disk, policy, report};

const BAD_INPUT: u8 = 2;

pub fn run() -> ExitCode {
    let result = match Command::parse() {
        Command::Check(arguments) => check(arguments),
        Command::Explain(arguments) => explain(arguments),
        Command::Contain(arguments) => contain::run(arguments),
        Command::Fuzz(arguments) => fuzz::run(arguments),
        Command::Fix(arguments) => fix::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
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
    let only = arguments.only.map(Only::evidence);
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

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), env!("CARGO_BIN_NAME"), &mut script);
    print(script).map(|()| ExitCode::SUCCESS)
}

/// The text of a file that the user named. `-` is standard input.
fn read_input(path: &Path) -> Result<Vec<u8>> {
    let input: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(disk::text(input, disk::MOST_BYTES)?)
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
