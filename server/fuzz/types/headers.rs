//! Signatures from the headers that the host includes, for a library that has no debug information.

use std::sync::Arc;

use super::{Field, Integer, Record, Records, Shape, Signature};
use crate::c::{Length, Name, Program, Type, Unit};
use crate::fuzz::wire::Side;

pub fn signature(program: &Program, function: &str, records: &mut Records) -> Option<Signature> {
    let name = Name::from(function);
    // A C library's header reads the same from C++, once `__cplusplus` is left undefined.
    let cpp = program.cpp().all().filter(|it| it.mentions(name));
    program.files_mentioning(name).chain(cpp).find_map(|source| {
        let unit = program.unit_of(source);
        let declared = unit.signature(&unit.object(name)?.ty)?;
        let mut reader = Reader { unit: &unit, records };
        let mut parameter = |ty: &Type| match reader.shape(ty) {
            Shape::Array(target, _) => Shape::Pointer { target, is_const: false },
            Shape::Code => Shape::Pointer { target: Shape::Code.into(), is_const: false },
            shape => shape,
        };
        let parameters = declared.parameters.iter().map(&mut parameter).collect();
        Some(Signature { parameters, returns: reader.shape(&declared.returns) })
    })
}

struct Reader<'a> {
    unit: &'a Unit,
    records: &'a mut Records,
}

impl Reader<'_> {
    fn shape(&mut self, ty: &Type) -> Shape {
        match self.unit.resolve(ty) {
            Type::Number(number) if number.is_floating => Shape::Float { size: number.bytes.into() },
            Type::Number(number) => Shape::Integer(Integer {
                size: number.bytes.into(),
                is_signed: number.is_signed,
                is_char: number.spelling == "char",
                members: Arc::default(),
            }),
            Type::Enum { .. } => {
                let all = self.unit.enumerators(ty).unwrap_or_default();
                let members = all.iter().filter_map(|it| it.value?.try_into().ok()).collect();
                Shape::Integer(Integer { size: 4, is_signed: true, is_char: false, members })
            }
            Type::Pointer(target) => Shape::Pointer {
                target: self.shape(&target).into(),
                is_const: matches!(*target, Type::Const(_)),
            },
            Type::Array(element, length) => {
                let count = if let Length::Known(count) = length { count } else { 0 };
                Shape::Array(self.shape(&element).into(), count)
            }
            Type::Function(_) => Shape::Code,
            Type::Record { tag, .. } => {
                let bare = if let Type::Const(inner) = ty { inner } else { ty };
                let tag = tag.map(|it| it.to_string()).unwrap_or_default();
                Shape::Record { name: bare.declare("").unwrap_or_default().into(), key: self.record(ty, tag) }
            }
            _ => Shape::Void,
        }
    }

    /// The compiler's own layout is taken where the binaries have one.
    fn record(&mut self, ty: &Type, tag: String) -> Arc<str> {
        let Some(record) =
            self.unit.record(ty).filter(|_| tag.is_empty() || self.records.get(&tag).is_none())
        else {
            return tag.into();
        };
        let key: Arc<str> = format!("header {}", record.key).into();
        if self.records.note_seen(&key, Side::Host) {
            return key;
        }
        // It is there before its fields are, since those may lead back to it.
        self.records.insert(key.clone(), Record { tag: tag.clone(), ..Record::default() });
        let is_bits = |name| record.fields.iter().any(|it| it.name == Some(name) && it.bits.is_some());
        let members = self.unit.members(&record).into_iter().filter(|member| !is_bits(member.name));
        let fields = members
            .filter_map(|it| {
                Some(Field { offset: it.offset?, name: it.name.to_string(), shape: self.shape(&it.ty) })
            })
            .collect();
        let size = self.unit.layout(ty).map_or(0, |layout| layout.size);
        let seen_by = vec![Side::Host];
        self.records.insert(key.clone(), Record { tag, size, is_union: record.is_union, fields, seen_by });
        key
    }
}
