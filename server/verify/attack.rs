//! Gates 4 and 5: the finding's plan no longer crashes, and nor does any other value at its crossing.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::runs::Search;
use super::tester::Tester;
use super::{Depth, Subject, Tree, risk};
use crate::analysis;
use crate::c::Program;
use crate::checks::{Amount, Contracts, Requirement, Shape};
use crate::finding::plan::Alteration;
use crate::finding::{Access, Crash, Fault, Finding, Frame, Gate, GateName, Place};
use crate::fuzz::{Aim, Ending, Options, Plan, Run, Value};
use crate::policy::Policy;

/// The most runs that the search around one crossing takes.
const MOST_RUNS: u64 = 4000;
/// The same where a variant has crashed already, and the search only adds counter-examples.
const FURTHER_RUNS: u64 = 400;
/// How far after a pointer an access through it can lie.
const REACH: u64 = 1 << 16;
const LONGEST_QUOTE: usize = 100;
const MOST_NEW_CALLERS: usize = 8;

pub struct Attacked {
    pub replay: Gate,
    pub variants: Gate,
    /// A replay crashes, but no longer at the site, or another of the finding's crashes is gone.
    pub is_partial: bool,
    pub survivors: Vec<Crash>,
    pub risk: Option<String>,
    /// For each plan, its replay and its variants.
    pub runs: Vec<(Run, Vec<Run>)>,
}

impl Attacked {
    pub fn not_run() -> Self {
        let why = "There is no plan to replay.";
        Self {
            replay: Gate::not_run(GateName::Replay, why),
            variants: Gate::not_run(GateName::Variants, why),
            is_partial: false,
            survivors: Vec::new(),
            risk: None,
            runs: Vec::new(),
        }
    }
}

/// Whether the crash needs a pointer to memory that is there, which only a check of ownership can tell from the right one.
pub fn is_mapped_but_wrong(crash: &Crash, program: &Program, policy: &Policy) -> bool {
    let Some((injection, cause)) = crash.injection.as_ref().and_then(|it| Some((it, it.plan.cause()?)))
    else {
        return false;
    };
    let is_through_it =
        injection.value.zip(crash.address).is_some_and(|(value, at)| at.wrapping_sub(value) < REACH);
    match cause.value {
        _ if crash.hit_canary() => true,
        _ if cause.second_fetch => false,
        // These are mapped in part. They count where all that is accessed is there, and its contents are wrong.
        Value::ReadOnly | Value::CutShort | Value::Unterminated => {
            crash.fault == Fault::BadFree || (crash.fault != Fault::OutOfBounds && !is_through_it)
        }
        Value::Long | Value::Format => crash.fault == Fault::BadFree,
        Value::Number(_) | Value::Add(_) | Value::Max => is_checked_length(crash, program, policy),
        value => value.is_mapped_but_wrong(),
    }
}

/// Whether the crash is a read past an object's end, for a length that an oracle has found to be mapped.
fn is_checked_length(crash: &Crash, program: &Program, policy: &Policy) -> bool {
    let is_overread = (crash.access, crash.fault) == (Some(Access::Read), Fault::OutOfBounds);
    // The sanitizer stops at the read. What that hides is looked for with a buffer that is large enough.
    let finding =
        is_overread.then(|| analysis::findings(program, policy, std::slice::from_ref(crash)).pop()).flatten();
    let Some(site) = finding.and_then(|it| it.site) else { return false };
    let function = program.source(&site.file).and_then(|it| program.function_at(it, site.span.start));
    function.is_some_and(|function| {
        let contracts = Contracts::new(program, policy);
        let earlier = function.calls().filter(|&it| function[it].span.end <= site.span.start);
        earlier.filter_map(|it| contracts.stated(&function, it)).flat_map(|it| it.proves()).any(|proved| {
            let mut operands =
                proved.amounts().into_iter().flat_map(Amount::leaves).filter_map(Amount::operand);
            matches!(proved, Requirement::Memory { shape: Shape::Readable | Shape::Writable, .. })
                && operands.any(|it| Some(function.text(it)) == site.unit)
        })
    })
}

