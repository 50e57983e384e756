//! What follows from knowing exactly what civguard's own fuzzer altered.

use std::sync::Arc;

use super::landmarks::line_for;
use super::suspect::{Altered, Suspect};
use super::trace::Origin;
use super::value::Value;
use super::weights;
use crate::analysis::attack::Attack;
use crate::analysis::interface::Interface;
use crate::analysis::steps::{place, place_of};
use crate::c::{ExprId, Function, Name, Path, Step, Type, Unit};
use crate::finding::plan;
use crate::finding::{
    Capability, Carrier, Category, Check, Class, Confidence, Crash, Fault, Finding, Frame, Place, Role,
    Status,
};
use crate::policy::Goal;

/// Whether `attack` can be the one behind `crash`.
pub fn is_possible(attack: Attack, crash: &Crash) -> bool {
    let mut plans = crash.injection.iter().map(|injection| &injection.plan);
    plans.all(|plan| plan.compartment == attack.compartment.name && plan.attacker == attack.attacker())
}

/// Whether an altered number has only led the victim to a NULL, which the attacker then gave it in earnest.
pub fn is_steered(crash: &Crash) -> bool {
    let is_null = crash.fault == Fault::BadAddress && crash.address.is_some_and(|address| address < 4096);
    is_null && crash.injection.as_ref().is_some_and(|injection| injection.class == Some(Class::Scalar))
}

/// The one value that is to blame. `None` where a call was skipped or repeated.
pub fn suspect(interface: &Interface, crash: &Crash, units: &[Arc<Unit>]) -> Option<Suspect> {
    let injection = crash.injection.as_ref()?;
    let cause = injection.plan.cause()?;
    let entry = Name::from(&cause.function);
    let is_inscribed = cause.value == plan::Value::Decoy && injection.value.is_none();
    let is_inside = cause.value == plan::Value::Filled || is_inscribed || cause.path.contains("->");
    let altered = match injection.carrier.as_ref()? {
        Carrier::Result => Altered::Result,
        Carrier::Argument { argument } => Altered::Argument(argument.checked_sub(1)?),
        Carrier::OutParameter { argument } if is_inside => Altered::Lent(argument.checked_sub(1)?),
        Carrier::OutParameter { argument } => Altered::Pointee(argument.checked_sub(1)?),
        Carrier::Memory => {
            let global = cause.path.strip_prefix("::").map(Name::from);
            Altered::Memory(global.and_then(|name| units.iter().find_map(|unit| Some(unit.object(name)?.ty))))
        }
        Carrier::Field { record, field } => {
            let program = interface.program;
            let others = program.files_mentioning(entry).take(4).map(|source| program.unit_of(source));
            let mut all = units.iter().cloned().chain(others);
            let known = all.find_map(|unit| steps(&unit, record, field.as_deref()?));
            let (key, steps) = known.unwrap_or_default();
            Altered::Field { record: record.clone(), key, steps, is_layout_same: true }
        }
    };
    let (value, class) = (injection.value.map(Value::whole), injection.class);
    let fit = |it: Value| it.fit(crash, class != Some(Class::Scalar), class != Some(Class::Pointer));
    Some(Suspect {
        entry,
        is_callback: injection.is_callback,
        altered,
        class,
        value,
        fit: value.map_or(0.0, fit),
        prior: 0.0,
        order: 0,
        call: injection.call.clone(),
    })
}

/// The key of the struct that `record` names, and the steps to its `field`.
fn steps(unit: &Unit, record: &str, field: &str) -> Option<(Option<Name>, Vec<Step>)> {
    let mut ty = unit.type_called(Name::from(record.rsplit(' ').next()?))?;
    let key = unit.record(&ty)?.key;
    let mut steps = Vec::new();
    for name in field.split('.').map(Name::from) {
        while let Type::Array(element, _) = unit.resolve(&ty) {
            ty = (*element).clone();
        }
        let record = unit.record(&ty)?;
        steps.push(Step::Field { record: Some(record.key), name });
        ty = unit.field_type(&record, name)?;
    }
    Some((Some(key), steps))
}

