//! From one crash to one finding.

pub(super) mod activation;
mod block;
pub(super) mod confidence;
pub(super) mod cpp;
mod description;
mod dismissal;
pub(super) mod drift;
mod elimination;
mod guard;
pub(super) mod injection;
pub(super) mod interim;
pub(super) mod landmarks;
pub(super) mod link;
pub(super) mod locate;
mod overrun;
pub(super) mod rank;
pub(super) mod search;
pub(super) mod stack;
pub(super) mod suspect;
pub(super) mod trace;
pub(super) mod value;
mod weights;

use std::sync::Arc;

use self::activation::Activations;
use self::confidence::confidence;
use self::description::Description;
use self::drift::Sightings;
use self::guard::Blame;
use self::injection::is_steered;
use self::link::{Link, Linker};
use self::locate::Location;
use self::search::{Candidate, Search};
use self::stack::Stack;
use self::suspect::{Suspect, suspects};
use self::trace::{Hop, Origin, Trace};
use super::{classify, merge};
use crate::analysis::attack::Side;
use crate::analysis::interface::Interface;
use crate::analysis::merge::Keyed;
use crate::analysis::site::{self, Site};
use crate::analysis::steps::{place, place_of};
use crate::c::{ExprKind, Unit};
use crate::finding::{Crash, Evidence, Finding, Role, Status};
use crate::paths::{is_c, is_cpp};
use crate::policy::Policy;

/// How well one attack explains a crash. A crash in the attacker's own code is not explained at all.
pub type Score = f32;

const DISMISSED: Score = -1000.0;
const UNPLACED: Score = -100.0;

pub fn analyze(
    policy: &Policy,
    interface: &Interface,
    crash: &Crash,
    sightings: &Sightings,
) -> (Score, Keyed) {
    let attack = interface.attack;
    let stack = Stack::new(interface.program, policy, attack, crash, sightings);
    let mut units: Vec<Arc<Unit>> =
        stack.levels.iter().filter_map(|it| Some(it.function.as_ref()?.unit.clone())).collect();
    units.dedup_by(|a, b| Arc::ptr_eq(a, b));
    let is_self_inflicted = dismissal::is_self_inflicted(interface, &stack);
    if units.is_empty() && !is_self_inflicted {
        units = interface.units_declaring(crash);
    }
    let mut suspects = suspects(attack, crash, &units);
    suspects.extend(injection::suspect(interface, crash, &units));
    let linker = Linker { interface, stack: &stack, crash, suspects: &suspects };
    let case = Case { policy, interface, crash, stack: &stack, suspects: &suspects };
    if is_self_inflicted && crash.may_be_other_thread {
        let reason = "the log does not show which thread crashed; give that thread's backtrace, with the line that names the signal";
        return (UNPLACED, case.without_site(Status::Open, reason.into()));
    } else if is_self_inflicted {
        let name = stack
            .crashed()
            .and_then(|level| level.name())
            .map_or("its own code".into(), |it| format!("its own `{it}`"));
        let hint = crash.is_plain().then(|| dismissal::untested_result(interface, &stack, crash)).flatten();
        let reason = format!(
            "{} crashed in {name}{}",
            case.attacker(),
            hint.map_or(String::new(), |it| format!(", but {it}"))
        );
        return (DISMISSED, case.without_site(Status::Dismissed, reason));
    }
    let mut activations = Activations::new(&stack, interface);
    let candidates = Search { policy, crash, linker, activations: &mut activations }.run();
    let is_traced =
        candidates.first().and_then(|best| best.link.as_ref()).is_some_and(|link| link.suspect.is_some());
    if crash.filed_as_self_inflicted && !is_traced {
        let reason = "the fuzzer filed it as the attacker's own, and no altered value leads to it";
        return (DISMISSED + 1.0, case.without_site(Status::Dismissed, reason.into()));
    }
    if let Some(analyser) =
        crash.analyser.as_ref().filter(|_| candidates.first().is_none_or(|it| it.link.is_none()))
    {
        if let Some(why) = case.why_unchecked() {
            let reason = format!("{why}, so what {analyser} reports was not checked");
            return (UNPLACED, case.without_site(Status::Open, reason));
        }
        let reason = format!("no value from the interface reaches what {analyser} reports");
        return (DISMISSED + 1.0, case.without_site(Status::Dismissed, reason));
    }
    // What faults on the very value that was planted holds it, though the source does not show how.
    let is_known = is_traced || is_steered(crash) || suspects.iter().any(Suspect::is_at_fault);
    let holds_value = is_known
        && case
            .trustworthy(&activations, &candidates)
            .is_some_and(|it| is_traced || it.fit >= weights::GOOD_FIT);
    if let Some(finding) = (!holds_value).then(|| case.at_boundary()).flatten() {
        return (0.0, finding);
    }
    if let Some(finding) =
        candidates.first().is_none_or(|it| it.link.is_none()).then(|| case.in_cpp()).flatten()
    {
        return (UNPLACED + suspects.len().min(1) as f32, finding);
    }
    match case.trustworthy(&activations, &candidates) {
        Some(best) => (best.score, case.placed(&mut activations, best, &candidates[1..])),
        None => (UNPLACED + suspects.len().min(1) as f32, case.without_unit()),
    }
}

