//! Runs the project's tests in the background, since many suites mostly wait.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::behaviour::Tests;
use super::{Tree, Verifier};
use crate::runner::{Job, Monitor, Output, Scratch};

const POLL: Duration = Duration::from_millis(25);

/// Dropping it stops the tests.
pub struct TestRun {
    started: Instant,
    output: Receiver<Result<Output>>,
    thread: Option<JoinHandle<()>>,
    monitor: Monitor,
}

impl TestRun {
    fn start((scratch, job): (Scratch, Job)) -> Self {
        let (monitor, (sender, output)) = (Monitor::new(drop), mpsc::channel());
        let own = monitor.clone();
        let thread = std::thread::spawn(move || drop(sender.send(scratch.run(&job, &own))));
        Self { started: Instant::now(), output, thread: Some(thread), monitor }
    }

    /// `None` once the tests have run for `limit`.
    fn wait(&self, limit: Duration, monitor: &Monitor) -> Result<Option<Output>> {
        loop {
            monitor.check()?;
            match self.output.recv_timeout(POLL) {
                Ok(output) => return output.map(Some),
                Err(RecvTimeoutError::Timeout) if self.started.elapsed() >= limit => return Ok(None),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => bail!("the tests have ended without a result"),
            }
        }
    }
}

impl Drop for TestRun {
    fn drop(&mut self) {
        self.monitor.cancel();
        self.thread.take().map(JoinHandle::join);
    }
}

impl Verifier {
    /// Starts the tests of `tree`, which builds. They stop if another tree is built.
    pub(super) fn start_tests(&mut self, tree: &Tree) -> Result<()> {
        let built = self.build(tree)?;
        if built.tests.is_none() && built.test_run.is_none() {
            let run = self.fuzzer.tests()?.map(TestRun::start);
            self.build(tree)?.test_run = run;
        }
        Ok(())
    }

    /// The same, if other runs may be made meanwhile.
    pub fn start_tests_early(&mut self, tree: &Tree) -> Result<()> {
        let is_built = tree.policy.run.test.is_some() && self.build(tree)?.build.failure.is_none();
        if is_built && self.jobs(tree)? > 1 { self.start_tests(tree) } else { Ok(()) }
    }

    /// Waits for tests that were started, until they have run for `limit`. Returns whether none are running.
    /// Unless they have run `alone`, a new failure may come of the load. It is not kept, so the gate runs them again.
    pub(super) fn await_tests(&mut self, limit: Duration, alone: bool) -> Result<bool> {
        let Some(built) = &mut self.built else { return Ok(true) };
        let Some(run) = &built.test_run else { return Ok(true) };
        self.monitor.stage("Running the project's tests");
        let Some(output) = run.wait(limit, &self.monitor)? else { return Ok(false) };
        let (tests, known) = (Tests::of(output), self.unpatched.tests.as_ref());
        let is_as_before = known.is_some_and(|it| !it.have_passed && tests.new_failure(it).is_none());
        (built.test_run, built.tests) =
            (None, (alone || tests.have_passed || is_as_before).then_some(Some(tests)));
        Ok(true)
    }
}
