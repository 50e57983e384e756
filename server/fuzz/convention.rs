//! Where the x86-64 calling convention puts each argument and the result.

use super::types::{Records, Shape, Signature};
use super::wire::{ROOT_RESULT, ROOT_STACK};

const INTEGER_REGISTERS: u64 = 6;
const VECTOR_REGISTERS: usize = 8;
/// Room for variable arguments, and for those of a function whose type is not known.
const SPARE_STACK_WORDS: u64 = 48;

/// The shim's number for the place of each word of a value. `None` is a floating-point register.
pub type Placement = Vec<Option<u64>>;

pub struct Placements {
    /// `None` where the result is in memory, to which the result's register points.
    pub result: Option<Placement>,
    pub parameters: Vec<Placement>,
    stack_words: u64,
}

/// For each word of a value, whether it goes in an integer register. `None` if the value goes in memory.
fn classify(shape: &Shape, records: &Records) -> Option<Vec<bool>> {
    fn mark(shape: &Shape, offset: u64, records: &Records, is_float: &mut [Option<bool>]) -> Option<()> {
        match shape {
            Shape::Float { size: 16.. } => return None,
            Shape::Record { key, .. } => {
                for field in &records.get(key)?.fields {
                    mark(&field.shape, offset + field.offset, records, is_float)?;
                }
            }
            Shape::Array(element, count) => {
                for index in 0..*count.min(&16) {
                    mark(element, offset + index * records.size_of(element), records, is_float)?;
                }
            }
            _ => {
                let word = is_float.get_mut(offset as usize / 8)?;
                *word = Some(word.unwrap_or(true) && matches!(shape, Shape::Float { .. }));
            }
        }
        Some(())
    }
    let size = if let Shape::Void = shape { 8 } else { records.size_of(shape) };
    let mut is_float = (size <= 16).then(|| vec![None; size.div_ceil(8) as usize])?;
    mark(shape, 0, records, &mut is_float)?;
    Some(is_float.into_iter().map(|word| word != Some(true)).collect())
}

fn in_registers(words: &[bool], next: &mut u64) -> Placement {
    let mut take = || std::mem::replace(next, *next + 1);
    words.iter().map(|is_integer| is_integer.then(&mut take)).collect()
}

pub fn placements(signature: &Signature, records: &Records) -> Placements {
    let result = match &signature.returns {
        Shape::Float { .. } => Some(vec![None]),
        other => classify(other, records).map(|words| in_registers(&words, &mut { ROOT_RESULT })),
    };
    let (mut integers, mut vectors, mut stack_words) = (u64::from(result.is_none()), 0, 0u64);
    let mut placement = |shape: &Shape| {
        let count = |words: &[bool], kind| words.iter().filter(|&&it| it == kind).count();
        let fits = |words: &Vec<bool>| {
            integers + count(words, true) as u64 <= INTEGER_REGISTERS
                && vectors + count(words, false) <= VECTOR_REGISTERS
        };
        if let Some(words) = classify(shape, records).filter(fits) {
            vectors += count(&words, false);
            return in_registers(&words, &mut integers);
        }
        let size = records.size_of(shape).div_ceil(8).max(1);
        let is_wide = size == 2 && !matches!(shape, Shape::Record { .. });
        let start = stack_words.next_multiple_of(if is_wide { 2 } else { 1 });
        stack_words = start + size;
        (start..stack_words).map(|word| Some(ROOT_STACK + word)).collect()
    };
    let parameters = signature.parameters.iter().map(&mut placement).collect();
    Placements { result, parameters, stack_words }
}

pub fn stack_words(signature: Option<&Signature>, records: &Records) -> u64 {
    SPARE_STACK_WORDS + signature.map_or(0, |signature| placements(signature, records).stack_words)
}
