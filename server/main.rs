//! The `civguard` binary.

use civguard::{c, cli, llm, runner};

fn main() -> std::process::ExitCode {
    runner::enter();
    // SAFETY: nothing has started a thread yet.
    unsafe { llm::hide_key() };
    // A job that nobody waits for only works ahead. If it panics, so does the one that needs its result.
    // This fails only where no thread can be started, and the first use of the pool then says so.
    let _ = rayon::ThreadPoolBuilder::new().stack_size(c::STACK_SIZE).panic_handler(drop).build_global();
    cli::run()
}
