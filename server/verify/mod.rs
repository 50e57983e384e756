//! Judges a patch, whoever wrote it. `docs/verification.md` describes the gates.
//!
//! A `Verifier` holds the confined copy and the `facts` of the project before any patch. Each gate has a file:
//! `reproduce`, `placement`, `build`, `attack` (replay and variants), `workload` and `regressions`.
//! `behaviour` is what workloads are compared by. `refusal` and `cost` judge a guard itself, for `regressions`.
//! `upset` tries a boundary layer on honest work. `risk` says what a `narrowed` patch leaves.
//! A `tester` makes the attacks, and `runs` sees to it that one build makes none twice. A `test_run` goes on beside them.
//! `record` keeps a verdict while the guarded code and its `surroundings` stay as they are.
//! `diff`, `diff_syntax` and `diff_names` read a patch.

mod attack;
mod behaviour;
mod build;
mod cost;
mod diff;
mod diff_names;
mod diff_syntax;
mod facts;
mod placement;
pub mod record;
mod refusal;
mod regressions;
mod reproduce;
mod risk;
mod runs;
mod surroundings;
mod test_run;
mod tester;
mod unpatched;
mod upset;
mod workload;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use self::attack::Attacked;
pub use self::attack::is_mapped_but_wrong;
use self::behaviour::{Behaviour, Tests};
pub use self::diff::read_patch;
use self::facts::Facts;
use self::runs::Runs;
use self::test_run::TestRun;
use self::unpatched::Unpatched;
pub use self::upset::Upset;
use crate::c::Program;
use crate::finding::{Crash, FileChange, Finding, Gate, GateName, GateStatus, Tried, Verdict};
use crate::fuzz::{Fuzzer, Options, Plan};
use crate::policy::Policy;
use crate::runner::{self, Build, Monitor};

/// Runs that are so far apart differ in a file that holds the time, even in steps of two seconds as in a ZIP archive.
const CLOCK_STEP: Duration = Duration::from_secs(2);

/// One state of the project: the disk with `overlay` over it.
#[derive(Clone)]
pub struct Tree {
    pub policy: Arc<Policy>,
    pub program: Program,
    pub findings: Vec<Finding>,
    pub overlay: Vec<FileChange>,
}

/// A finding as it was before the patch, with the attacks that crash it.
#[derive(Clone)]
pub struct Subject {
    pub finding: Finding,
    plans: Vec<Plan>,
    reproduce: Gate,
}

/// How much of the gates is run. Only a `Final` verdict may be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The finding's own plans, with other values at the same call. That is enough to choose a patch.
    Quick,
    /// Also the search of each call of the crossing, which can take thousands of runs.
    Searched,
    /// Also the project's tests.
    Final,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub gates: Vec<Gate>,
    /// The crashes that the patch still lets the value cause, mapped-but-wrong ones apart.
    pub survivors: Vec<Crash>,
    /// What a `narrowed` patch leaves, as a sentence.
    pub risk: Option<String>,
}

/// Runs the gates, in one confined copy of the project.
pub struct Verifier {
    /// Declared first, so that its tests end before `fuzzer` lets go of the copy.
    built: Option<Built>,
    /// The key and the runs of the tree that built before that one. A trial that fails leads back to it.
    earlier: Option<(String, Runs)>,
    fuzzer: Fuzzer,
    root: PathBuf,
    monitor: Monitor,
    /// `None` where the tree is judged as it stands.
    before: Option<Arc<Tree>>,
    unpatched: Unpatched,
    /// Where several findings take turns, the gates are only details of the progress.
    turn: Option<Turn>,
    /// How many runs are made at once, if that has been decided.
    jobs: Option<usize>,
    /// The tests have outlasted the time that a boundary layer waits for them.
    has_slow_tests: bool,
    /// The sanitizer settings of the tree that was judged last, with its key.
    settings: Option<(String, facts::Tally)>,
}

#[derive(Clone, Copy)]
struct Turn {
    stage: &'static str,
    index: usize,
    count: usize,
}

/// What is known of the tree that was built last.
struct Built {
    key: String,
    build: Build,
    runs: Runs,
    /// Whether it compiles a file, for those that were asked about.
    compiled: RefCell<BTreeMap<String, bool>>,
    workloads: Option<Gate>,
    tests: Option<Option<Tests>>,
    test_run: Option<TestRun>,
}

impl Tree {
    fn key(&self) -> String {
        runner::digest(self.overlay.iter().flat_map(|it| [it.file.clone().into_bytes(), it.after()]))
    }

    /// This tree's version of a finding from an earlier tree.
    pub fn now(&self, finding: &Finding) -> Option<&Finding> {
        self.findings.iter().find(|it| it.is_later_state_of(finding))
    }

