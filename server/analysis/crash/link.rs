//! Decides whether a traced value came over the interface, and whether it is one that the fuzzer altered.

use super::injection::{call_doubt, lending};
use super::stack::Stack;
use super::suspect::{Altered, Suspect, class_of, field_path};
use super::trace::{Hop, Origin, Trace};
use super::weights;
use crate::analysis::interface::Interface;
use crate::c::{ExprId, Function, Name, Root, Step, Type};
use crate::finding::{Carrier, Class, Crash};

#[derive(Clone, Debug)]
pub struct Link {
    pub entry: Name,
    pub carrier: Carrier,
    pub class: Option<Class>,
    /// The index of the alteration that it matches.
    pub suspect: Option<usize>,
    /// From the use back to the crossing, or to the load of the altered field.
    pub chain: Vec<Hop>,
    /// Where the last hop's function meets the interface.
    pub origin: Option<Origin>,
    pub score: f32,
}

pub struct Linker<'a> {
    pub interface: &'a Interface<'a>,
    pub stack: &'a Stack<'a>,
    pub crash: &'a Crash,
    pub suspects: &'a [Suspect],
}

impl Linker<'_> {
    pub fn best(&self, trace: &Trace) -> Option<Link> {
        let mut best: Option<Link> = None;
        let mut offer = |hop: usize, score: f32, link: &dyn Fn() -> Link| {
            let score = score - trace.hops[hop].cost;
            if best.as_ref().is_none_or(|best| score > best.score) {
                best = Some(Link { chain: trace.chain(hop), score, ..link() });
            }
        };
        let to_suspect = |index: usize, origin: Option<&Origin>| {
            let suspect = &self.suspects[index];
            let (entry, carrier, class) = (suspect.entry, suspect.carrier(), suspect.class);
            Link {
                entry,
                carrier,
                class,
                suspect: Some(index),
                chain: Vec::new(),
                origin: origin.cloned(),
                score: 0.0,
            }
        };
        for (hop, origin) in &trace.origins {
            let activation = &trace.activations[trace.hops[*hop].activation];
            let function = &activation.function;
            let entries = self.entries(function, activation.level, origin);
            for (index, suspect) in self.suspects.iter().enumerate() {
                if let Some(doubt) = self.matches(suspect, function, origin, &entries, &trace.hops[*hop]) {
                    // Reaching the very call says more than the field alone, however long the way was.
                    let bonus = if let Altered::Field { .. } = suspect.altered {
                        trace.hops[*hop].cost.min(weights::FIELD_AT_CALL_REFUND) + weights::FIELD_AT_CALL
                    } else {
                        0.0
                    };
                    offer(*hop, weights::TO_SUSPECT + suspect.weight() + bonus - doubt, &|| {
                        to_suspect(index, Some(origin))
                    });
                }
            }
            if let (Some(&entry), Some((carrier, class, doubt))) =
                (entries.first(), describe(function, origin, &trace.hops[*hop]))
                && let Some(further) = match self.crash.is_plain() {
                    true => self.doubt_of_block(trace, *hop, origin, entry),
                    false => Some(0.0),
                }
            {
                let score =
                    if self.suspects.is_empty() { weights::TO_CROSSING } else { weights::TO_BYSTANDER };
                let (chain, origin) = (Vec::new(), Some(origin.clone()));
                let link = Link { entry, carrier, class, suspect: None, chain, origin, score: 0.0 };
                offer(*hop, score - doubt - further, &|| link.clone());
            }
        }
        for (hop, Hop { path, activation, .. }) in trace.hops.iter().enumerate() {
            let global = match (path.root, &path.steps[..]) {
                (Root::Global(name), []) => {
                    trace.activations[*activation].function.unit.object(name).map(|it| it.ty)
                }
                _ => None,
            };
            for (index, suspect) in self.suspects.iter().enumerate() {
                if let Some(origin) = lending(suspect, &trace.activations[*activation].function, path) {
                    offer(hop, weights::TO_SUSPECT + suspect.weight(), &|| to_suspect(index, Some(&origin)));
                }
                let is_global = global.is_some()
                    && suspect.is_at_fault()
                    && suspect.altered == Altered::Memory(global.clone());
                if let Some(doubt) =
                    field_doubt(suspect, &path.steps).or(is_global.then_some(weights::GLOBAL_OF_SAME_TYPE))
                {
                    offer(hop, weights::TO_SUSPECT + suspect.weight() - doubt, &|| to_suspect(index, None));
                }
            }
        }
        best
    }

    /// The interface functions, or the callback, through which `origin` is in the attacker's hands.
    fn entries(&self, function: &Function, level: Option<usize>, origin: &Origin) -> Vec<Name> {
        let attack = self.interface.attack;
        match *origin {
            Origin::Result { call, .. } | Origin::Written { call, .. } => {
                self.interface.entries_at(function, call)
            }
            Origin::Parameter { .. } => {
                let is_outermost = |level: usize| self.stack.victims().all(|(other, _)| other <= level);
                let is_exported = !attack.is_outward && attack.compartment.exports(&function.name);
                let is_entry = level.is_some_and(|level| self.stack.is_called_by_attacker(level))
                    || (level.is_none()
                        && self.crash.is_plain()
                        && self.interface.is_handed_over(&function.source, function.name))
                    || (is_exported && level.is_none_or(is_outermost));
                is_entry.then_some(function.name).into_iter().collect()
            }
        }
    }

    /// The doubt that `origin` is where `suspect` crossed, if it can be.
    fn matches(
        &self,
        suspect: &Suspect,
        function: &Function,
        origin: &Origin,
        entries: &[Name],
        hop: &Hop,
    ) -> Option<f32> {
        let at_call = |call: ExprId| match function.callee(call) {
            Some(name) => (name == suspect.entry).then_some(0.0),
            None if entries.contains(&suspect.entry) => Some(0.0),
            // A call through a pointer can be to any callback, or to any module's hook.
            None => (suspect.is_callback != self.interface.attack.is_outward && entries.is_empty())
                .then_some(weights::CALL_THROUGH_POINTER),
        };
        let at_call = |call| Some(at_call(call)? + call_doubt(suspect.call.as_ref(), function, call));
        let is_plain = |steps: &[Step]| steps.iter().all(|step| matches!(step, Step::Index(_)));
        match (&suspect.altered, origin) {
            (Altered::Result, Origin::Result { call, steps }) if steps.is_empty() => at_call(*call),
            (Altered::Pointee(own), Origin::Written { call, argument, steps })
                if own == argument && is_plain(steps) =>
            {
                at_call(*call)
            }
            (Altered::Memory(_), Origin::Written { call, steps, .. }) if is_plain(steps) => {
                Some(at_call(*call)? + weights::ARGUMENT_FOR_OTHER_MEMORY)
            }
            (Altered::Memory(_), Origin::Result { call, steps } | Origin::Written { call, steps, .. })
                if suspect.call.is_some() && steps.contains(&Step::Deref) =>
            {
                at_call(*call)
            }
            (Altered::Field { .. }, Origin::Written { call, .. }) => {
                Some(at_call(*call)? + field_doubt(suspect, &hop.path.steps)?)
            }
            (_, Origin::Parameter { index, steps }) if function.name == suspect.entry => {
                match (&suspect.altered, &steps[..]) {
                    (Altered::Argument(own), []) => (own == index).then_some(0.0),
                    (Altered::Pointee(own), [Step::Deref, rest @ ..]) => {
                        (own == index && is_plain(rest)).then_some(0.0)
                    }
                    _ => field_doubt(suspect, steps),
                }
            }
            _ => None,
        }
    }
}

