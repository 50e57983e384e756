//! Containment, a mitigation: learns which system calls a call makes in honest runs, and writes C that allows it
//! no others.
//!
//! `trials` builds and runs the project. A `trace` of honest and hostile runs lets `locate` find the region, which
//! a model may `narrow`. `learn` turns the region's `event`s into an `allowlist`, which goes into its `header`, and
//! `wrap` sends the calls through that. `status` tells which findings are contained. `docs/containment.md` tells
//! the rest.

mod allowlist;
mod event;
mod header;
mod learn;
mod locate;
mod narrow;
mod status;
mod trace;
mod trials;
mod wrap;

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use self::learn::{Honest, Hostile, Learned};
use self::locate::Deviation;
pub use self::status::{likely_region, mark};
use self::trials::{Command, Trials};
pub use self::wrap::Region;
use self::wrap::Wrapping;
use crate::c::Program;
use crate::finding::{FileChange, Finding};
use crate::fuzz::{self, Plan};
use crate::llm::Llm;
use crate::policy::{self, Policy};
use crate::runner::{self, Cancelled, Monitor};

/// The header that enforces an allowlist, which is vendored into the project.
const RUNTIME: &str = "civguard_contain.h";
const RUNTIME_TEXT: &str = include_str!("../../snippets/civguard_contain.h");

/// The CWE of a decoy that is connected to.
const FORGED_REQUEST: u32 = 918;

#[derive(Clone, Copy)]
pub struct Project<'a> {
    pub root: &'a Path,
    pub policy: &'a Policy,
    pub program: &'a Program,
}

#[derive(Default)]
pub struct Request<'a> {
    /// The code to contain. If it is not given, it is located from traces.
    pub region: Option<Region>,
    pub finding: Option<&'a Finding>,
    /// Commands that the containment has to block.
    pub hostile: &'a [String],
    pub only_reports: bool,
    /// A model that may propose a narrower region.
    pub model: Option<&'a Llm>,
    /// Gets each system call of the honest and the hostile runs.
    pub on_trace: Option<&'a dyn Fn(Value) -> Result<()>>,
}

pub struct Containment {
    pub changes: Vec<FileChange>,
    pub is_valid: bool,
    /// The generated file that holds the list.
    pub header: String,
    /// What was found, decided and checked, a sentence or two each.
    pub account: Vec<String>,
}

struct Work<'a> {
    project: Project<'a>,
    request: &'a Request<'a>,
    monitor: &'a Monitor,
    trials: Trials<'a>,
    honest: Vec<Honest>,
    hostile: Vec<Hostile>,
    account: Vec<String>,
}

/// `plan` replays the request's finding.
pub fn contain(
    project: Project,
    request: &Request,
    plan: Option<&Plan>,
    monitor: &Monitor,
) -> Result<Containment> {
    let run = &project.policy.run;
    ensure!(cfg!(target_arch = "x86_64"), "containment needs an x86-64 processor");
    ensure!(
        !run.workloads.is_empty(),
        "there is nothing to learn from; add a `workload` under `[run]` in the policy"
    );
    let trials = Trials::open(project, monitor)?;
    let mut work = Work {
        project,
        request,
        monitor,
        trials,
        honest: Vec::new(),
        hostile: Vec::new(),
        account: Vec::new(),
    };
    let given = request.region.as_ref().map(|region| work.wrap(region)).transpose()?;

    work.trials.build_uncontained()?;
    monitor.stage("Running the honest commands");
    let tests = run.test.iter().cloned().map(Command::Test);
    for command in run.workloads.iter().cloned().map(Command::Workload).chain(tests) {
        work.honest.push(Honest::observe(&mut work.trials, command)?);
    }
    let deviation = work.locate(plan)?;
    let mut wrapping = given.map_or_else(|| work.delimit(deviation.as_ref()), Ok)?;
    let mut learned = work.learn(&wrapping)?;
    if let Some(model) = request.model {
        match work.narrow(model, deviation.as_ref(), &wrapping, &learned) {
            Ok(narrower) => (wrapping, learned) = narrower,
            Err(error) if error.is::<Cancelled>() => return Err(error),
            Err(error) => {
                work.account.push(format!("There is no narrower region from {}: {error:#}", model.name))
            }
        }
    }
    let header = wrapping.header.extended(&learned.added, request.only_reports)?;
    Ok(Containment {
        changes: learn::changes(project.program, &wrapping, &header),
        is_valid: learned.is_valid(),
        account: [work.account, account(&wrapping, &learned)].concat(),
        header: header.file,
    })
}

