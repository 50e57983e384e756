//! A long job's progress on standard error, and Ctrl-C.

use std::io::{self, IsTerminal};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::eprint;
use crate::report::printable;
use crate::runner::{Monitor, Progress};
use crate::sync::lock;

const BAR_STEPS: f32 = 1000.0;
/// How often a log, which has no bar, is told that the job goes on.
const LOG_INTERVAL: Duration = Duration::from_secs(10);
const INTERRUPTED: i32 = 130;

/// Dropping it takes the bar away.
pub struct Display(ProgressBar);

/// The first Ctrl-C cancels the monitor, and a second ends the process. Call this once.
pub fn monitor() -> Result<(Monitor, Display)> {
    let styles = ["{spinner} {prefix} {wide_msg}", "{prefix} [{bar:24}] {elapsed} {wide_msg}"];
    let [spinner, with_bar] = styles.map(ProgressStyle::with_template);
    let (spinner, with_bar) = (spinner?, with_bar?.progress_chars("=> "));
    let bar =
        ProgressBar::new(BAR_STEPS as u64).with_style(spinner.clone()).with_finish(ProgressFinish::AndClear);
    let is_terminal = io::stderr().is_terminal() && !bar.is_hidden();
    if is_terminal {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    let (display, last) = (Display(bar.clone()), Mutex::new((String::new(), Instant::now())));
    let monitor = Monitor::new(move |progress| match progress {
        Progress::Warning(message) => bar.suspend(|| eprint(&format!("warning: {}\n", printable(&message)))),
        Progress::Stage { name, detail, done } => {
            let (stage, messages) = &mut *lock(&last);
            let (is_new, name, detail) = (*stage != name, printable(&name), printable(&detail));
            if !is_terminal && (is_new || messages.elapsed() > LOG_INTERVAL) {
                eprint(&format!("{name}{}{detail}\n", if detail.is_empty() { "" } else { ": " }));
                *messages = Instant::now();
            }
            if is_new {
                bar.set_style(if done.is_some() { with_bar.clone() } else { spinner.clone() });
                bar.reset_elapsed();
                bar.set_prefix(name.clone());
                *stage = name;
            }
            bar.set_position((done.unwrap_or_default() * BAR_STEPS) as u64);
            bar.set_message(detail);
        }
    });
    let interrupted = monitor.clone();
    let interrupt = move || {
        if interrupted.is_cancelled() { std::process::exit(INTERRUPTED) } else { interrupted.cancel() }
    };
    ctrlc::set_handler(interrupt).context("cannot catch Ctrl-C")?;
    Ok((monitor, display))
}

impl Drop for Display {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
