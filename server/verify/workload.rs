//! Gate 6: honest work is done as before, trips no guard, and passes the project's tests.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;
use bstr::ByteSlice;
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use super::{Tree, Unpatched, Verifier};
use crate::finding::{Gate, GateName};
use crate::fuzz::{Ending, Run};
use crate::runner::{Output, digest};

const NAME: GateName = GateName::Workload;
/// So much of an output is kept, to show where another differs.
const SAMPLE_BYTES: usize = 2000;

/// What one workload does.
#[derive(Clone, Serialize, Deserialize)]
pub struct Behaviour {
    command: String,
    ending: String,
    stdout: Option<Stream>,
    stderr: Option<Stream>,
}

/// An output that is the same in each run, once `mask` has hidden what is not.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Stream {
    mask: Mask,
    digest: String,
    start: String,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mask {
    /// Dates and times of day, which two runs in a row would not show to vary.
    Clock,
    Numbers,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tests {
    have_passed: bool,
    /// The lines of output that report a failed test.
    failures: BTreeSet<String>,
}

impl Mask {
    fn apply(self, output: &[u8]) -> Vec<u8> {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let day = r"(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? +(\w{3} +\d+|\d+ \w{3})";
            let clock = format!(r"(?-u){day}|\d{{4}}[-/:]\d\d[-/:]\d\d|\d\d?:\d\d:\d\d([.,]\d+)?");
            [clock.as_str(), r"(?-u) *\w*\d\w*"].map(|it| Regex::new(it).expect("it is a fixed pattern"))
        });
        PATTERNS[self as usize].replace_all(output, &b"#"[..]).into_owned()
    }

    fn stream(self, output: &[u8]) -> Stream {
        let masked = self.apply(output);
        let start = masked[..masked.len().min(SAMPLE_BYTES)].to_str().unwrap_or_default().to_owned();
        Stream { mask: self, digest: digest([masked]), start }
    }
}

impl Behaviour {
    /// Compares two runs of one workload, to see what stays the same.
    pub fn of((one, other): (&Run, &Run)) -> Self {
        let steady = |one: &[u8], other: &[u8]| {
            let mut masks = [Mask::Clock, Mask::Numbers].into_iter();
            masks.find_map(|mask| Some(mask.stream(one)).filter(|it| *it == mask.stream(other)))
        };
        let (stdout, stderr) = (steady(&one.stdout, &other.stdout), steady(&one.stderr, &other.stderr));
        Self { command: one.plan.workload.clone(), ending: ending(one), stdout, stderr }
    }

    /// How the run differs, as the end of a sentence.
    fn difference(&self, run: &Run) -> Option<String> {
        if ending(run) != self.ending {
            return Some(format!("now {}, where it {} before", ending(run), self.ending));
        }
        let streams = [("output", &self.stdout, &run.stdout), ("error output", &self.stderr, &run.stderr)];
        streams.into_iter().find_map(|(name, known, output)| {
            let known = known.as_ref()?;
            let now = Some(known.mask.stream(output)).filter(|it| it.digest != known.digest)?;
            let lines = |text: &str| {
                text.lines().map(|it| format!("`{it}`")).chain(["nothing".into()]).collect::<Vec<_>>()
            };
            let first = lines(&now.start).into_iter().zip(lines(&known.start)).find(|(now, old)| now != old);
            Some(format!(
                "gives another {name}{}",
                first.map(|(now, old)| format!(": {now} in place of {old}")).unwrap_or_default()
            ))
        })
    }
}

fn ending(run: &Run) -> String {
    match run.ending {
        Ending::Exited(status) => format!("exits with {status}"),
        Ending::Aborted => "aborts".into(),
        Ending::Hung => "hangs".into(),
        Ending::Crashed | Ending::SelfInflicted => "crashes".into(),
    }
}