impl Work<'_> {
    fn wrap(&self, region: &Region) -> Result<Wrapping> {
        let Project { policy, program, .. } = self.project;
        let sides = self.request.finding.and_then(|it| it.attacker.as_ref().zip(it.victim.as_ref()));
        let is_trusted = |file: &str| match sides {
            Some((attacker, victim)) => !policy.is_attackers_source(file, attacker, victim),
            None => !policy
                .compartments
                .iter()
                .any(|it| it.model == policy::Model::Sandbox && it.holds_source(file)),
        };
        Wrapping::new(program, &is_trusted, region)
    }

    fn learn(&mut self, wrapping: &Wrapping) -> Result<Learned> {
        learn::learn(
            &mut self.trials,
            (self.project.program, wrapping),
            (&self.honest, &self.hostile),
            self.monitor,
        )
    }

    fn trace(&mut self, command: &Command, is_hostile: bool) -> Result<trace::Trace> {
        let trace = self.trials.trace(command)?;
        if let Some(on_trace) = self.request.on_trace {
            trace.records(&command.label(), is_hostile).try_for_each(on_trace)?;
        }
        Ok(trace)
    }

    /// Lists the hostile runs, and gives the deviation of the first that has one.
    fn locate(&mut self, plan: Option<&Plan>) -> Result<Option<Deviation>> {
        let Request { region, hostile, model, on_trace, .. } = self.request;
        let commands = hostile.iter().cloned().map(Command::Hostile);
        let is_wanted = plan.is_some() || (!hostile.is_empty() && (region.is_none() || model.is_some()));
        if !is_wanted && on_trace.is_none() {
            self.hostile.extend(commands.map(|command| Hostile { command, events: Default::default() }));
            return Ok(None);
        }
        let honest: Vec<_> = self.honest.iter().map(|it| it.command.clone()).collect();
        let honest: Vec<_> = honest.iter().map(|it| self.trace(it, false)).collect::<Result<_>>()?;
        let mut found = Vec::new();
        for command in plan.map(|plan| self.replays(plan)).unwrap_or_default() {
            // A crash, or an error path, changes which calls are made, and gains the attacker nothing by that.
            if let Some(deviation) =
                locate::locate(&honest, &self.trace(&command, true)?).filter(Deviation::reaches_out)
            {
                found.push((command, Some(deviation)));
                break;
            }
        }
        for command in commands {
            let deviation = locate::locate(&honest, &self.trace(&command, true)?);
            found.push((command, deviation));
        }
        for (command, deviation) in &found {
            let told = deviation.as_ref().map_or("no function deviates.".into(), Deviation::to_string);
            self.account.push(format!("In {}, {told}", command.label()));
            let events = deviation.as_ref().map(|it| it.events.clone()).unwrap_or_default();
            self.hostile.push(Hostile { command: command.clone(), events });
        }
        Ok(found.into_iter().find_map(|(_, deviation)| deviation))
    }

    /// The forms of the finding's attack, with the most telling first.
    fn replays(&self, plan: &Plan) -> Vec<Command> {
        let has_decoy = plan.alterations.iter().any(|it| it.value == fuzz::Value::Decoy);
        let is_host = self.request.finding.is_some_and(|it| it.cwe == Some(FORGED_REQUEST));
        // The bare decoy is an address too, and only a confined copy has a loopback network of its own.
        let forms = [
            (true, !is_host),
            (false, has_decoy && runner::Method::chosen().is_ok_and(runner::Method::has_own_network)),
        ];
        forms
            .into_iter()
            .filter(|it| it.1)
            .map(|(escapes, _)| Command::Replay { plan: plan.clone(), escapes })
            .collect()
    }

    /// The innermost call, at or around the deviation, that trusted code makes by name.
    fn delimit(&mut self, deviation: Option<&Deviation>) -> Result<Wrapping> {
        let stack = deviation.map_or(&[][..], |it| &it.stack);
        let located = stack
            .windows(2)
            .map(|it| Region { function: it[0].name.clone(), caller: Some(it[1].name.clone()) });
        if let Some(wrapping) = located.into_iter().find_map(|region| self.wrap(&region).ok()) {
            return Ok(wrapping);
        }
        let remedy = "name a call with `--around FUNCTION`, and its caller with `--in`";
        match (self.request.finding, stack.first()) {
            (Some(finding), _) => {
                if self.hostile.is_empty() {
                    self.account.push(
                        "No run shows an attack through this finding that an allowlist would block, so none is \
                         checked. The region is where the value is used."
                            .into(),
                    );
                }
                let region = likely_region(finding)
                    .with_context(|| format!("no call holds the finding's use; {remedy}"))?;
                self.wrap(&region).map_err(|error| anyhow::anyhow!("{error:#}; {remedy}"))
            }
            (None, Some(function)) => {
                bail!(
                    "`{}` deviates, but trusted code calls neither it nor a caller of it by name; {remedy}",
                    function.name
                )
            }
            (None, None) => {
                bail!("the hostile run does nothing that honest runs do not, so there is nothing to contain")
            }
        }
    }

    /// The model's region, if that passes each check and denies the attack all that the wide one does.
    fn narrow(
        &mut self,
        model: &Llm,
        deviation: Option<&Deviation>,
        wide: &Wrapping,
        wide_learned: &Learned,
    ) -> Result<(Wrapping, Learned)> {
        let deviation = deviation.context("without a hostile run that deviates, none could be checked")?;
        let consultation =
            narrow::Consultation { model, program: self.project.program, deviation, wide: &wide.region };
        let region = consultation.ask(|region| self.wrap(region).is_ok(), self.monitor)?;
        let wrapping = self.wrap(&region)?;
        let learned = self.learn(&wrapping)?;
        let mut needed = wide_learned.denied.iter().filter(|it| deviation.events.contains(it));
        ensure!(
            learned.is_valid() && needed.all(|event| learned.denied.contains(event)),
            "it chose {region}, which did not pass the checks"
        );
        self.account.push(format!("{} narrowed the region, which was {}.", model.name, wide.region));
        Ok((wrapping, learned))
    }
}

