//! Fits a boundary layer to the build, and tells what it does to honest work in enough detail to blame a contract.

use std::time::Duration;

use anyhow::Result;

use super::behaviour::Tests;
use super::{Tree, Verifier};
use crate::policy::Compartment;
use crate::repair::layer::{BuildFacts, Generator};
use crate::runner::{Ending, Job, Scratch};

/// Tests that take longer, or longer than a workload may, are slow.
const QUICK_TESTS: Duration = Duration::from_secs(10);

pub struct Upset {
    /// As the gate that failed puts it.
    pub detail: String,
    /// What the workloads and the tests have printed. It is empty if they did not run, and is never stored.
    pub output: Vec<u8>,
    /// The functions in which a check has refused.
    pub refusers: Vec<String>,
}

impl Verifier {
    /// `None` if `tree` builds, and does its honest work as before. Unless it `is_patient`, slow tests are left to
    /// the run that the whole patch gets anyway.
    pub fn upset(&mut self, tree: &Tree, is_patient: bool) -> Result<Option<Upset>> {
        let build = self.build_gate(tree, &[])?;
        if build.has_failed() {
            return Ok(Some(Upset { detail: build.detail, output: Vec::new(), refusers: Vec::new() }));
        }
        let is_in_tests = !self.workload_gate(tree, false)?.has_failed();
        if is_in_tests && !is_patient && !self.try_tests(tree)? {
            return Ok(None);
        }
        let gate = self.workload_gate(tree, true)?;
        if !gate.has_failed() {
            return Ok(None);
        }
        let (mut output, mut refusers) = (b"\n".to_vec(), Vec::new());
        for run in self.fuzzer.honest()? {
            output.extend([run.stdout, run.stderr].concat());
            refusers.extend(run.refusals.into_iter().filter_map(|it| it.function));
        }
        if let Some(tests) = is_in_tests.then(|| self.fuzzer.test()).transpose()?.flatten() {
            output.extend([tests.stdout, tests.stderr].concat());
        }
        Ok(Some(Upset { detail: gate.detail, output, refusers }))
    }

    /// Whether the tests of some layer were put off.
    pub fn has_slow_tests(&self) -> bool {
        self.has_slow_tests
    }

    /// Runs the tests if they are quick, and returns whether they were.
    fn try_tests(&mut self, tree: &Tree) -> Result<bool> {
        if !self.has_slow_tests && self.build(tree)?.tests.is_none() {
            self.monitor.stage("Running the project's tests");
            let timeout = tree.policy.run.timeout().min(QUICK_TESTS);
            let run = |(scratch, job): (Scratch, Job)| scratch.run(&Job { timeout, ..job }, &self.monitor);
            let output = self.fuzzer.tests()?.map(run).transpose()?;
            self.has_slow_tests = output.as_ref().is_some_and(|it| it.ending == Ending::TimedOut);
            self.build(tree)?.tests = (!self.has_slow_tests).then(|| output.map(Tests::of));
        }
        Ok(!self.has_slow_tests)
    }

    /// The layer that `tree` is to have, for the files that its build compiles. The inner error is a sentence.
    pub fn generator<'a>(
        &mut self,
        tree: &'a Tree,
        compartment: &'a Compartment,
    ) -> Result<Result<Generator<'a>, String>> {
        self.build(tree)?.build.ensure_succeeded()?;
        let is_linked_in = self.fuzzer.is_linked_in(&compartment.name)?;
        let build = BuildFacts { compiles: &|file| self.compiles(file), is_linked_in };
        Ok(Generator::new((&tree.program, &tree.policy), compartment, &tree.findings, Some(&build)))
    }
}
