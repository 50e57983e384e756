//! The values that the fuzzer altered, in the source's terms. One of them caused the crash.

use std::sync::Arc;

use super::value::Value;
use super::weights;
use crate::analysis::attack::Attack;
use crate::c::{Name, Step, Type, Unit};
use crate::finding::{Alteration, Carrier, Class, Crash, Crossing, Frame, Target};

/// Earlier alterations of a long run are not looked at.
const MOST_ALTERATIONS: usize = 256;
/// How far a field may have moved since the crash, beyond the change in the size of its struct.
const LAYOUT_SLACK: u64 = 16;

#[derive(Clone, Debug)]
pub struct Suspect {
    pub entry: Name,
    pub is_callback: bool,
    pub altered: Altered,
    pub class: Option<Class>,
    /// `None` where the log allows several.
    pub value: Option<Value>,
    /// How well the value explains the fault.
    pub fit: f32,
    /// Less than 0 where it is doubtful that this very thing was altered.
    pub prior: f32,
    pub order: usize,
    /// The call that crossed, where that is known.
    pub call: Option<Frame>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Altered {
    Result,
    Argument(usize),
    /// What an argument points to, which is no struct.
    Pointee(usize),
    /// The inside of a buffer or a stream that the victim has lent as this argument.
    Lent(usize),
    /// `steps` are empty where the field is not known. The key is `None` where the struct is opaque.
    Field {
        record: String,
        key: Option<Name>,
        steps: Vec<Step>,
        is_layout_same: bool,
    },
    /// Something that the call was not given, with its type where the log has it.
    Memory(Option<Type>),
}

impl Suspect {
    pub fn weight(&self) -> f32 {
        self.fit + self.prior
    }

    pub fn is_at_fault(&self) -> bool {
        self.fit >= weights::AT_FAULT
    }

    pub fn carrier(&self) -> Carrier {
        match &self.altered {
            Altered::Result => Carrier::Result,
            Altered::Argument(index) => Carrier::Argument { argument: index + 1 },
            Altered::Pointee(index) | Altered::Lent(index) => Carrier::OutParameter { argument: index + 1 },
            Altered::Field { record, steps, .. } => {
                Carrier::Field { record: record.clone(), field: field_path(steps) }
            }
            Altered::Memory(_) => Carrier::Memory,
        }
    }
}

/// `uri.path`, from the steps after the last dereference.
pub fn field_path(steps: &[Step]) -> Option<String> {
    let own = steps.rsplit(|step| *step == Step::Deref).next()?;
    let names = own.iter().filter_map(|step| match step {
        Step::Field { name, .. } => Some(name.as_str()),
        _ => None,
    });
    Some(names.collect::<Vec<_>>().join(".")).filter(|path| !path.is_empty())
}

/// The values that the log shows as altered, the likeliest cause first. Types are looked up in `units`, in order.
pub fn suspects(attack: Attack, crash: &Crash, units: &[Arc<Unit>]) -> Vec<Suspect> {
    let all = crash
        .crossings
        .iter()
        .enumerate()
        .flat_map(|(at, it)| it.alterations.iter().map(move |own| (at, own)));
    let mut all: Vec<(usize, &Alteration)> = all.collect();
    all.sort_by_key(|(_, alteration)| std::cmp::Reverse(alteration.order));
    let mut suspects = Vec::new();
    for (age, &(at, alteration)) in all.iter().enumerate().take(MOST_ALTERATIONS) {
        let crossing = &crash.crossings[at];
        if !crossing.is_callback && !attack.compartment.exports(&crossing.function) {
            continue;
        }
        let base = Suspect {
            entry: Name::from(&crossing.function),
            is_callback: crossing.is_callback,
            altered: Altered::Memory(None),
            class: None,
            value: None,
            fit: 0.0,
            prior: -weights::PER_LOG_AGE * (1.0 + age as f32).ln(),
            order: alteration.order,
            call: None,
        };
        let reader = Reader { crash, units, alteration, base };
        match alteration.target {
            Target::Result => suspects.push(reader.whole(crossing, None)),
            Target::Argument(index) => suspects.push(reader.whole(crossing, Some(index))),
            Target::Memory(address) => suspects.extend(reader.write(at, address)),
        }
    }
    // An altered return code often only opens an error path.
    let rank = |it: &Suspect| match (it.class, &it.altered) {
        (Some(Class::Scalar), Altered::Result) => it.weight() - weights::RETURN_CODE,
        (Some(Class::Scalar) | None, _) => it.weight() - weights::OTHER_NUMBER,
        _ => it.weight(),
    };
    suspects.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    suspects
}

/// The class of a value of this type whose own bits were altered.
pub fn class_of(unit: &Unit, ty: &Type) -> Option<Class> {
    match unit.resolve(ty) {
        Type::Pointer(target) if unit.is_stream(&target) => Some(Class::Handle),
        Type::Pointer(_) => Some(Class::Pointer),
        Type::Number(_) | Type::Enum { .. } => Some(Class::Scalar),
        _ => None,
    }
}

struct Reader<'a> {
    crash: &'a Crash,
    units: &'a [Arc<Unit>],
    alteration: &'a Alteration,
    base: Suspect,
}

