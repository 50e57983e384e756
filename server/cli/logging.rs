//! Logs for debugging civguard itself. They are off unless `CIVGUARD_LOG` is set, and go to standard error.
//!
//! An event holds names, paths, counts and times. It never holds source, a command, a prompt, a reply or a key.

use tracing_subscriber::filter::{EnvFilter, filter_fn};
use tracing_subscriber::fmt::format::FmtSpan;
use tracing_subscriber::fmt::time::Uptime;
use tracing_subscriber::prelude::*;

use super::eprint;
use crate::report::printable;

const VARIABLE: &str = "CIVGUARD_LOG";

pub fn start() {
    let Some(wanted) = std::env::var_os(VARIABLE).filter(|it| !it.is_empty()) else { return };
    let filter = match EnvFilter::builder().parse(wanted.to_string_lossy()) {
        Ok(filter) => filter,
        Err(error) => {
            let error = printable(&error.to_string());
            return eprint(&format!("warning: {VARIABLE} is ignored: {error}; try `debug`\n"));
        }
    };
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_timer(Uptime::default())
        .with_span_events(FmtSpan::CLOSE)
        .log_internal_errors(false);
    // The protocol's and HTTP's crates log whole messages, which hold source and keys.
    let own = filter_fn(|event| event.target().starts_with(env!("CARGO_CRATE_NAME")));
    tracing_subscriber::registry().with(own).with(filter).with(lines).init();
}
