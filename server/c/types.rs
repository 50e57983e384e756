//! C types as they are written. A typedef or a tag stays a name until a `Unit` is asked what it means.

use std::sync::Arc;

use super::name::Name;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Type {
    #[default]
    Unknown,
    Void,
    Number(Number),
    Pointer(Arc<Type>),
    Array(Arc<Type>, Length),
    Function(Arc<Signature>),
    /// The body is there when this very specifier, or one in the same function, defines it.
    Record {
        is_union: bool,
        tag: Option<Name>,
        body: Option<Arc<Record>>,
    },
    Enum {
        tag: Option<Name>,
        body: Option<Arc<[Enumerator]>>,
    },
    Typedef(Name),
    Const(Arc<Type>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    pub spelling: &'static str,
    pub bytes: u8,
    pub is_signed: bool,
    pub is_floating: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Known(u64),
    /// The compiler knows it, so `sizeof` works.
    Uncomputed,
    Missing,
}

#[derive(Debug, PartialEq)]
pub struct Signature {
    pub returns: Type,
    pub parameters: Vec<Type>,
    pub is_variadic: bool,
}

#[derive(Debug, PartialEq)]
pub struct Record {
    /// What identifies the type in every translation unit: the tag, or else the place of the definition.
    pub key: Name,
    pub is_union: bool,
    pub is_packed: bool,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// `None` for an anonymous member, or padding.
    pub name: Option<Name>,
    pub ty: Type,
    pub bits: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Enumerator {
    pub name: Name,
    pub value: Option<i128>,
}

impl Type {
    pub const INT: Type =
        Type::Number(Number { spelling: "int", bytes: 4, is_signed: true, is_floating: false });
    pub const CHAR: Type =
        Type::Number(Number { spelling: "char", bytes: 1, is_signed: true, is_floating: false });

    pub fn pointer_to(self) -> Type {
        Type::Pointer(Arc::new(self))
    }

    /// The type that a list of keywords such as `unsigned long int` names.
    pub fn basic(words: &[&str]) -> Type {
        let has = |word| words.contains(&word);
        let longs = words.iter().filter(|word| **word == "long").count();
        let is_signed = !has("unsigned");
        let either = |signed, unsigned| if is_signed { signed } else { unsigned };
        let (spelling, bytes) = match () {
            () if has("void") => return Type::Void,
            () if has("_Bool") => ("_Bool", 1),
            () if has("float") => ("float", 4),
            () if has("double") && longs > 0 => ("long double", 16),
            () if has("double") => ("double", 8),
            () if has("char") && words.len() == 1 => ("char", 1),
            () if has("char") => (either("signed char", "unsigned char"), 1),
            () if has("short") => (either("short", "unsigned short"), 2),
            () if has("__int128") => (either("__int128", "unsigned __int128"), 16),
            () if longs > 1 => (either("long long", "unsigned long long"), 8),
            () if longs == 1 => (either("long", "unsigned long"), 8),
            () => (either("int", "unsigned int"), 4),
        };
        let is_floating = has("float") || has("double");
        Type::Number(Number { spelling, bytes, is_signed: is_signed && !has("_Bool"), is_floating })
    }

    /// A declaration of `declarator`, which may be empty, with this type. `None` if C cannot name the type.
    pub fn declare(&self, declarator: &str) -> Option<String> {
        let named = |name: &str| Some(format!("{name} {declarator}").trim_end().to_owned());
        let tight =
            || if declarator.starts_with('*') { format!("({declarator})") } else { declarator.to_owned() };
        match self {
            Type::Unknown | Type::Array(_, Length::Uncomputed) => None,
            Type::Void => named("void"),
            Type::Number(number) => named(number.spelling),
            Type::Typedef(name) => named(name),
            Type::Record { is_union, tag, .. } => {
                named(&format!("{} {}", if *is_union { "union" } else { "struct" }, (*tag)?))
            }
            Type::Enum { tag, .. } => named(&format!("enum {}", (*tag)?)),
            Type::Pointer(target) => target.declare(&format!("*{declarator}")),
            Type::Const(inner) if matches!(**inner, Type::Pointer(_)) => {
                inner.declare(format!("const {declarator}").trim_end())
            }
            Type::Const(inner) => Some(format!("const {}", inner.declare(declarator)?)),
            Type::Array(element, Length::Known(length)) => element.declare(&format!("{}[{length}]", tight())),
            Type::Array(element, Length::Missing) => element.declare(&format!("{}[]", tight())),
            Type::Function(signature) => {
                let parameters = signature.parameters.iter().map(|parameter| parameter.declare(""));
                let mut parameters = parameters.collect::<Option<Vec<_>>>()?;
                parameters.extend(signature.is_variadic.then(|| "...".to_owned()));
                let list = if parameters.is_empty() { "void".to_owned() } else { parameters.join(", ") };
                signature.returns.declare(&format!("{}({list})", tight()))
            }
        }
    }
}