impl Tests {
    fn of(output: Output) -> Self {
        static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(
                r"(?-u)\b(FAIL|FAILED|XPASS)\b|^ERROR: |^not ok|\*\*\*(Failed|Exception)|AddressSanitizer: ",
            )
            .expect("it is a fixed pattern")
        });
        let lines = output.stdout.lines().chain(output.stderr.lines());
        // Totals, as in `# FAIL: 0`, name no test. Times and process IDs vary.
        let failures = lines.filter(|it| FAILURE.is_match(it) && !it.starts_with(b"#")).map(|line| {
            let words = line.fields().filter(|word| !word.starts_with(b"==") && !word.starts_with(b"0x"));
            let words = words.filter(|word| {
                !(word.contains(&b'.') && word.iter().find(|it| **it != b'(').is_some_and(u8::is_ascii_digit))
            });
            bstr::join(" ", words).to_str_lossy().into_owned()
        });
        Self { have_passed: output.succeeded(), failures: failures.collect() }
    }
}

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
                let new = tests.failures.difference(&known.failures).next();
                if known.have_passed || new.is_some() {
                    let first = new.map(|line| format!(": `{line}`")).unwrap_or_default();
                    gate = Gate::failed(NAME, format!("A test fails that passed before{first}."));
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
        if let Some(before) = self.before.clone().or_else(old).filter(|_| self.unpatched.tests.is_none())
            && self.build(&before)?.build.failure.is_none()
        {
            self.unpatched.tests = self.run_tests()?;
            self.unpatched.save()?;
        }
        self.build(tree)?;
        Ok(self.unpatched.tests.clone())
    }

    fn compare_workloads(&mut self) -> Result<Gate> {
        let runs = self.fuzzer.honest()?;
        let known = self.unpatched.facts.as_ref().map_or(&[][..], |facts| &facts.workloads);
        let (mut unknown, mut unsteady) = (None, false);
        for run in &runs {
            let (command, before) =
                (&run.plan.workload, known.iter().find(|it| it.command == run.plan.workload));
            let refusal = run.refusals.first().map(|it| {
                format!(
                    "trips the guard at {}:{}",
                    it.file.as_deref().unwrap_or("?"),
                    it.line.unwrap_or_default()
                )
            });
            let difference = match before {
                Some(before) => before.difference(run),
                None => (run.ending != Ending::Exited(0)).then(|| ending(run)),
            };
            if let Some(fault) = refusal.or(difference) {
                return Ok(Gate::failed(NAME, format!("With nothing altered, `{command}` {fault}.")));
            }
            unknown = unknown.or(before.is_none().then_some(command));
            unsteady |= before.is_some_and(|it| it.stdout.is_none() || it.stderr.is_none());
        }
        Ok(match unknown {
            Some(command) => Gate::not_run(
                NAME,
                format!("What `{command}` did before is not stored; `civguard fuzz` stores it."),
            ),
            None if unsteady => Gate::passed(
                NAME,
                "The workloads end as before and trip no guard. An output that differs in each run was not compared.",
            ),
            None => Gate::passed(NAME, "The workloads give the same output and status, and trip no guard."),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_clock_is_hidden_in_a_steady_output() {
        let masked = |text: &str| Mask::Clock.apply(text.as_bytes());
        assert_eq!(
            masked("7 at 2024:01:31 09:00:01, Mon Jan  1"),
            masked("7 at 2025:11:02 23:59:59, Tue Feb 12")
        );
        assert_ne!(masked("7 at 09:00:01"), masked("8 at 09:00:01"));
    }

    #[test]
    fn failures_are_told_apart_by_name_and_not_by_time() {
        let failures = |text: &str| {
            let (ending, stdout) = (crate::runner::Ending::Exited(1), text.into());
            Tests::of(Output { ending, stdout, stderr: Vec::new() }).failures
        };
        assert_eq!(
            failures("a ***Failed 0.21 sec\n# FAIL: 1\nPASS: b"),
            failures("a ***Failed 1.30 sec\n# FAIL: 2")
        );
        assert_ne!(failures("FAIL: test1"), failures("FAIL: test2"));
    }
}
