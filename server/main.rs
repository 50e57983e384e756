//! civguard finds compartment interface vulnerabilities in C, shows them and fixes them.
//! `docs/architecture.md` is the map of these modules.

#![cfg_attr(fuzzing, no_main)]

mod analysis;
mod c;
mod cli;
mod contain;
mod disk;
mod evidence;
mod finding;
mod fuzz;
#[cfg(any(test, fuzzing))]
#[path = "../tests/parsers/harness.rs"]
mod harness;
mod init;
mod lsp;
mod model;
mod paths;
mod policy;
mod repair;
mod report;
mod runner;
mod text;
mod verify;
mod workspace;

fn main() -> std::process::ExitCode {
    // SAFETY: nothing has started a thread yet.
    unsafe { model::hide_key() };
    // A job that nobody waits for only works ahead. If it panics, so does the one that needs its result.
    // This fails only where no thread can be started, and the first use of the pool then says so.
    let _ = rayon::ThreadPoolBuilder::new().stack_size(c::STACK_SIZE).panic_handler(drop).build_global();
    cli::run()
}