/// An argument that points at or before an altered address.
struct Object<'a> {
    crossing: &'a Crossing,
    argument: usize,
    offset: u64,
}

impl Reader<'_> {
    /// The type of the result or of an argument: by the prototype, or else by the name in the log.
    fn type_of(&self, crossing: &Crossing, argument: Option<usize>) -> Option<(&Unit, Type)> {
        let declared = self.units.iter().find_map(|unit| {
            let signature = unit.signature(&unit.object(Name::from(&crossing.function))?.ty)?;
            let ty = argument.map_or(Some(&signature.returns), |index| signature.parameters.get(index))?;
            Some((&**unit, ty.clone()))
        });
        let logged = argument.and_then(|index| crossing.arguments.get(index)?.type_name.as_ref());
        let is_vague = |(unit, ty): &(&Unit, Type)| unit.pointee(ty).is_some_and(|it| !unit.is_complete(&it));
        let named = || self.named_type(logged.or(self.alteration.type_name.as_ref())?);
        declared.clone().filter(|it| !is_vague(it)).or_else(named).or(declared)
    }

    /// Prefers a unit in which the type is complete.
    fn named_type(&self, name: &str) -> Option<(&Unit, Type)> {
        let bare = name.trim_end_matches(['*', ' ']);
        let words: Vec<&str> = bare.split_whitespace().collect();
        let is_basic =
            |word: &&str| matches!(*word, "void" | "char" | "short" | "int" | "long" | "unsigned" | "double");
        let mut known = self.units.iter().filter_map(|unit| {
            let ty = if words.iter().any(is_basic) {
                Type::basic(&words)
            } else {
                unit.type_called(Name::from(words.last()?))?
            };
            Some((&**unit, ty))
        });
        let (unit, ty) = known.clone().find(|(unit, ty)| unit.is_complete(ty)).or_else(|| known.next())?;
        Some((unit, name[bare.len()..].matches('*').fold(ty, |ty, _| ty.pointer_to())))
    }

    /// A result, or an argument.
    fn whole(self, crossing: &Crossing, argument: Option<usize>) -> Suspect {
        let by_name =
            self.alteration.type_name.as_ref().filter(|name| name.ends_with('*')).map(|_| Class::Pointer);
        let by_type = self.type_of(crossing, argument).and_then(|(unit, ty)| class_of(unit, &ty));
        let class = by_type.or(by_name);
        let value = Value::whole(self.alteration.new);
        let altered = argument.map_or(Altered::Result, Altered::Argument);
        Suspect { altered, class, value: Some(value), fit: self.fit(value, class), ..self.base }
    }

    fn fit(&self, value: Value, class: Option<Class>) -> f32 {
        value.fit(self.crash, class != Some(Class::Scalar), class != Some(Class::Pointer))
    }

    /// One suspect for each field that a write can have touched.
    fn write(&self, at: usize, address: u64) -> Vec<Suspect> {
        let Some(object) = self.object(at, address) else { return vec![self.stray_write()] };
        let pointee = self
            .type_of(object.crossing, Some(object.argument))
            .and_then(|(it, ty)| Some((it, it.pointee(&ty)?)));
        let is_own = std::ptr::eq(object.crossing, &self.crash.crossings[at]);
        let Some((unit, ty)) = pointee.filter(|(unit, ty)| matches!(unit.resolve(ty), Type::Record { .. }))
        else {
            let pointee = self.type_of(object.crossing, Some(object.argument));
            let pointee = pointee.and_then(|(unit, ty)| Some((unit, unit.pointee(&ty)?)));
            if pointee.is_none()
                && let Some(record) =
                    self.alteration.type_name.as_ref().and_then(|name| name.strip_suffix('*'))
            {
                // No header of the victim's has the type, so it is one of the attacker's own structs.
                let altered = Altered::Field {
                    record: record.into(),
                    key: None,
                    steps: Vec::new(),
                    is_layout_same: false,
                };
                return vec![Suspect {
                    altered,
                    class: Some(Class::Structured),
                    prior: self.base.prior - weights::ATTACKERS_STRUCT,
                    ..self.base.clone()
                }];
            }
            let class = pointee.as_ref().and_then(|(unit, ty)| class_of(unit, ty));
            let size = object.crossing.arguments[object.argument].pointee_size.max(1);
            let altered = if is_own {
                Altered::Pointee(object.argument)
            } else {
                Altered::Memory(pointee.map(|it| it.1))
            };
            let suspect = self.part(altered, class, -((object.offset % size) as i64), size, class);
            return vec![suspect.unwrap_or_else(|| self.stray_write())];
        };
        // The struct may be complete only in another file.
        let (unit, ty) =
            self.units.iter().find(|it| it.is_complete(&ty)).map_or((unit, ty.clone()), |it| (&**it, ty));
        let whole = self.some_field(unit, &ty);
        let Some(size) = unit.layout(&ty).map(|layout| layout.size).or(unit.record(&ty).map(|_| 0)) else {
            return vec![whole];
        };
        let logged = object.crossing.arguments[object.argument].pointee_size;
        let change = if size == 0 { 0 } else { size.abs_diff(logged) };
        let reach =
            object.offset.saturating_sub(change + LAYOUT_SLACK)..object.offset + 8 + change + LAYOUT_SLACK;
        let mut leaves = Vec::new();
        collect_leaves(unit, &ty, 0, &reach, &mut Vec::new(), &mut leaves);
        let mut suspects: Vec<Suspect> = Vec::new();
        for Leaf { steps, offset, size, class } in leaves {
            let Altered::Field { record, key, .. } = whole.altered.clone() else { continue };
            let distance = offset as i64 - object.offset as i64;
            let field = |is_layout_same| Altered::Field {
                record: record.clone(),
                key,
                steps: steps.clone(),
                is_layout_same,
            };
            let is_hit = distance < 8 && -distance < size as i64;
            if is_hit
                && let Some(hit) = self.part(field(change == 0), whole.class, distance.max(-7), size, class)
            {
                let doubt = if change > 0 {
                    weights::HIT_IN_CHANGED_STRUCT
                } else if distance > 0 {
                    weights::HIT_BY_TAIL
                } else {
                    0.0
                };
                suspects.push(Suspect { prior: hit.prior - doubt, ..hit });
            } else {
                let doubt = if distance.unsigned_abs() <= change + 8 && change > 0 {
                    weights::MISS_WITHIN_CHANGE
                } else {
                    weights::MISS
                };
                let prior = self.base.prior - doubt - distance.abs() as f32 / weights::MISSED_BYTES_PER_DOUBT;
                suspects.push(Suspect { altered: field(false), prior, ..whole.clone() });
            }
        }
        if suspects.is_empty() { vec![whole] } else { suspects }
    }

    /// The argument that holds `address`: of this call, or else of the nearest other.
    fn object(&self, at: usize, address: u64) -> Option<Object<'_>> {
        let crossings = &self.crash.crossings;
        let nearest_first = crossings[..=at].iter().rev().chain(&crossings[at + 1..]);
        let within = |crossing, slack: u64| {
            let crossing: &Crossing = crossing;
            let objects = crossing.arguments.iter().enumerate().filter_map(|(argument, it)| {
                let offset = address.checked_sub(it.value)?;
                let is_same_type = it.type_name.is_some() && it.type_name == self.alteration.type_name;
                let size = it.pointee_size + if is_same_type { slack } else { 0 };
                (offset < size).then_some(Object { crossing, argument, offset })
            });
            objects.min_by_key(|object| object.offset)
        };
        let mut nearest_first = nearest_first.take(MOST_ALTERATIONS);
        nearest_first.find_map(|crossing| within(crossing, 0)).or_else(|| within(&crossings[at], 256))
    }

    /// A write to memory that no logged argument points to.
    fn stray_write(&self) -> Suspect {
        let named = self.alteration.type_name.as_ref().and_then(|name| self.named_type(name));
        let pointee = named.and_then(|(unit, ty)| Some((unit, unit.pointee(&ty)?)));
        match pointee {
            Some((unit, ty)) if matches!(unit.resolve(&ty), Type::Record { .. }) => {
                self.some_field(unit, &ty)
            }
            pointee => {
                let class = pointee.as_ref().and_then(|(unit, ty)| class_of(unit, ty));
                self.part(Altered::Memory(pointee.map(|it| it.1)), class, 0, 8, class)
                    .unwrap_or(Suspect { class, ..self.base.clone() })
            }
        }
    }

    /// A write to a struct, without a word on which field.
    fn some_field(&self, unit: &Unit, ty: &Type) -> Suspect {
        let bare = if let Type::Const(inner) = ty { inner } else { ty };
        let key = unit.record(ty).map(|record| record.key);
        let record = bare.declare("").unwrap_or_else(|| "a struct".into());
        let class = if unit.is_stream(ty) { Class::Handle } else { Class::Structured };
        let altered = Altered::Field { record, key, steps: Vec::new(), is_layout_same: false };
        Suspect {
            altered,
            class: Some(class),
            prior: self.base.prior - weights::UNKNOWN_FIELD,
            ..self.base.clone()
        }
    }

    /// The write as it hits an object `distance` bytes after it, unless it surely leaves that unchanged.
    fn part(
        &self,
        altered: Altered,
        class: Option<Class>,
        distance: i64,
        size: u64,
        own: Option<Class>,
    ) -> Option<Suspect> {
        let readings = Value::readings(self.alteration, distance, size);
        let fits = readings.iter().rev().map(|&value| (self.fit(value, own), value));
        let (fit, best) = fits.max_by(|a, b| a.0.total_cmp(&b.0))?;
        let value = (fit >= weights::AT_FAULT || readings.len() == 1).then_some(best);
        Some(Suspect { altered, class, value, fit, ..self.base.clone() })
    }
}

