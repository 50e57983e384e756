//! civguard finds compartment interface vulnerabilities in C, shows them and fixes them.
//! `docs/architecture.md` is the map of these modules.

mod analysis;
mod c;
mod cli;
mod contain;
mod disk;
mod evidence;
mod finding;
mod fuzz;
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
    cli::run()
}
