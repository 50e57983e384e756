//! The `civguard` binary.

use civguard::{cli, llm, runner};

fn main() -> std::process::ExitCode {
    runner::enter();
    // SAFETY: nothing has started a thread yet.
    unsafe { llm::hide_key() };
    cli::run()
}