    /// The files that differ from those of `before`.
    fn changed_since(&self, before: &Tree) -> Vec<&FileChange> {
        let is_old = |new: &FileChange| {
            before.overlay.iter().any(|it| it.file == new.file && it.after() == new.after())
        };
        self.overlay.iter().filter(|it| !is_old(it)).collect()
    }
}

impl Subject {
    /// A finding that no attack is known for.
    pub fn unattacked(finding: &Finding) -> Self {
        let reproduce =
            Gate::not_run(GateName::Reproduce, "No crash is known: the workloads may not reach this code.");
        Self { finding: finding.clone(), plans: Vec::new(), reproduce }
    }

    pub fn is_reproduced(&self) -> bool {
        !self.plans.is_empty()
    }

    /// Why no patch for it can pass.
    pub fn obstacle(&self) -> Option<String> {
        self.reproduce.has_failed().then(|| self.reproduce.detail.clone())
    }
}

impl Judgement {
    /// The record of a failed attempt with the patch called `title`.
    pub fn as_tried(&self, title: &str) -> Tried {
        let cause = self.survivors.first().and_then(|it| it.injection.as_ref()?.plan.cause());
        Tried {
            title: title.into(),
            verdict: Some(self.verdict),
            failure: self.failure().map(|gate| gate.detail.clone()).unwrap_or_default(),
            survivor: cause.map(|it| it.value),
            gates: self.gates.clone(),
        }
    }

    /// The first gate that failed.
    pub fn failure(&self) -> Option<&Gate> {
        self.gates.iter().find(|gate| gate.status == GateStatus::Failed)
    }
}

impl Verifier {
    /// A verifier for patches to `before`, which has to build.
    pub fn for_patches(fuzzer: Fuzzer, root: &Path, before: Tree, monitor: &Monitor) -> Result<Self> {
        let mut verifier = Self::new(fuzzer, root, &before, monitor)?;
        if verifier.unpatched.facts.is_none() {
            verifier.gather_facts(&before)?;
        }
        Ok(Self { before: Some(before.into()), ..verifier })
    }

    /// A verifier for a tree that may have been patched already. What was true before is what `remember` has stored.
    pub fn for_current(fuzzer: Fuzzer, root: &Path, tree: &Tree, monitor: &Monitor) -> Result<Self> {
        let verifier = Self::new(fuzzer, root, tree, monitor)?;
        Ok(Self { unpatched: Unpatched::stored(root)?, ..verifier })
    }

    fn new(mut fuzzer: Fuzzer, root: &Path, tree: &Tree, monitor: &Monitor) -> Result<Self> {
        fuzzer.silence_progress();
        let unpatched = Unpatched::cached(&fuzzer, tree)?;
        Ok(Self {
            fuzzer,
            root: root.into(),
            monitor: monitor.clone(),
            before: None,
            unpatched,
            built: None,
            earlier: None,
            turn: None,
            jobs: None,
            has_slow_tests: false,
            settings: None,
        })
    }

    fn gather_facts(&mut self, tree: &Tree) -> Result<()> {
        self.monitor.stage("Recording what the unpatched project does");
        self.build(tree)?.build.ensure_succeeded()?;
        let warnings = facts::warning_tally(&self.built.as_ref().expect("it was just built").build.warnings);
        let first = self.fuzzer.honest()?;
        if first.iter().any(|it| !it.files.is_empty()) {
            std::thread::sleep(CLOCK_STEP);
        }
        self.unpatched.facts = Some(Facts {
            workloads: first.iter().zip(&self.fuzzer.honest()?).map(Behaviour::of).collect(),
            warnings,
            sanitizer_settings: placement::sanitizer_settings(tree),
            covers_cpp: true,
            unchecked_values: regressions::unchecked_values(tree),
            finding_ids: tree.findings.iter().flat_map(regressions::static_ids).cloned().collect(),
        });
        self.unpatched.save()
    }

    /// Stores what the unpatched tree does, for a later `for_current`. `crashes` have just been seen in it.
    pub fn remember(&mut self, crashes: &[Crash]) -> Result<()> {
        let sure =
            crashes.iter().filter(|it| it.injection.as_ref().is_some_and(|it| it.reproduces == Some(true)));
        sure.for_each(|crash| {
            self.unpatched.keep_plan(crash, crash.injection.as_ref().map(|it| it.plan.clone()))
        });
        self.unpatched.save()?;
        self.before
            .as_ref()
            .map_or(Ok(()), |before| self.unpatched.store(&self.root, &self.fuzzer, before, crashes))
    }

