//! What can be altered at the interface of a wasm2c module: numbers, any of which can be an offset into its
//! linear memory, and the words that they then lead to. The instance and the runtime's structs are the host's.

use super::slots::{Slot, SlotKind};
use super::types::{Integer, Record, Records, Shape, Signature};
use super::wire::LinearMemory;
use crate::c::wasm2c::{MEMORY_DATA, MEMORY_SIZE, MEMORY_TYPE};
use crate::finding::{Carrier, Class};

/// So many words are altered behind each offset.
const WORDS: u64 = 4;

/// `own` are the slots that the attacker sets, and `arguments` all that the function is passed.
pub fn slots(own: Vec<Slot>, arguments: &[Slot]) -> Vec<Slot> {
    let is_number = |it: &Slot| it.offsets.len() == 1 && matches!(it.kind, SlotKind::Integer(_));
    let is_word = |it: &Slot| matches!(it.kind, SlotKind::Integer(Integer { size: 4, .. }));
    let numbers = own.into_iter().filter(is_number).map(|it| Slot { may_be_offset: is_word(&it), ..it });
    let mut all = Vec::from_iter(numbers);
    let results = all.iter().filter(|it| it.carrier == Carrier::Result);
    let offsets = results.chain(arguments).filter(|it| is_word(it));
    let word = |offset: &Slot, index: u64| Slot {
        path: format!("{}[{index}]", offset.path),
        offsets: vec![offset.offsets[0], 4 * index],
        carrier: Carrier::Memory,
        class: Class::Scalar,
        may_be_offset: true,
        is_behind_offset: true,
        ..offset.clone()
    };
    let behind = Vec::from_iter(offsets.flat_map(|it| (0..WORDS).map(move |index| word(it, index))));
    all.extend(behind);
    all
}

/// The layout of the first memory of the instance that an export of this signature takes.
pub fn memory(export: &Signature, records: &Records) -> Option<LinearMemory> {
    let instance = pointee(export.parameters.first()?, records)?;
    instance.fields.iter().find_map(|field| {
        let (shape, is_imported) = match &field.shape {
            Shape::Pointer { target, .. } => (&**target, true),
            shape => (shape, false),
        };
        let Shape::Record { name, key } = shape else { return None };
        let memory = records.get(key).filter(|it| {
            &**name == MEMORY_TYPE && it.fields.first().is_some_and(|it| it.name == MEMORY_DATA)
        })?;
        let size = memory.fields.iter().find(|it| it.name == MEMORY_SIZE)?;
        let (size_offset, size_bytes) = (size.offset, records.size_of(&size.shape));
        Some(LinearMemory { offset: field.offset, is_imported, size_offset, size_bytes })
    })
}

fn pointee<'a>(shape: &Shape, records: &'a Records) -> Option<&'a Record> {
    let Shape::Pointer { target, .. } = shape else { return None };
    if let Shape::Record { key, .. } = &**target { records.get(key) } else { None }
}
