//! The command line. Results go to stdout, and everything else to stderr.
//!
//! Each command has a file. `commands` lists them, and `arguments` has the flags that they share. A `session` opens
//! the project, `progress` draws the bar, and `logging` turns the logs on.

mod arguments;
mod assist;
mod baseline;
mod check;
mod commands;
mod contain;
mod doctor;
mod explain;
mod fix;
mod fuzz;
mod init;
mod layer;
mod logging;
mod progress;
mod session;
mod verify;

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use self::commands::Command;
use crate::c::STACK_SIZE;
use crate::{disk, policy, report};

const BAD_INPUT: u8 = 2;

pub fn run() -> ExitCode {
    // Windows gives the main thread an eighth of the stack that the C front end counts on.
    if cfg!(windows) {
        let thread = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(run_command);
        return thread
            .expect("a thread can be started")
            .join()
            .unwrap_or_else(|it| std::panic::resume_unwind(it));
    }
    run_command()
}

fn run_command() -> ExitCode {
    logging::start();
    let command = Command::parse();
    if matches!(command, Command::Lsp { .. }) {
        crate::lsp::share_heaps();
    }
    // A job that nobody waits for only works ahead. If it panics, so does the one that needs its result.
    // This fails only where no thread can be started, and the first use of the pool then says so.
    let _ = rayon::ThreadPoolBuilder::new().stack_size(STACK_SIZE).panic_handler(drop).build_global();
    let result = match command {
        Command::Check(arguments) => check::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Contain(arguments) => contain::run(arguments),
        Command::Fuzz(arguments) => fuzz::run(arguments),
        Command::Fix(arguments) => fix::run(arguments),
        Command::Layer(arguments) => layer::run(arguments),
        Command::Verify(arguments) => verify::run(arguments),
        Command::Init(arguments) => init::run(arguments),
        Command::Doctor => doctor::run(),
        Command::Completions { shell } => completions(shell),
        Command::Lsp { .. } => Ok(crate::lsp::serve()),
        Command::Schema => print(policy::schema()).map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        eprint(&format!("error: {}\n", report::printable(&format!("{error:#}"))));
        ExitCode::from(BAD_INPUT)
    })
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), env!("CARGO_PKG_NAME"), &mut script);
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

fn eprint(message: &str) {
    // There is nowhere left to report a failure to.
    let _ = io::stderr().write_all(message.as_bytes());
}