    /// As `remember`, but what is stored of the workloads already stays.
    pub fn remember_if_unknown(&mut self) -> Result<()> {
        match Unpatched::stored(&self.root)?.facts {
            Some(_) => self.unpatched.store_plans(&self.root),
            None => self.remember(&[]),
        }
    }

    /// Says for the progress that `index` of `count` findings are through `stage`.
    pub fn set_turn(&mut self, stage: &'static str, index: usize, count: usize) {
        self.turn = (count > 1).then_some(Turn { stage, index, count });
    }

    pub fn end_turns(&mut self) {
        self.turn = None;
    }

    /// Names the unpatched tree, and a folder in which things about it can be kept.
    pub fn cache(&self) -> (&str, &Path) {
        (&self.unpatched.stamp, self.fuzzer.folder())
    }

    fn build(&mut self, tree: &Tree) -> Result<&mut Built> {
        let key = tree.key();
        if self.built.as_ref().is_none_or(|built| built.key != key) {
            let runs = self.earlier.take_if(|it| it.0 == key).map(|it| it.1).unwrap_or_default();
            if let Some(Built { key, runs, .. }) = self.built.take().filter(|it| it.build.failure.is_none()) {
                self.earlier = Some((key, runs));
            }
            let build = self.fuzzer.build(&tree.overlay)?;
            self.built = Some(Built {
                key,
                build,
                runs,
                compiled: RefCell::default(),
                workloads: None,
                tests: None,
                test_run: None,
            });
        }
        Ok(self.built.as_mut().expect("it was just set"))
    }

    /// Whether the build of `tree` compiles `file`.
    pub fn is_compiled_in(&mut self, tree: impl FnOnce() -> Result<Tree>, file: &str) -> Result<bool> {
        if self.built.as_ref().is_none_or(|it| it.build.failure.is_some()) {
            self.build(&tree()?)?;
        }
        Ok(self.compiles(file))
    }

    /// A campaign on `tree`. Its crashes have the lines that their code has on disk, as stored ones do.
    pub fn search(&mut self, tree: &Tree, options: &Options) -> Result<Vec<Crash>> {
        self.build(tree)?.build.ensure_succeeded()?;
        let options = Options { jobs: self.jobs(tree)?, ..options.clone() };
        let campaign = self.fuzzer.search(&options, &mut |_| true)?;
        self.monitor.check()?;
        Ok(campaign.crashes.into_iter().map(|crash| attack::with_saved_lines(tree, crash)).collect())
    }

    /// Whether `tree` builds, has no new finding and does its honest work as before.
    /// That is no matter of any one finding.
    pub fn is_sound(&mut self, tree: &Tree, with_tests: bool) -> Result<bool> {
        Ok(self.new_finding(tree, None).is_none()
            && self.build_gate(tree, &[])?.status != GateStatus::Failed
            && self.workload_gate(tree, with_tests)?.status != GateStatus::Failed)
    }

    /// The verdict is the one that what `depth` leaves out would leave if it passed.
    pub fn judge(&mut self, subject: &Subject, after: &Tree, depth: Depth) -> Result<Judgement> {
        let mut judgement = Judgement {
            verdict: Verdict::Unverified,
            gates: vec![subject.reproduce.clone()],
            survivors: Vec::new(),
            risk: None,
        };
        let _span = tracing::info_span!("gates", id = subject.finding.id, ?depth).entered();
        let is_replay_partial = self.run_gates(subject, after, depth, &mut judgement)?;
        for name in GateName::ALL.into_iter().skip(judgement.gates.len()) {
            judgement.gates.push(Gate::not_run(name, "An earlier gate failed."));
        }
        let with = |status| judgement.gates.iter().filter(move |it| it.status == status).map(|it| it.name);
        let is_partial = |name| name == GateName::Variants || (name == GateName::Replay && is_replay_partial);
        judgement.verdict = match () {
            () if !with(GateStatus::Failed).all(is_partial) => Verdict::Rejected,
            () if with(GateStatus::Failed).next().is_some() => Verdict::Partial,
            () if with(GateStatus::NotRun).next().is_some() => Verdict::Unverified,
            () if judgement.risk.is_some() => Verdict::Narrowed,
            () => Verdict::Closed,
        };
        judgement.risk.take_if(|_| judgement.verdict != Verdict::Narrowed);
        for gate in &judgement.gates {
            tracing::debug!(gate = %gate.name, status = gate.status.phrase());
        }
        tracing::info!(verdict = %judgement.verdict);
        Ok(judgement)
    }