pub fn with_saved_lines(tree: &Tree, mut crash: Crash) -> Crash {
    analysis::set_landmarks(&tree.program, &mut crash, false);
    let call = crash.injection.as_mut().and_then(|it| it.call.as_mut());
    for Frame { file, line, column, .. } in crash.stack.iter_mut().chain(call) {
        let source = file.as_ref().and_then(|file| tree.program.source(file));
        if let Some((source, line)) = source.zip(line.as_mut()).filter(|(_, line)| **line > 0) {
            let saved = source.saved_line(*line).1;
            column.take_if(|_| saved != *line);
            *line = saved;
        }
    }
    crash
}

impl Tester<'_> {
    /// `announce` is told of each gate that begins.
    pub fn attack(
        &mut self,
        subject: &Subject,
        after: &Tree,
        announce: &dyn Fn(GateName),
    ) -> Result<Attacked> {
        let mut attacked = Attacked::not_run();
        announce(GateName::Replay);
        attacked.replay = Gate::passed(GateName::Replay, "The plan is carried out, and no longer crashes.");
        let (mut replays, mut is_narrowed) = (Vec::new(), false);
        for plan in &subject.plans {
            let run = self.replay(plan, after)?;
            if let Some(missed) = missed(&run) {
                let detail = format!(
                    "The attack was not carried out: the program no longer gets to where {}.",
                    run.plan.alterations[missed]
                );
                attacked.replay = Gate::failed(GateName::Replay, detail);
                attacked.variants = Gate::not_run(GateName::Variants, "The attack cannot be carried out.");
                return Ok(attacked);
            }
            match (run.ending, &run.crash) {
                (Ending::Crashed, Some(crash)) if is_residual(crash, after) => is_narrowed = true,
                (Ending::Crashed, crash) => {
                    let now = crash.as_ref().and_then(|it| self.place(it, after)?.site);
                    let has_moved = now.is_some_and(|now| has_moved(&subject.finding, &now, after));
                    let still = if has_moved { "The crash has only moved" } else { "It still crashes" };
                    let detail = format!("{still}: {}", describe(&run.plan, crash.as_ref(), after));
                    attacked.is_partial |= has_moved;
                    attacked.replay = Gate::failed(GateName::Replay, detail);
                    attacked.survivors.extend(crash.clone().map(|it| with_saved_lines(after, it)));
                    continue;
                }
                _ => {}
            }
            replays.push(run);
        }
        if attacked.replay.has_failed() {
            attacked.is_partial |= !replays.is_empty();
            attacked.variants = Gate::not_run(GateName::Variants, "The plan itself still crashes.");
            return Ok(attacked);
        } else if is_narrowed {
            attacked.replay.detail =
                "The plan still gets through, with memory that is mapped but wrong.".into();
        }
        announce(GateName::Variants);
        self.vary(subject, after, replays, &mut attacked)?;
        Ok(attacked)
    }

    /// Follows the crossing where the patch has made fewer calls of it, or has put it in a helper.
    fn replay(&mut self, plan: &Plan, after: &Tree) -> Result<Run> {
        let mut run = self.run(plan)?;
        'moved: while let Some(index) = missed(&run) {
            let old = run.plan.alterations[index].clone();
            for caller in [old.caller.clone()].into_iter().chain(helpers(after, &old).into_iter().map(Some)) {
                for call in BTreeSet::from([old.call, 1, 0]).into_iter().rev() {
                    let mut plan = run.plan.clone();
                    plan.alterations[index] = Alteration { caller: caller.clone(), call, ..old.clone() };
                    let again = self.run(&plan)?;
                    if again.fired[..=index].iter().all(|&it| it) {
                        run = again;
                        continue 'moved;
                    }
                }
            }
            break;
        }
        Ok(run)
    }

    fn vary(
        &mut self,
        subject: &Subject,
        after: &Tree,
        replays: Vec<Run>,
        into: &mut Attacked,
    ) -> Result<()> {
        let (mut crashes, mut count) = (Vec::new(), 0);
        for replay in replays {
            let is_skipped = self.depth == Depth::Quick && is_steering(&replay.plan, &subject.finding);
            let variants = if is_skipped { Vec::new() } else { self.variants(&replay.plan)? };
            let mut known =
                variants.iter().filter(|it| it.ending == Ending::Crashed).flat_map(|it| &it.crash);
            let has_failed =
                known.any(|it| self.is_through(subject, &replay.plan, it, after) && !is_residual(it, after));
            let runs = if has_failed { FURTHER_RUNS } else { MOST_RUNS };
            let search = self.search_around(subject, &replay.plan, after, runs)?;
            let masked = match variants.iter().chain([&replay]).any(|it| !it.refusals.is_empty()) {
                true if !is_skipped => self.with_large_buffers(&replay.plan)?,
                _ => Vec::new(),
            };
            count += (variants.len() + masked.len()) as u64 + search.runs;
            let crashed =
                variants.iter().chain(&masked).chain([&replay]).filter(|run| run.ending == Ending::Crashed);
            for run in crashed.clone().filter(|run| run.crash.is_none()) {
                into.variants = Gate::failed(
                    GateName::Variants,
                    format!("It still crashes: {}", describe(&run.plan, None, after)),
                );
            }
            let found = crashed.filter_map(|run| run.crash.as_ref()).chain(&search.crashes);
            crashes.extend(found.filter(|it| self.is_through(subject, &replay.plan, it, after)).cloned());
            into.runs.push((replay, variants));
        }
        let (residual, mut survivors): (Vec<_>, Vec<_>) =
            crashes.into_iter().partition(|it| is_residual(it, after));
        let mut seen = BTreeSet::new();
        survivors.retain(|crash| seen.insert(crash.origin.clone()));
        let plan_of = |crash: &Crash| crash.injection.as_ref().map(|it| it.plan.clone());
        into.risk = risk::of_crashes(&residual);
        if let Some((crash, plan)) = survivors.first().and_then(|it| Some((it, plan_of(it)?))) {
            into.variants = Gate::failed(
                GateName::Variants,
                format!("Another value still crashes: {}", describe(&plan, Some(crash), after)),
            );
        } else if !into.variants.has_failed() {
            let rest = if residual.is_empty() {
                "none crashes or reaches a canary through the value"
            } else {
                "only mapped-but-wrong values get through"
            };
            into.variants =
                Gate::passed(GateName::Variants, format!("In {count} runs at this crossing, {rest}."));
        }
        into.survivors = survivors.into_iter().map(|crash| with_saved_lines(after, crash)).collect();
        Ok(())
    }

    /// Every call of the crossing in the patched code, since the plan's own may now be the one that is checked.
    fn search_around(
        &mut self,
        subject: &Subject,
        plan: &Plan,
        after: &Tree,
        runs: u64,
    ) -> Result<Arc<Search>> {
        if self.depth == Depth::Quick {
            return Ok(Arc::default());
        }
        let (finding, mut options) = (&subject.finding, Options::around(plan));
        if let Some(aim) =
            Aim::at(after.now(finding).unwrap_or(finding)).filter(|_| is_steering(plan, finding))
        {
            (options.aims, options.starts) = (vec![aim], vec![plan.clone()]);
        }
        // A search takes in the call's result and all its arguments anyway, so those share one.
        options.aims.iter_mut().for_each(|aim| _ = aim.path.take_if(|it| is_whole_value(it)));
        self.search(&options, runs)
    }

    fn place(&self, crash: &Crash, after: &Tree) -> Option<Finding> {
        let analyse = || {
            Ok(analysis::findings(&after.program, &after.policy, &[with_saved_lines(after, crash.clone())])
                .pop())
        };
        self.runs.placed.once(crash.origin.clone(), analyse).ok()?
    }

    /// Whether the crash comes of the subject's value, and not of another call's. In doubt it does.
    fn is_through(&self, subject: &Subject, plan: &Plan, crash: &Crash, after: &Tree) -> bool {
        let (Some(injection), Some(placed)) = (&crash.injection, self.place(crash, after)) else {
            return true;
        };
        let Some((cause, own)) = injection.plan.cause().zip(plan.cause()) else { return true };
        let finding = after.now(&subject.finding).unwrap_or(&subject.finding);
        let is_same_slot = (&cause.function, &cause.path) == (&own.function, &own.path);
        if !is_same_slot && (&placed.entry, &placed.carrier) != (&finding.entry, &finding.carrier) {
            return false;
        }
        let Some((crossing, own_crossing)) = placed.boundary.as_ref().zip(finding.boundary.as_ref()) else {
            return true;
        };
        // A plan that only steers the program to the value has other values, which lead elsewhere.
        if finding.entry.as_ref() != Some(&own.function) {
            return crossing.is_at(own_crossing);
        }
        let is_at = |place: &Option<Place>, other: &Place| place.as_ref().is_some_and(|it| it.is_at(other));
        let is_anothers = || {
            let mut others = after.findings.iter().filter(|it| !it.origins.is_empty() && it.id != finding.id);
            others.any(|it| is_at(&it.boundary, crossing))
        };
        let is_same_site = placed.site.as_ref().is_some_and(|site| is_at(&finding.site, site));
        crossing.is_at(own_crossing)
            || (!is_anothers() && (is_same_site || self.is_new_line(crossing, after)))
    }

    /// Whether the patch has written the line.
    fn is_new_line(&self, place: &Place, after: &Tree) -> bool {
        let texts =
            self.before.and_then(|it| it.program.text(&place.file)).zip(after.program.text(&place.file));
        texts.is_some_and(|(old, new)| {
            let line = new.split(|&it| it == b'\n').nth(place.line as usize - 1).unwrap_or_default();
            !old.split(|&it| it == b'\n').any(|it| it.trim_ascii() == line.trim_ascii())
        })
    }
}

