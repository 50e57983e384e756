//! What types mean in a translation unit: what is behind a name, and where a field lies on an LP64 target.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::declared::Namespace;
use super::name::Name;
use super::types::{Enumerator, Length, Record, Signature, Type};
use super::unit::{Entity, Unit};
use super::wasm2c;

/// The longest chain of typedefs, and the deepest nesting of records, that is followed.
const MOST_DEPTH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub align: u64,
}

struct RecordLayout {
    /// The offset of each field, up to the first whose offset cannot be known.
    offsets: Vec<u64>,
    whole: Option<Layout>,
}

/// The records that one question has laid out so far, by their addresses. It holds them, so that no address is reused.
/// Nothing is kept for the next question, for which a tag can mean another record, or lie at another depth.
type LaidOut = FxHashMap<*const Record, (Arc<Record>, Option<Layout>)>;

/// A named field, found through any anonymous members.
#[derive(Clone, Debug)]
pub struct Member {
    pub name: Name,
    pub ty: Type,
    pub offset: Option<u64>,
}

impl Unit {
    /// The type behind typedefs and `const`. A typedef that is declared nowhere is `Unknown`.
    pub fn resolve(&self, ty: &Type) -> Type {
        self.resolved(ty).into_owned()
    }

    /// Most types are plain already, and a clone of one counts a reference that other threads count too.
    fn resolved<'t>(&self, ty: &'t Type) -> Cow<'t, Type> {
        let mut ty = Cow::Borrowed(ty);
        for _ in 0..MOST_DEPTH {
            ty = match ty {
                Cow::Borrowed(Type::Const(inner)) => Cow::Borrowed(inner),
                Cow::Owned(Type::Const(inner)) => Cow::Owned(Type::clone(&inner)),
                Cow::Borrowed(&Type::Typedef(name)) | Cow::Owned(Type::Typedef(name)) => {
                    let named = self.named_type(Namespace::Typedef, name);
                    Cow::Owned(named.or_else(|| wasm2c::number_type(&name)).unwrap_or_default())
                }
                plain => return plain,
            };
        }
        Cow::Owned(Type::Unknown)
    }

    fn named_type(&self, namespace: Namespace, name: Name) -> Option<Type> {
        match self.entity(namespace, name)? {
            Entity::Type(ty) => Some(ty),
            _ => None,
        }
    }

    /// The type that a debugger would call `name`: a typedef, or a tag without its keyword.
    pub fn type_called(&self, name: Name) -> Option<Type> {
        let typedef = self.named_type(Namespace::Typedef, name).map(|_| Type::Typedef(name));
        typedef.or_else(|| self.named_type(Namespace::Tag, name))
    }

    /// What a pointer points to, or an array holds.
    pub fn pointee(&self, ty: &Type) -> Option<Type> {
        match &*self.resolved(ty) {
            Type::Pointer(target) | Type::Array(target, _) => Some(Type::clone(target)),
            _ => None,
        }
    }

    /// The type that a parameter has if it is declared as `ty`. An array, such as a `va_list`, or a function is a pointer.
    pub fn adjust_parameter(&self, ty: &Type) -> Type {
        match self.resolve(ty) {
            Type::Array(element, _) => Type::Pointer(element),
            Type::Function(_) => ty.clone().pointer_to(),
            _ => ty.clone(),
        }
    }

    /// The signature of a function, or of a pointer to one.
    pub fn signature(&self, ty: &Type) -> Option<Arc<Signature>> {
        match self.resolve(&self.pointee(ty).unwrap_or_else(|| ty.clone())) {
            Type::Function(signature) => Some(signature),
            _ => None,
        }
    }

    /// `None` for an incomplete struct, and for what is no struct or union.
    pub fn record(&self, ty: &Type) -> Option<Arc<Record>> {
        match self.defined(ty)? {
            Type::Record { body, .. } => body,
            _ => None,
        }
    }

    pub fn enumerators(&self, ty: &Type) -> Option<Arc<[Enumerator]>> {
        match self.defined(ty)? {
            Type::Enum { body, .. } => body,
            _ => None,
        }
    }

    fn defined(&self, ty: &Type) -> Option<Type> {
        match self.resolve(ty) {
            Type::Record { tag, body: None, .. } | Type::Enum { tag, body: None } => {
                self.named_type(Namespace::Tag, tag?)
            }
            defined => Some(defined),
        }
    }

    /// Whether `sizeof` can be applied to the type here.
    pub fn is_complete(&self, ty: &Type) -> bool {
        match self.resolve(ty) {
            Type::Unknown | Type::Void | Type::Function(_) | Type::Array(_, Length::Missing) => false,
            Type::Record { .. } => self.record(ty).is_some(),
            _ => true,
        }
    }

    /// Whether the type itself is `const`, perhaps through typedefs.
    pub fn is_const(&self, ty: &Type) -> bool {
        let named = |ty: &Type| {
            if let Type::Typedef(name) = *ty { self.named_type(Namespace::Typedef, name) } else { None }
        };
        std::iter::successors(Some(ty.clone()), named).take(MOST_DEPTH).any(|it| matches!(it, Type::Const(_)))
    }

    pub fn is_pointer(&self, ty: &Type) -> bool {
        matches!(*self.resolved(ty), Type::Pointer(_))
    }

    pub fn is_integer(&self, ty: &Type) -> bool {
        match &*self.resolved(ty) {
            Type::Number(number) => !number.is_floating,
            other => matches!(other, Type::Enum { .. }),
        }
    }

    /// A pointer to plain `char`, which is how C spells a string.
    pub fn is_string(&self, ty: &Type) -> bool {
        self.pointee(ty).is_some_and(|target| self.resolve(&target) == Type::CHAR)
    }

    /// `FILE` itself, and not a pointer to it.
    pub fn is_stream(&self, ty: &Type) -> bool {
        let stream = self.resolve(&Type::Typedef("FILE".into()));
        matches!((self.resolve(ty), stream), (Type::Record { tag: a @ Some(_), .. }, Type::Record { tag: b, .. }) if a == b)
    }

    /// The type of a field, without the cost of laying the record out.
    pub fn field_type(&self, record: &Record, name: Name) -> Option<Type> {
        record.fields.iter().find_map(|field| match (field.name, &field.ty) {
            (Some(own), ty) => (own == name).then(|| ty.clone()),
            (None, Type::Record { body: Some(inner), .. }) => self.field_type(inner, name),
            (None, _) => None,
        })
    }

    pub fn members(&self, record: &Record) -> Vec<Member> {
        let layout = self.record_layout(record, 0, &mut LaidOut::default());
        let mut members = Vec::new();
        for (index, field) in record.fields.iter().enumerate() {
            let offset = layout.offsets.get(index).copied();
            match (field.name, &field.ty) {
                (Some(name), ty) => members.push(Member { name, ty: ty.clone(), offset }),
                (None, Type::Record { body: Some(inner), .. }) => {
                    let shift =
                        |it: Member| Member { offset: offset.zip(it.offset).map(|(a, b)| a + b), ..it };
                    members.extend(self.members(inner).into_iter().map(shift));
                }
                (None, _) => {}
            }
        }
        members
    }

    pub fn layout(&self, ty: &Type) -> Option<Layout> {
        self.layout_within(ty, 0, &mut LaidOut::default())
    }

    fn layout_within(&self, ty: &Type, depth: usize, known: &mut LaidOut) -> Option<Layout> {
        let square = |size| Some(Layout { size, align: size });
        match self.resolve(ty) {
            _ if depth > MOST_DEPTH => None,
            Type::Number(number) => square(number.bytes.into()),
            Type::Pointer(_) => square(8),
            Type::Enum { .. } => square(4),
            Type::Array(element, length) => {
                let element = self.layout_within(&element, depth + 1, known)?;
                let count = match length {
                    Length::Known(count) => count,
                    Length::Missing => 0,
                    Length::Uncomputed => return None,
                };
                let size = element.size.checked_mul(count).filter(|size| *size < 1 << 40)?;
                Some(Layout { size, ..element })
            }
            Type::Record { .. } => {
                let record = self.record(ty)?;
                if let Some((_, whole)) = known.get(&Arc::as_ptr(&record)) {
                    return *whole;
                }
                let whole = self.record_layout(&record, depth + 1, known).whole;
                known.insert(Arc::as_ptr(&record), (record, whole));
                whole
            }
            _ => None,
        }
    }

    fn record_layout(&self, record: &Record, depth: usize, known: &mut LaidOut) -> RecordLayout {
        let mut offsets = Vec::new();
        // Counted in bits, for the sake of bit-fields.
        let (mut next, mut end, mut align) = (0u64, 0u64, 1);
        for field in &record.fields {
            let Some(own) = self.layout_within(&field.ty, depth, known) else { break };
            let unit = if record.is_packed { 8 } else { own.align * 8 };
            let start = match field.bits {
                _ if record.is_union => 0,
                Some(bits @ 1..) if record.is_packed || next % unit + bits <= own.size * 8 => next,
                _ => next.next_multiple_of(unit),
            };
            offsets.push(start / 8);
            next = start + field.bits.unwrap_or(own.size * 8);
            (end, align) = (end.max(next), align.max(unit / 8));
        }
        let size = end.div_ceil(8).next_multiple_of(align);
        let whole = (offsets.len() == record.fields.len()).then_some(Layout { size, align });
        RecordLayout { offsets, whole }
    }
}
