//! Fits a boundary layer to the build, and tells what it does to honest work in enough detail to blame a contract.

use std::time::Duration;

use anyhow::Result;

use super::{Depth, Subject, Tree, Verifier};
use crate::policy::Compartment;
use crate::repair::layer::{BuildFacts, Generator};

/// Tests that take longer, or longer than a workload may, are slow.
const QUICK_TESTS: Duration = Duration::from_secs(5);
/// Other work is done beside tests that take longer.
const INSTANT_TESTS: Duration = Duration::from_secs(1);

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
    /// the run that the whole patch gets anyway. `next` will be judged on `tree` if it is kept, and are attacked while
    /// the tests run.
    pub fn upset(
        &mut self,
        tree: &Tree,
        is_patient: bool,
        next: &[(&Subject, Depth)],
    ) -> Result<Option<Upset>> {
        let build = self.build_gate(tree, &[])?;
        if build.has_failed() {
            return Ok(Some(Upset { detail: build.detail, output: Vec::new(), refusers: Vec::new() }));
        }
        let is_in_tests = !self.workload_gate(tree, false)?.has_failed();
        if is_in_tests && !is_patient && !self.try_tests(tree, next)? {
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
    fn try_tests(&mut self, tree: &Tree, next: &[(&Subject, Depth)]) -> Result<bool> {
        if self.has_slow_tests {
            return Ok(false);
        }
        let (limit, is_alone) = (tree.policy.run.timeout().min(QUICK_TESTS), self.jobs(tree)? == 1);
        self.start_tests(tree)?;
        if !self.await_tests(limit.min(INSTANT_TESTS), true)? {
            self.attack_all("Attacking the layer", next, tree)?;
            self.has_slow_tests = !self.await_tests(limit, is_alone)?;
            self.build(tree)?.test_run.take_if(|_| is_alone);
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