struct Leaf {
    steps: Vec<Step>,
    offset: u64,
    size: u64,
    class: Option<Class>,
}

/// The fields that are no structs themselves and lie in `reach`.
fn collect_leaves(
    unit: &Unit,
    ty: &Type,
    start: u64,
    reach: &std::ops::Range<u64>,
    steps: &mut Vec<Step>,
    leaves: &mut Vec<Leaf>,
) {
    let size = unit.layout(ty).map(|layout| layout.size);
    if start >= reach.end || size.is_some_and(|size| start + size <= reach.start) || steps.len() > 16 {
        return;
    }
    if let Some(record) = unit.record(ty) {
        for member in unit.members(&record) {
            let Some(offset) = member.offset else { break };
            steps.push(Step::Field { record: Some(record.key), name: member.name });
            collect_leaves(unit, &member.ty, start + offset, reach, steps, leaves);
            steps.pop();
        }
    } else if let Type::Array(element, _) = unit.resolve(ty) {
        let stride = unit.layout(&element).map_or(1, |layout| layout.size.max(1));
        let middle =
            reach.start.midpoint(reach.end).clamp(start, start + size.unwrap_or(0).saturating_sub(1));
        collect_leaves(unit, &element, start + (middle - start) / stride * stride, reach, steps, leaves);
    } else {
        leaves.push(Leaf {
            steps: steps.clone(),
            offset: start,
            size: size.unwrap_or(8),
            class: class_of(unit, ty),
        });
    }
}