/// The doubt that `call` is the one that crossed. It is no veto, since the function may have been edited.
pub fn call_doubt(crossed: Option<&Frame>, function: &Function, call: ExprId) -> f32 {
    let Some(crossed) = crossed else { return 0.0 };
    if crossed.function.as_deref() != Some(&function.name) {
        return weights::CALL_IN_OTHER_FUNCTION;
    }
    let distance = |call: ExprId| {
        let place = place_of(function, call, Role::Presence);
        let (line, saved) =
            (crossed.line.unwrap_or_default(), |line| line_for(crossed, &function.source, line));
        saved(place.line).saturating_sub(line).max(line.saturating_sub(saved(place.end_line)))
    };
    let namesakes = function.calls().filter(|&other| function.callee(other) == function.callee(call));
    if namesakes.map(distance).min() == Some(distance(call)) { 0.0 } else { weights::CALL_ON_OTHER_LINE }
}

/// The call in `function` at which the pointer at `path` was lent, if that is how `suspect` crossed.
pub fn lending(suspect: &Suspect, function: &Function, path: &Path) -> Option<Origin> {
    let Altered::Lent(argument) = suspect.altered else { return None };
    let call = crossing_call(function, suspect.call.as_ref()?, &suspect.entry)?;
    let lent = function.path(function.uncast(*function.arguments(call).get(argument)?))?;
    lent.is_same(path).then(|| Origin::Written { call, argument, steps: Vec::new() })
}

fn crossing_call(function: &Function, crossed: &Frame, entry: &str) -> Option<ExprId> {
    let is_crossing = |&call: &ExprId| {
        function.callee(call).is_none_or(|name| name == entry)
            && call_doubt(Some(crossed), function, call) == 0.0
    };
    function.calls().filter(is_crossing).min_by_key(|&call| function.callee(call).is_none())
}

/// For a value that the source does not lead from the crash back to: its boundary stands in for the site.
/// Returns false where that holds a whole struct, and not the value itself.
pub fn place_at_boundary(interface: &Interface, crash: &Crash, finding: &mut Finding) -> bool {
    // What a decoy needs is containment, and that goes around the call that takes it.
    let is_decoy = crash.error.as_deref() == Some("decoy");
    let Some(injection) = crash.injection.as_ref().filter(|_| !is_decoy) else { return false };
    let is_held = !matches!(injection.carrier, None | Some(Carrier::Field { .. } | Carrier::Memory));
    let held = injection.plan.cause().filter(|_| is_held).and_then(|cause| boundary(interface, crash, cause));
    let Some((place, check)) = held else { return false };
    (finding.site, finding.check, finding.confidence) = (Some(place), Some(check), Confidence::Medium);
    let note = "The source does not show the value's way to the crash, so the site is where it crosses.";
    finding.notes.insert(0, note.into());
    true
}

