//! The hostile values that fit each type.

use super::attack::Attack;
use super::slots::{Pointee, Slot, SlotKind};
use super::types::Integer;
use super::wire::Site;
use crate::c::{ExprKind, Function, StmtKind};
use crate::finding::Carrier;
use crate::finding::plan::Value;

/// A length that leaves a buffer, and stays within the canary that follows it.
pub const PAST_THE_END: Value = Value::Add(64);
const MOST_MEMBERS: usize = 16;
const MOST_CONSTANTS: usize = 128;

/// The few hostile values that show whether the victim uses the slot at all. `old` is the honest value.
pub fn scouts(slot: &Slot, old: u64) -> Vec<Value> {
    match &slot.kind {
        SlotKind::Pointer { to, .. } => {
            // A check that the pointer is mapped refuses the others, and passes this one.
            let canary = match to {
                Pointee::Code => Some(Value::VictimCode),
                Pointee::Text | Pointee::Data => Some(Value::VictimHeap),
                Pointee::Lock => None,
            };
            [Value::Unmapped].into_iter().chain((old != 0).then_some(Value::Null)).chain(canary).collect()
        }
        SlotKind::Integer(integer) => {
            let toggled = Value::Number(i64::from(old == 0));
            let negative = (integer.is_signed && number(integer, old) != -1).then_some(Value::Number(-1));
            [Value::Max].into_iter().chain(negative).chain([toggled]).collect()
        }
        SlotKind::Text { .. } => vec![Value::Filled],
        // With 1, the lock is held, and by nobody.
        SlotKind::Lock { .. } => vec![Value::Filled, Value::Number(1)],
    }
}

/// The hostile values that `scouts` leaves out. `sizes` and `constants` are numbers that the victim may compare with.
pub fn others(slot: &Slot, old: u64, sizes: &[i64], constants: &[i64]) -> Vec<Value> {
    use Value::*;
    let integer = match &slot.kind {
        SlotKind::Text { .. } | SlotKind::Pointer { to: Pointee::Lock, .. } => return Vec::new(),
        SlotKind::Pointer { to: Pointee::Code, .. } => return vec![Small, Protected, Foreign],
        SlotKind::Pointer { to, .. } => {
            let (text, late) = if *to == Pointee::Text {
                (&[Long, Format][..], &[Lengthened][..])
            } else {
                Default::default()
            };
            return [
                &[Small, Protected, ReadOnly, CutShort, Unterminated],
                text,
                &[VictimGlobal, VictimStack, Straddling],
                late,
                &[Shifted, Freed, Stale, Foreign],
            ]
            .concat();
        }
        SlotKind::Lock { .. } => return Vec::new(),
        SlotKind::Integer(integer) => integer,
    };
    let members = &integer.members;
    let non_members = [
        members.iter().max().map(|it| it.saturating_add(1)),
        members.iter().min().map(|it| it.saturating_sub(1)),
    ];
    let around_sizes = sizes.iter().flat_map(|&size| [size, size.saturating_add(1)]);
    let numbers = non_members.into_iter().flatten().chain(around_sizes).chain([0, 1, -2, 256, 1 << 16]);
    let numbers = numbers.chain(members.iter().copied().take(MOST_MEMBERS)).chain(constants.iter().copied());
    let mut all = vec![Add(1), Add(-1)];
    all.extend(integer.is_signed.then_some(Min));
    all.extend([End(0), End(-1), End(-64), Long, Format].into_iter().filter(|_| slot.may_be_offset));
    let (scouts, old) = (scouts(slot, old), number(integer, old));
    for candidate in
        numbers.filter(|&it| number(integer, it as u64) == it.into() && i128::from(it).abs_diff(old) > 1)
    {
        if !all.contains(&Number(candidate)) && !scouts.contains(&Number(candidate)) {
            all.push(Number(candidate));
        }
    }
    all
}

/// What `bits` mean in this type.
pub fn number(integer: &Integer, bits: u64) -> i128 {
    let unused = 64 - 8 * integer.size.clamp(1, 8);
    if integer.is_signed {
        ((bits << unused) as i64 >> unused).into()
    } else {
        (bits << unused >> unused).into()
    }
}

/// The numbers that the victim's function at this crossing tells apart: cases, comparisons and array lengths.
/// They are only for an integer that is no field.
pub fn constants(attack: &Attack, site: Site, slot: &Slot) -> Vec<i64> {
    if !matches!(slot.kind, SlotKind::Integer(_)) || matches!(slot.carrier, Carrier::Field { .. }) {
        return Vec::new();
    }
    let function = match attack.is_victims(site.hook) {
        true => attack.victims_function(site.hook),
        false => attack.target.function_at(site.code).and_then(|it| attack.source_of(it)),
    };
    let mut all = Vec::new();
    for number in function.iter().flat_map(|it| numbers_in(it)).filter_map(|it| i64::try_from(it).ok()) {
        if all.len() < MOST_CONSTANTS && !all.contains(&number) {
            all.push(number);
        }
    }
    all
}

fn numbers_in(function: &Function) -> Vec<i128> {
    let mut all: Vec<i128> = Vec::new();
    for (_, statement) in function.ast.stmts() {
        if let StmtKind::Case(Some(label)) = statement.kind {
            all.extend(function.constant(label));
        }
    }
    for (id, expr) in function.ast.exprs() {
        match expr.kind {
            ExprKind::Binary("==" | "!=", left, right) => {
                all.extend([left, right].iter().filter_map(|&it| function.constant(it)))
            }
            ExprKind::Binary("<" | "<=" | ">" | ">=", left, right) => {
                let bounds = [left, right].into_iter().filter_map(|it| function.constant(it));
                all.extend(
                    bounds.flat_map(|bound| [bound, bound.saturating_add(1), bound.saturating_sub(1)]),
                );
            }
            ExprKind::Local(_) | ExprKind::Global(_) => {
                all.extend(
                    function.array_length(id).into_iter().flat_map(|it| [it.into(), i128::from(it) + 1]),
                );
            }
            _ => {}
        }
    }
    all
}

pub fn random(slot: &Slot, random: &mut fastrand::Rng) -> Value {
    // The sanitizer takes long to check a length of gigabytes, and a greater one it refuses at once.
    let magnitude = random.i64(..) >> if random.u8(..4) == 0 { random.u32(..12) } else { random.u32(40..64) };
    match slot.kind {
        SlotKind::Integer(_) if random.u8(..3) == 0 => Value::Add(random.i64(-64..=64)),
        SlotKind::Integer(ref integer) if random.bool() => {
            Value::Number(number(integer, magnitude as u64) as i64)
        }
        _ => random.choice([scouts(slot, 1), others(slot, 1, &[], &[])].concat()).unwrap_or(Value::Null),
    }
}