/// Whether the plan only steers the program to the crossing whose value is at fault.
fn is_steering(plan: &Plan, finding: &Finding) -> bool {
    plan.cause().map(|it| &it.function) != finding.entry.as_ref()
}

/// Whether an alteration's path is `result`, or an argument such as `arg2`.
fn is_whole_value(path: &str) -> bool {
    path == "result" || path.strip_prefix("arg").is_some_and(|it| it.parse::<u32>().is_ok())
}

/// Whether the crash is a risk that a narrowed patch leaves. Its lines are those of `tree`.
fn is_residual(crash: &Crash, tree: &Tree) -> bool {
    is_mapped_but_wrong(&with_saved_lines(tree, crash.clone()), &tree.program, &tree.policy)
}

fn has_moved(finding: &Finding, now: &Place, after: &Tree) -> bool {
    let line = after.program.source(&now.file).map_or(now.line, |it| it.saved_line(now.line).1);
    finding.site.as_ref().is_some_and(|site| site.function != now.function || site.line != line)
}

/// The first alteration that did not happen, unless a guard has refused one before it.
fn missed(run: &Run) -> Option<usize> {
    run.fired
        .iter()
        .position(|&it| !it)
        .filter(|&index| index == 0 || (run.refusals.is_empty() && run.ending != Ending::Crashed))
}