fn account(wrapping: &Wrapping, learned: &Learned) -> Vec<String> {
    let Learned { added, checks, retries, .. } = learned;
    let mut lines = vec![format!("The region is {}.", wrapping.region)];
    lines.extend(
        (*retries > 0).then(|| "The list was too tight for an honest run, and was learnt again.".into()),
    );
    let verdict = |has_passed| if has_passed { "passed" } else { "failed" };
    lines.extend(checks.iter().map(|it| format!("{}: {}: {}", verdict(it.has_passed), it.what, it.detail)));
    lines.extend(
        wrapping
            .missed
            .iter()
            .map(|file| format!("warning: a call in a macro or a header of {file} is not contained")),
    );
    let wide = added
        .paths
        .iter()
        .filter(|(_, path)| path.components().all(|it| it.as_os_str() == "." || it.as_os_str() == ".."));
    lines.extend(wide.map(|(access, path)| {
        format!(
            "warning: the region may {access} all under `{}`, wherever the program is started",
            path.display()
        )
    }));
    let (calls, paths, targets) = (added.syscalls.len(), added.paths.len(), added.targets.len());
    lines.push(format!(
        "Review {}. New system calls: {calls}, paths: {paths}, network targets: {targets}.",
        wrapping.header.file
    ));
    lines.push("This is a mitigation: it limits system calls and not memory, so findings stay open.".into());
    lines
}
