//! The language server: a thin front end over `workspace` and `report`.
//!
//! Notifications change the `inputs` at once. The `worker` turns the latest inputs into a `view` and
//! publishes its diagnostics. A request waits for the view that holds what came before it.

mod assist;
mod backend;
mod bound;
mod boundary_layer;
mod capabilities;
mod claims;
mod class_docs;
mod code_actions;
mod commands;
mod consent;
mod contain;
mod deliver;
mod diagnostics;
mod dispatch;
mod document;
mod edits;
mod framing;
mod fuzz;
mod hover;
mod init;
mod inlay_hints;
mod inputs;
mod job;
mod layer;
mod listing;
mod offers;
mod output;
mod pages;
mod position;
mod progress;
mod projects;
mod publish;
mod result_page;
mod session;
mod settings;
mod uris;
mod verify;
mod view;
mod watch;
mod wording;
mod worker;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tower_lsp::{LspService, Server};

use self::backend::Backend;
use self::layer::{Lifecycle, Protected};
use crate::c::STACK_SIZE;

/// The name under which editors show what this server says.
const SOURCE: &str = "civguard";
/// How long answers that are under way may hold up the exit.
const LAST_ANSWERS: Duration = Duration::from_secs(2);

/// Serves one client over standard input and output.
pub fn serve() -> ExitCode {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().thread_stack_size(STACK_SIZE).build();
    let runtime = match runtime {
        Ok(runtime) => runtime,
        Err(error) => {
            eprintln!("civguard: cannot start the language server: {error}");
            return ExitCode::FAILURE;
        }
    };
    let lifecycle = Arc::new(Lifecycle::default());
    runtime.block_on(converse(&lifecycle));
    // A read of standard input cannot be interrupted, so waiting for it would hang.
    runtime.shutdown_background();
    if lifecycle.was_shut_down() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

async fn converse(lifecycle: &Arc<Lifecycle>) {
    let (service, socket) = LspService::build(Backend::new)
        .custom_method("window/workDoneProgress/cancel", Backend::cancel_progress)
        .finish();
    // tower-lsp stops only at the end of its input, so it reads from a pipe that `exit` can close.
    let (input, mut feed) = tokio::io::duplex(1 << 16);
    let feeding = async {
        tokio::select! {
            _ = framing::relay(tokio::io::stdin(), &mut feed) => {}
            () = lifecycle.exited() => {}
        }
        drop(feed);
        tokio::time::sleep(LAST_ANSWERS).await;
    };
    // With any limit, that many requests that wait for an analysis would hold up the edits behind them.
    let server = Server::new(input, output::writer(), socket).concurrency_level(usize::MAX);
    tokio::select! {
        () = server.serve(Protected::new(service, Arc::clone(lifecycle))) => {}
        () = feeding => {}
    }
}

/// glibc gives each thread a heap of its own, and what an edit frees in one is of no use to the others. This leaves
/// one for each thread of an analysis in the background. A thread that has already started keeps its own.
pub fn share_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        let cores = std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 64);
        // SAFETY: these only set limits of the allocator.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, cores as i32 - 1);
            // glibc's first value. Unless it is set, it grows, and large lists then leave holes in the heap.
            libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        }
    }
}
