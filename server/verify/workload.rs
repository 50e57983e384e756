//! Gate 6: honest work is done as before, trips no guard, and passes the project's tests.

use std::time::Duration;

use anyhow::Result;

use super::behaviour::{Difference, Tests, ending};
use super::{Tree, Unpatched, Verifier, cost};
use crate::finding::{Frame, Gate, GateName};
use crate::fuzz::Ending;

const NAME: GateName = GateName::Workload;

impl Verifier {
    pub(super) fn workload_gate(&mut self, tree: &Tree, with_tests: bool) -> Result<Gate> {
        let mut gate = match self.build(tree)?.workloads.clone() {
            Some(gate) => gate,
            None => self.compare_workloads()?,
        };
        self.build(tree)?.workloads = Some(gate.clone());
        if gate.has_failed() || !with_tests {
            return Ok(gate);
        }
        self.await_tests(Duration::MAX, false)?;
        let tests = match self.build(tree)?.tests.clone() {
            Some(tests) => tests,
            None => self.run_tests()?,
        };
        let word = match &tests {
            None => "The policy names no tests.".to_owned(),
            Some(tests) if tests.have_passed => "The tests pass.".to_owned(),
            Some(tests) => {
                let Some(known) = self.tests_before(tree)? else {
                    return Ok(Gate::not_run(
                        NAME,
                        "The tests fail, and it is not known whether they did before the edit.",
                    ));
                };
                let new = tests.new_failure(&known);
                if known.have_passed || new.is_some() {
                    gate = Gate::failed(NAME, "A test fails that passed before.").showing(new.cloned());
                    String::new()
                } else {
                    "The tests fail just as they did before the patch.".to_owned()
                }
            }
        };
        self.build(tree)?.tests = Some(tests);
        Ok(Gate { detail: format!("{} {word}", gate.detail).trim().into(), ..gate })
    }

    fn run_tests(&mut self) -> Result<Option<Tests>> {
        self.monitor.stage("Running the project's tests");
        Ok(self.fuzzer.test()?.map(Tests::of))
    }

    /// Asked for only when a test has failed, since it takes two more builds.
    fn tests_before(&mut self, tree: &Tree) -> Result<Option<Tests>> {
        let old = || Some(Tree { overlay: Unpatched::sources(&self.fuzzer)?, ..tree.clone() });
        if let Some(before) =
            self.before.as_deref().cloned().or_else(old).filter(|_| self.unpatched.tests.is_none())
            && self.build(&before)?.build.failure.is_none()
        {
            self.unpatched.tests = self.run_tests()?;
            self.unpatched.save()?;
        }
        self.build(tree)?;
        Ok(self.unpatched.tests.clone())
    }

    fn compare_workloads(&mut self) -> Result<Gate> {
        let runs = self.honest()?;
        let known = self.unpatched.facts.as_ref().map_or(&[][..], |facts| &facts.workloads);
        let (mut unknown, mut unsteady) = (None, false);
        for run in runs.iter() {
            let (command, before) =
                (&run.plan.workload, known.iter().find(|it| it.command == run.plan.workload));
            let at =
                |it: &Frame| format!("{}:{}", it.file.as_deref().unwrap_or("?"), it.line.unwrap_or_default());
            let plain = |phrase| Difference { phrase, output: None };
            let refusal = run.refusals.first().map(|it| plain(format!("trips the guard at {}", at(it))));
            let difference = match before {
                Some(before) => before.difference(run),
                None => (run.ending != Ending::Exited(0)).then(|| plain(ending(run))),
            };
            let rescan = run
                .rescanner
                .as_ref()
                .map(|it| plain(format!("has the guard at {} {}", at(it), cost::FAULT)));
            if let Some(Difference { phrase, output }) = refusal.or(difference).or(rescan) {
                return Ok(Gate::failed(NAME, format!("With nothing altered, `{command}` {phrase}."))
                    .showing(output));
            }
            unknown = unknown.or(before.is_none_or(|it| !it.covers(run)).then_some(command));
            unsteady |= before.is_some_and(|it| it.is_unsteady());
        }
        Ok(match unknown {
            Some(command) => Gate::not_run(
                NAME,
                format!("What `{command}` did before is not stored; `civguard fuzz` stores it."),
            ),
            None if unsteady => Gate::passed(
                NAME,
                "The workloads end as before and trip no guard. An output or a file that differs in each run was not compared.",
            ),
            None => {
                Gate::passed(NAME, "The workloads give the same output, files and status, and trip no guard.")
            }
        })
    }
}