struct Case<'a> {
    policy: &'a Policy,
    interface: &'a Interface<'a>,
    crash: &'a Crash,
    stack: &'a Stack<'a>,
    suspects: &'a [Suspect],
}

impl<'a> Case<'a> {
    /// Only a flow blames the interface for a plain report.
    fn unless_plain(&self, keyed: Keyed) -> Keyed {
        if !self.crash.is_plain() {
            return keyed;
        }
        keyed.map(|it| {
            let unit = it
                .site
                .as_ref()
                .and_then(|it| it.unit.as_ref())
                .map_or("this crash".into(), |it| format!("`{it}`"));
            let is_cpp = self.stack.crashed().is_some_and(|it| it.cpp.is_some());
            let why = if is_cpp { ", since C++ is not analysed" } else { "" };
            let reason = Some(format!("no flow from the interface to {unit} was found{why}"));
            let (attacker, victim, model, check, gap, category, cwe, impact) = Default::default();
            Finding {
                status: Status::Unproved,
                reason,
                attacker,
                victim,
                model,
                check,
                gap,
                category,
                cwe,
                impact,
                ..it
            }
        })
    }

    fn attacker(&self) -> String {
        if self.interface.attack.is_outward {
            self.interface.attack.attacker().into()
        } else {
            "the host".into()
        }
    }