/// The doubt that a path which ends in `steps` is the altered field, if it can be.
fn field_doubt(suspect: &Suspect, steps: &[Step]) -> Option<f32> {
    let Altered::Field { key, steps: altered, .. } = &suspect.altered else { return None };
    let own = steps.rsplit(|step| *step == Step::Deref).next()?;
    let own = own.iter().rev().filter(|step| !matches!(step, Step::Index(_)));
    if let Some(Step::Address) = steps.last() {
        // The address of an embedded struct hands over each of its fields.
        let inner = altered.iter().rposition(|step| Some(step) == own.clone().nth(1))?;
        return (inner + 1 < altered.len()).then_some(weights::EMBEDDING_STRUCT);
    }
    if altered.is_empty() {
        let is_in_record =
            |step: &Step| matches!(step, Step::Field { record: record @ Some(_), .. } if record == key);
        return own.clone().any(is_in_record).then_some(weights::ANY_FIELD);
    }
    let shared = own.clone().zip(altered.iter().rev()).take_while(|(own, altered)| own == altered).count();
    match shared {
        0 => None,
        _ if shared == altered.len() => Some(0.0),
        // Any struct of the inner type, which may or may not be the embedded one.
        _ if shared == own.count() => Some(weights::FIELD_OF_INNER_TYPE),
        _ => None,
    }
}

