//! Fits a boundary layer to the build, and tells what it does to honest work in enough detail to blame a contract.

use anyhow::Result;

use super::{Tree, Verifier};
use crate::policy::Compartment;
use crate::repair::layer::{BuildFacts, Generator};

pub struct Upset {
    /// As the gate that failed puts it.
    pub detail: String,
    /// What the workloads and the tests have printed. It is empty if they did not run, and is never stored.
    pub output: Vec<u8>,
    /// The functions in which a check has refused.
    pub refusers: Vec<String>,
}

impl Verifier {
    /// `None` if `tree` builds, and does its honest work as before.
    pub fn upset(&mut self, tree: &Tree) -> Result<Option<Upset>> {
        let build = self.build_gate(tree, &[])?;
        if build.has_failed() {
            return Ok(Some(Upset { detail: build.detail, output: Vec::new(), refusers: Vec::new() }));
        }
        let is_in_tests = !self.workload_gate(tree, false)?.has_failed();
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