    /// Stops at a failure that makes the later gates meaningless. Returns whether a replay that fails shows some gain.
    fn run_gates(
        &mut self,
        subject: &Subject,
        after: &Tree,
        depth: Depth,
        into: &mut Judgement,
    ) -> Result<bool> {
        let files = self.files_of(subject, after);
        self.announce(GateName::Placement, subject);
        into.gates.push(self.placement_gate(subject, after));
        if into.failure().is_some() {
            return Ok(false);
        }
        self.announce(GateName::Build, subject);
        into.gates.push(self.build_gate(after, &files)?);
        if self.build(after)?.build.failure.is_some() {
            return Ok(false);
        }
        let (monitor, turn, is_final) = (self.monitor.clone(), self.turn, depth == Depth::Final);
        let attacked = match subject.is_reproduced() {
            true => self
                .tester(after, depth)?
                .attack(subject, after, &|it| announce(&monitor, turn, it, subject))?,
            false => Attacked::not_run(),
        };
        into.gates.extend([attacked.replay.clone(), attacked.variants.clone()]);
        self.announce(GateName::Workload, subject);
        let is_alive = into.failure().is_none();
        into.gates.push(self.workload_gate(after, is_final && is_alive)?);
        if !is_alive && is_final && after.policy.run.test.is_some() {
            let gate = into.gates.last_mut().filter(|it| it.status == GateStatus::Passed);
            gate.into_iter().for_each(|it| {
                *it = Gate::not_run(it.name, "An earlier gate failed, so the tests did not run.")
            });
        }
        self.announce(GateName::Regressions, subject);
        into.gates.push(self.regressions_gate(subject, after, &files, (&attacked, depth))?);
        let is_refused = !attacked.runs.is_empty() && attacked.runs.iter().all(|it| it.0.is_refused_by_layer);
        let risk = attacked.risk.or_else(|| risk::of_source(after.now(&subject.finding)?, is_refused));
        (into.survivors, into.risk) = (attacked.survivors, risk);
        Ok(attacked.is_partial)
    }

    pub fn placement_gate(&mut self, subject: &Subject, after: &Tree) -> Gate {
        let key = after.key();
        self.settings.take_if(|it| it.0 != key);
        let (_, settings) = self.settings.get_or_insert_with(|| (key, placement::sanitizer_settings(after)));
        placement::gate(self.before.as_deref(), self.unpatched.facts.as_ref(), subject, (after, settings))
    }

    /// The files that count as changed by the subject's patch.
    fn files_of(&self, subject: &Subject, after: &Tree) -> Vec<String> {
        let Some(before) = &self.before else {
            let findings = [Some(&subject.finding), after.now(&subject.finding)].into_iter().flatten();
            return findings
                .flat_map(|it| it.places().chain(&it.boundary))
                .map(|it| it.file.clone())
                .collect();
        };
        after.changed_since(before).into_iter().map(|it| it.file.clone()).collect()
    }

    fn announce(&self, gate: GateName, subject: &Subject) {
        announce(&self.monitor, self.turn, gate, subject);
    }
}

fn announce(monitor: &Monitor, turn: Option<Turn>, gate: GateName, subject: &Subject) {
    let (id, step) =
        (&subject.finding.id, format!("gate {} of {}, {gate}", gate as usize + 1, GateName::ALL.len()));
    match turn {
        None => monitor.stage(&format!("{id}: {step}")),
        Some(Turn { stage, index, count }) => {
            let detail = format!("{} of {count}, {id}, {step}", count.min(index + 1));
            monitor.report(stage, detail, Some(index as f32 / count as f32));
        }
    }
}

/// Whether the project has stored all that it takes to judge the finding without the unpatched code.
pub fn is_remembered(root: &Path, finding: &Finding, crashes: &[Crash]) -> Result<bool> {
    let stored = Unpatched::stored(root)?;
    let mut own = crashes.iter().filter(|it| finding.origins.contains(&it.origin));
    Ok(stored.facts.is_some() && own.any(|it| stored.past_plan(it).is_some()))
}

/// The gates that need no build, for a project that does not say how to run itself.
pub fn judge_statically(before: Option<&Tree>, finding: &Finding, after: &Tree) -> Judgement {
    let why = "The policy has no `build` and `workload` under `[run]`.";
    let mut gates = GateName::ALL.map(|name| Gate::not_run(name, why)).to_vec();
    if before.is_some() {
        gates[GateName::Placement as usize] = placement::gate(
            before,
            None,
            &Subject::unattacked(finding),
            (after, &placement::sanitizer_settings(after)),
        );
    }
    let has_failed = gates.iter().any(|gate| gate.status == GateStatus::Failed);
    let verdict = if has_failed { Verdict::Rejected } else { Verdict::Unverified };
    Judgement { verdict, gates, survivors: Vec::new(), risk: None }
}