/// How a value crosses at `origin`, going by the source alone, with the doubt that the attacker can alter it.
fn describe(function: &Function, origin: &Origin, hop: &Hop) -> Option<(Carrier, Option<Class>, f32)> {
    let unit = &function.unit;
    let (whole, carrier, steps) = match origin {
        Origin::Result { call, steps } => (function.type_of(*call), Carrier::Result, &steps[..]),
        Origin::Parameter { index, steps } => (
            function[function.parameters[*index]].ty.clone(),
            Carrier::Argument { argument: index + 1 },
            &steps[..],
        ),
        Origin::Written { call, argument, steps } => {
            let declared =
                function.signature(*call).and_then(|it| unit.pointee(it.parameters.get(*argument)?));
            if matches!(declared, Some(Type::Const(_))) && !steps.contains(&Step::Deref) {
                return None;
            }
            let passed = unit.pointee(&function.type_of(function.arguments(*call)[*argument]))?;
            (passed, Carrier::OutParameter { argument: argument + 1 }, &steps[..])
        }
    };
    // The type at the end of the steps, and the last struct that was entered through a pointer.
    let (mut ty, mut record, mut is_after_deref) = (whole, None, true);
    for step in steps {
        match step {
            Step::Deref => (ty, is_after_deref) = (unit.pointee(&ty).unwrap_or_default(), true),
            Step::Index(_) if matches!(unit.resolve(&ty), Type::Array(..)) => ty = unit.pointee(&ty)?,
            Step::Field { name, .. } => {
                if std::mem::take(&mut is_after_deref) {
                    record =
                        Some(if let Type::Const(inner) = &ty { inner.declare("") } else { ty.declare("") });
                }
                ty = unit.record(&ty).and_then(|record| unit.field_type(&record, *name)).unwrap_or_default();
            }
            Step::Index(_) | Step::Address => {}
        }
    }
    let is_variable = matches!(hop.path.root, Root::Local(_) | Root::Global(_));
    let depth = steps.iter().filter(|step| **step == Step::Deref).count() as f32;
    Some(match (record, field_path(steps)) {
        (Some(record), field @ Some(_)) => (
            Carrier::Field { record: record.unwrap_or_else(|| "a struct".into()), field },
            Some(Class::Structured),
            weights::FIELD_PER_POINTER * depth,
        ),
        (Some(_), None) => (Carrier::Memory, Some(Class::Structured), weights::INSIDE_STRUCT + depth),
        _ if depth > 0.0 && is_variable && depth <= 1.0 && matches!(carrier, Carrier::Argument { .. }) => {
            (Carrier::Memory, class_of(unit, &ty), weights::BEHIND_ARGUMENT)
        }
        _ if depth > 0.0 => (Carrier::Memory, class_of(unit, &ty), depth),
        _ => (carrier, class_of(unit, &ty), 0.0),
    })
}