/// The functions that call the altered one, and that its former caller calls.
fn helpers(tree: &Tree, alteration: &Alteration) -> Vec<String> {
    let program = &tree.program;
    let Some(caller) = alteration.caller.as_deref() else { return Vec::new() };
    let callers =
        program.files_defining(caller.into()).filter_map(|it| program.function(it, caller.into(), None));
    let callees = callers.flat_map(|it| {
        let names: Vec<_> = it.calls().filter_map(|call| it.callee(call)).collect();
        names.into_iter().filter_map(move |name| program.definition(name, &it))
    });
    let crossing = callees
        .filter(|it| it.calls().any(|call| it.callee(call).is_some_and(|name| name == alteration.function)));
    BTreeSet::from_iter(crossing.map(|it| it.name.to_string())).into_iter().take(MOST_NEW_CALLERS).collect()
}

/// "SEGV in `show` (src/app.c:12, `n = image->width;`) when `result` is NULL at call 1 of `pix_open` from `show`."
///
/// The line's number is that of the patched file, which the reader may not have, so its text is given too.
fn describe(plan: &Plan, crash: Option<&Crash>, tree: &Tree) -> String {
    let error = crash.and_then(|it| it.error.as_deref()).unwrap_or("a fault");
    let mut frames = crash.into_iter().flat_map(|it| &it.stack).filter(|it| !it.is_sanitizer);
    let place = frames.find_map(|it| {
        let file = it.file.as_ref().filter(|file| !file.starts_with(['/', '.']))?;
        let (line, text) = (it.line?, tree.program.text(file).unwrap_or_default());
        let code = text.split(|&it| it == b'\n').nth((line as usize).checked_sub(1)?).map(<[u8]>::trim_ascii);
        let code = code.filter(|it| (1..=LONGEST_QUOTE).contains(&it.len()) && !it.contains(&b'`'));
        let code = code.map(|it| format!(", `{}`", String::from_utf8_lossy(it))).unwrap_or_default();
        Some(format!(" in `{}` ({file}:{line}{code})", it.function.as_ref()?))
    });
    format!("{error}{} when {plan}.", place.unwrap_or_default())
}