    /// The best candidate, unless nothing links it to a crossing and the report does not single it out.
    fn trustworthy<'c>(
        &self,
        activations: &Activations,
        candidates: &'c [Candidate],
    ) -> Option<&'c Candidate> {
        let text = |it: &Candidate| activations[it.activation].function.text(it.used.operand);
        let is_singled_out = |best: &Candidate| {
            best.fit >= weights::GOOD_FIT && candidates.iter().all(|rival| text(rival) == text(best))
        };
        // With no flow to tell for it, an operand on another line of the statement is a guess.
        let is_on_line = |best: &Candidate| {
            let own = &activations[best.activation];
            let span = own.function[best.used.operand].span;
            !self.crash.is_plain()
                || own.level.is_some_and(|it| self.stack.levels[it].expected.is_at(&own.function, span))
        };
        candidates.first().filter(|best| best.link.is_some() || (is_singled_out(best) && is_on_line(best)))
    }

    /// What is known whether or not the crash can be placed. `cause` is the alteration to blame.
    fn base(&self, file: Option<&str>, cause: Option<&Suspect>) -> Finding {
        let attack = self.interface.attack;
        let prediction =
            self.crash.analyser.as_ref().map(|it| format!("{it} reports it, and no run has confirmed it."));
        Finding {
            origins: vec![self.crash.origin.clone()],
            attacker: Some(attack.attacker().into()),
            victim: Some(attack.victim(self.policy, file).into()),
            model: Some(attack.compartment.model),
            error: self.crash.error.clone(),
            evidence: if self.crash.analyser.is_some() { Evidence::Static } else { Evidence::Fuzzer },
            notes: self.crash.gaps.iter().cloned().chain(prediction).collect(),
            stack: description::frames(self.stack),
            entry: cause.map(|suspect| suspect.entry.to_string()),
            class: cause.and_then(|suspect| suspect.class),
            carrier: cause.map(Suspect::carrier),
            value: cause.and_then(|suspect| Some(suspect.value?.to_string())),
            ..Finding::default()
        }
    }

    /// The finding for a crash whose value was not traced: it blames the likeliest alteration, and says so.
    fn untraced(&self, file: Option<&str>) -> Finding {
        let likeliest = self.suspects.first();
        let mut finding = self.base(file, likeliest);
        if let Some(likeliest) = likeliest
            .filter(|it| !it.is_at_fault() && self.suspects.iter().any(|other| other.order != it.order))
        {
            let note = format!(
                "Several values were altered, and the one at `{}` is only the likeliest cause.",
                likeliest.entry
            );
            finding.notes.insert(0, note);
        }
        if likeliest.is_none() && self.policy.compartments.len() > 1 {
            (finding.attacker, finding.victim, finding.model) = (None, None, None);
        }
        finding
    }

    fn classify_untraced(&self, finding: &mut Finding) {
        classify::consequences(finding, self.crash, self.interface.attack.compartment, self.suspects.first());
    }

    fn without_site(&self, status: Status, reason: String) -> Keyed {
        let mut finding = Finding { status, reason: Some(reason), ..self.untraced(None) };
        if status == Status::Dismissed {
            let own = self.base(None, None);
            (finding.attacker, finding.victim, finding.model) = (own.attacker, own.victim, own.model);
        } else {
            self.classify_untraced(&mut finding);
        }
        injection::complete(self.interface, self.crash, &mut finding);
        merge::by_stack(finding)
    }

    /// The crashed function, if it is known, with no word on which of its values is at fault.
    fn without_unit(&self) -> Keyed {
        let Some((level, function)) = self.stack.victims().next() else {
            return self.without_site(Status::Open, self.why_unplaced());
        };
        let expected = self.stack.levels[level].expected;
        let statements =
            function.ast.stmts().filter(|(_, it)| it.kind.children().is_empty()).map(|it| it.1.span);
        // The head of an `if` or a loop is no statement.
        let heads = function
            .ast
            .exprs()
            .filter(|(_, it)| it.parent.is_none() && it.stmt.is_some())
            .map(|it| it.1.span);
        let is_known = expected.is_exact || expected.is_anchored;
        let span = statements
            .chain(heads)
            .find(|&it| is_known && expected.is_at(function, it))
            .unwrap_or(function.name_span);
        let mut finding = self.untraced(Some(&function.source.name));
        finding.site = Some(place(function, span, Role::Presence, None));
        finding.notes.insert(
            0,
            format!(
                "No value in `{}` could be traced to a crossing, so the unit is not known.",
                function.name
            ),
        );
        self.classify_untraced(&mut finding);
        injection::complete(self.interface, self.crash, &mut finding);
        self.unless_plain(merge::by_site(finding, ""))
    }

    /// The line that crashed, if it is C++.
    fn in_cpp(&self) -> Option<Keyed> {
        let level = self.stack.crashed()?;
        let source = level.cpp.as_ref()?;
        let line = cpp::place(source, level.frame)?;
        let mark = source.slice(line.span).split_whitespace().collect::<String>();
        let (unit, mut finding) = (cpp::unit(source, &line, self.crash), self.untraced(Some(&line.file)));
        let note = match unit {
            Some(_) => {
                "The crash is in C++, so the unit is told by its name, and its way there is not followed."
            }
            None => "The crash is in C++, which is not analysed, so the unit is not known.",
        };
        finding.site = unit.or(Some(line));
        finding.notes.insert(0, note.into());
        self.classify_untraced(&mut finding);
        injection::complete(self.interface, self.crash, &mut finding);
        Some(self.unless_plain(merge::by_site(finding, &mark)))
    }

    fn at_boundary(&self) -> Option<Keyed> {
        let call = self.crash.injection.as_ref()?.call.as_ref();
        let mut finding = self.untraced(call.and_then(|call| call.file.as_deref()));
        injection::place_at_boundary(self.interface, self.crash, &mut finding).then_some(())?;
        self.classify_untraced(&mut finding);
        injection::complete(self.interface, self.crash, &mut finding);
        Some(merge::by_site(finding, "boundary"))
    }

    /// Why the place of another analyser's result was not found, unless that is in another language.
    fn why_unchecked(&self) -> Option<String> {
        let levels = &self.stack.levels;
        let Some((level, file)) = levels.first().and_then(|it| Some((it, it.frame.file.as_ref()?))) else {
            return Some("it names no file in the way of SARIF 2.1.0".into());
        };
        let is_known = self.interface.program.namesakes(file).next().is_some();
        (levels.iter().all(|it| it.location.source().is_none()) && (is_c(file) || is_cpp(file))).then(|| {
            match level.location {
                Location::Ambiguous(_) => self.why_unplaced(),
                _ if is_known => format!("it names no line that `{file}` has"),
                _ => format!("`{file}` is not in the project's C source"),
            }
        })
    }

    fn why_unplaced(&self) -> String {
        let levels = &self.stack.levels;
        let ambiguous = levels.iter().find_map(|level| match &level.location {
            Location::Ambiguous(files) => Some((level.frame.file.as_deref().or(level.name())?, files)),
            _ => None,
        });
        if let Some((path, files)) = ambiguous {
            let files = files.iter().map(|file| format!("`{file}`")).collect::<Vec<_>>().join(" or ");
            format!("`{path}` can be {files}; say which with `path_map` under `[findings]` in the policy")
        } else if levels.is_empty() {
            "the report has no stack".into()
        } else if self.stack.crashed().is_some_and(|it| it.side == Some(Side::Attacker)) {
            "the innermost frames have no names, and can be a callback's; name the binary in `binaries` under `[findings]` in the policy".into()
        } else if levels.iter().all(|level| level.frame.is_sanitizer || level.frame.file.is_none()) {
            "the stack has no source lines; name the binary in `binaries` under `[findings]` in the policy"
                .into()
        } else if let Some(name) = self.stack.crashed().and_then(|level| level.name()) {
            format!("the source of `{name}` was not found, or could not be parsed")
        } else {
            "no function on the stack is in the project's C source".into()
        }
    }

    fn placed(&self, activations: &mut Activations<'a>, best: &Candidate, rivals: &[Candidate]) -> Keyed {
        let link = best.link.as_ref();
        let chain = link.map_or_else(
            || Trace::new(activations, best.activation, best.used.operand).hops.into_iter().take(1).collect(),
            |it| it.chain.clone(),
        );
        let crashed_here = activations[best.activation].level.is_some_and(|level| level == 0);
        let site = site::choose(activations, best, &chain, crashed_here, self.crash.is_plain());
        let suspect = link.and_then(|link| link.suspect).map(|index| &self.suspects[index]);
        let file = Some(site.function.source.name.as_str());
        // A value that the fuzzer left alone is on the way to the crash, but is not its cause.
        let cause = link.filter(|_| suspect.is_some() || self.suspects.is_empty() || is_steered(self.crash));
        let mut finding = if cause.is_some() { self.base(file, suspect) } else { self.untraced(file) };
        let description = Description {
            stack: self.stack,
            activations,
            candidate: best,
            link: cause,
            suspect,
            chain: &chain,
            site: &site,
        };
        if let Some(link) = cause {
            (finding.entry, finding.carrier) = (Some(link.entry.to_string()), Some(link.carrier.clone()));
            let own = self::suspect::class_of(&site.function.unit, &site.function.type_of(site.unit));
            finding.class = classify::refine(link.class.or(own), &site);
        }
        let check = classify::check(&site);
        finding.site = Some(place_of(&site.function, site.unit, site.role));
        finding.boundary = description.boundary();
        finding.path = description.path(self.interface.attack.attacker());
        finding.stack = description.frames();
        let variable = |hop: &Hop| activations[hop.activation].function.name_of(hop.path.root).to_string();
        finding.variables = link.iter().flat_map(|it| &it.chain).map(variable).collect();
        (finding.usage, finding.check) = (Some(site.usage.clone()), Some(check));
        classify::consequences(&mut finding, self.crash, self.interface.attack.compartment, suspect);
        let (confidence, notes) = confidence(self.stack, self.suspects, activations, best, cause, rivals);
        finding.confidence = confidence;
        finding.notes.splice(0..0, notes);

        let (own, level) =
            (activations[best.activation].function.clone(), activations[best.activation].level);
        let function = &*own;
        let expected = level.map(|it| self.stack.levels[it].expected);
        finding.moved_from = match self.stack.victims().next() {
            Some((crashed, _)) if level != Some(crashed) => {
                self.stack.levels[crashed].frame.line.filter(|_| self.crash.is_plain())
            }
            _ => expected.and_then(|it| it.moved_from(function, drift::whole(function, best.used.at))),
        };
        finding.notes.extend(
            finding
                .moved_from
                .map(|it| format!("The report names line {it}, where today's source has no use that fits.")),
        );
        if link.is_none() && self.crash.is_plain() {
            return self.unless_plain(merge::by_site(finding, &mark(activations, &site, cause)));
        }

        if self.judge_guard(&mut finding, &description, expected) == Blame::Refuted {
            return self.placed(activations, &Candidate { link: None, ..best.clone() }, &[]);
        }
        injection::complete(self.interface, self.crash, &mut finding);
        merge::by_site(finding, &mark(activations, &site, cause))
    }
}

/// What tells this use from others of the same value in the same function, and survives edits and guards.
fn mark(activations: &Activations, site: &Site, link: Option<&Link>) -> String {
    let accessed = site.used.and_then(|used| match site.function[used.at].kind {
        ExprKind::Member { field, .. } => Some(field.as_str()),
        _ => None,
    });
    let crossing = link.and_then(|link| match (link.origin.as_ref()?, link.chain.last()?) {
        (&Origin::Result { call, .. }, hop) => {
            let function = &activations[hop.activation].function;
            let namesakes = function.calls().filter(|&other| function.callee(other) == function.callee(call));
            Some(format!("{} {}", function.name, namesakes.take_while(|&other| other != call).count()))
        }
        _ => None,
    });
    let usage = serde_json::to_string(&site.usage).unwrap_or_default();
    format!("{usage} {} {}", accessed.unwrap_or_default(), crossing.unwrap_or_default())
}