/// Puts what the fuzzer knows over what the analysis has inferred.
pub fn complete(interface: &Interface, crash: &Crash, finding: &mut Finding) {
    let Some((injection, cause)) = crash.injection.as_ref().and_then(|it| Some((it, it.plan.cause()?)))
    else {
        return;
    };
    if finding.path.is_empty() || finding.boundary.is_none() {
        (finding.entry, finding.carrier) = (Some(cause.function.clone()), injection.carrier.clone());
    }
    finding.class = finding.class.or(injection.class);
    if finding.boundary.is_none() && finding.site.is_some() {
        finding.boundary = boundary(interface, crash, cause).map(|(place, _)| place);
    }
    if finding.site.as_ref().is_some_and(|site| site.unit.is_some()) {
        finding.confidence = finding.confidence.max(Confidence::Medium);
    }
    finding.notes.retain(|note| finding.boundary.is_none() || !note.ends_with("boundary is not known."));
    match cause.value {
        _ if cause.second_fetch || cause.value == plan::Value::Lengthened => {
            finding.category = Some(Category::DoubleFetch)
        }
        plan::Value::Skip | plan::Value::Repeat => finding.category = Some(Category::Order),
        _ => {}
    }
    finding.is_of_text = matches!(cause.value, plan::Value::Filled | plan::Value::Lengthened);
    finding.is_forged_stream = injection.class == Some(Class::Handle)
        && cause.path.ends_with("->_lock")
        && interface.attack.compartment.protects_memory();
    let is_chosen = injection.controls_address == Some(true);
    for capability in &mut finding.capabilities {
        let (plain, arbitrary) = match capability {
            Capability::Read | Capability::ArbitraryRead => (Capability::Read, Capability::ArbitraryRead),
            Capability::Write | Capability::ArbitraryWrite => (Capability::Write, Capability::ArbitraryWrite),
            Capability::Execute | Capability::ArbitraryExecute => {
                (Capability::Execute, Capability::ArbitraryExecute)
            }
            Capability::Allocator if crash.hit_canary() => (Capability::Allocator, Capability::ArbitraryFree),
            _ => continue,
        };
        *capability = if is_chosen { arbitrary } else { plain };
    }
    if crash.error.as_deref() == Some("decoy") {
        // CWE's "OS command injection", "process control", "server-side request forgery", and "external control
        // of a file name or path".
        let taker = crash.stack.first().and_then(|frame| frame.function.as_deref()).unwrap_or_default();
        let cwe = match taker {
            _ if ["system", "popen", "exec", "posix_spawn"].iter().any(|it| taker.starts_with(it)) => 78,
            "dlopen" => 114,
            "connect" | "sendto" => 918,
            _ => 73,
        };
        (finding.cwe, finding.value, finding.category) = (Some(cwe), None, None);
        let goals = [Goal::Confidentiality, Goal::Integrity];
        finding.impact =
            goals.into_iter().filter(|it| interface.attack.compartment.protect.contains(it)).collect();
        finding
            .path
            .iter_mut()
            .filter(|it| it.function == taker)
            .for_each(|it| it.action = "acts on it".into());
        let status = if finding.status == Status::Guarded { Status::Open } else { finding.status };
        (finding.status, finding.check, finding.capabilities) = (status, None, Vec::new());
        finding.notes.push(format!(
            "Nothing crashes, but `{taker}` is given the string when {}. No oracle can judge it; \
             `civguard contain --id` is a mitigation.",
            injection.plan
        ));
    } else if crash.hit_canary() {
        finding
            .notes
            .push(format!("Nothing crashes, but the victim uses its own memory when {}.", injection.plan));
    } else {
        finding.notes.push(format!("It crashes when {}.", injection.plan));
    }
    finding.notes.extend(match injection.reproduces {
        Some(true) => None,
        Some(false) => Some("The crash did not come again when its plan was replayed.".into()),
        None => Some("The campaign was interrupted before the plan could be replayed.".into()),
    });
}

/// The victim's call that crossed or the parameter that took the value, and the check that fits it there.
fn boundary(interface: &Interface, crash: &Crash, cause: &plan::Alteration) -> Option<(Place, Check)> {
    let injection = crash.injection.as_ref()?;
    let (program, attack) = (interface.program, interface.attack);
    let number = cause.path.trim_start_matches(['*', '(']).strip_prefix("arg");
    let digits = number.and_then(|rest| rest.split(|it: char| !it.is_ascii_digit()).next());
    let argument = digits.and_then(|it| it.parse::<usize>().ok()?.checked_sub(1));
    let check = |unit: &Unit, ty: &Type| match injection.class {
        Some(Class::Scalar) => Check::Domain,
        Some(Class::Handle) => Check::Format,
        _ if cause.value == plan::Value::Filled || unit.is_string(ty) => Check::String,
        _ => Check::Mapped,
    };
    if injection.is_callback == attack.is_outward {
        let entry = Name::from(&cause.function);
        // Several files may have a static function of that name, and the stack tells which has run.
        let is_on_stack = |file: &str, is_own: bool| {
            crash.stack.iter().any(|it| {
                it.file.as_deref() == Some(file) && (!is_own || it.function.as_ref() == Some(&cause.function))
            })
        };
        let namesakes = program.files_defining(entry).filter(|source| attack.is_victims(source));
        let source =
            namesakes.min_by_key(|it| (!is_on_stack(&it.name, true), !is_on_stack(&it.name, false)))?;
        let function = program.function(source, entry, None)?;
        let parameter = &function[*function.parameters.get(argument?)?];
        let place = place(&function, parameter.span, Role::Presence, Some(parameter.name.to_string()));
        return Some((place, check(&function.unit, &parameter.ty)));
    }
    let crossed = injection.call.as_ref()?;
    let source = program.source(crossed.file.as_ref()?).filter(|source| attack.is_victims(source))?;
    let name = Name::from(crossed.function.as_ref()?);
    let written = || program.written_functions(source, |own, _| own == name).pop()?.function;
    let function = program.function(source, name, None).or_else(written)?;
    let call = crossing_call(&function, crossed, &cause.function)?;
    let held = argument.map_or(Some(call), |index| function.arguments(call).get(index).copied())?;
    Some((place_of(&function, held, Role::Presence), check(&function.unit, &function.type_of(held))))
}
