//! A function that gets a wrapper or a first line, as its declaration gives it.

use std::sync::Arc;

use crate::c::{Function, Name, Program, Signature, Source, TokenKind, Type, Unit, is_keyword};
use crate::policy::layer::Subject;
use crate::repair::syntax::directive;
use crate::text::Span;

pub struct Prototype {
    pub name: Name,
    pub unit: Arc<Unit>,
    pub returns: Type,
    /// An array or a function is a pointer here.
    pub parameters: Vec<Type>,
    pub names: Vec<String>,
    /// The list of parameters as the header spells it, whose macros can differ between platforms.
    pub spelling: Option<String>,
    pub is_variadic: bool,
    pub never_returns: bool,
    /// A macro that is defined once the function is declared.
    pub guard: Option<String>,
}

impl Prototype {
    /// Of an interface function that a header declares for `source`.
    pub fn declared(program: &Program, source: &Arc<Source>, name: Name) -> Option<Self> {
        let unit = program.unit_of(source);
        let object = unit.object(name).filter(|it| it.declared_in.name != source.name)?;
        let Type::Function(signature) = unit.resolve(&object.ty) else { return None };
        let Signature { returns, parameters, is_variadic } = &*signature;
        let spelled = spelled_parameters(&object.declared_in, object.span(), name)
            .filter(|it| it.len() == parameters.len());
        let named = |index: usize| {
            let own = parameter_name(&unit, &object.declared_in, spelled.as_ref()?[index])?;
            // A wrapper has variables of these names.
            (!["result", "call", name.as_str()].contains(&own.as_str())).then_some(own)
        };
        let names = Vec::from_iter((0..parameters.len()).map(named));
        let text = |span: &Span| {
            let words = Vec::from_iter(object.declared_in.lexemes(*span).map(|it| it.0.span));
            let gap =
                |index: usize| if index > 0 && words[index - 1].end < words[index].start { " " } else { "" };
            String::from_iter(
                (0..words.len()).map(|it| format!("{}{}", gap(it), object.declared_in.slice(words[it]))),
            )
        };
        let spelling = spelled.as_ref().filter(|it| !it.is_empty() && names.iter().all(Option::is_some));
        Some(Self {
            name,
            returns: returns.clone(),
            parameters: parameters.iter().map(|it| unit.adjust_parameter(it)).collect(),
            spelling: spelling.map(|it| Vec::from_iter(it.iter().map(text)).join(", ")),
            names: names
                .into_iter()
                .zip(1..)
                .map(|(name, number)| name.unwrap_or(format!("arg{number}")))
                .collect(),
            is_variadic: *is_variadic,
            never_returns: object.never_returns,
            guard: guard_around(program, &unit, &object.declared_in),
            unit,
        })
    }

    pub fn of_callback(function: &Function) -> Self {
        let parameters = function.parameters.iter().map(|&it| &function[it]);
        Self {
            name: function.name,
            unit: function.unit.clone(),
            returns: function.returns.clone(),
            parameters: parameters.clone().map(|it| function.unit.adjust_parameter(&it.ty)).collect(),
            names: parameters.map(|it| it.name.to_string()).collect(),
            spelling: None,
            is_variadic: false,
            never_returns: false,
            guard: None,
        }
    }

    /// Whether a struct, a union or an enum has its name, as with `stat`.
    pub fn is_also_tag(&self) -> bool {
        self.unit.type_called(self.name).is_some()
    }

    pub fn type_of(&self, subject: &Subject) -> Option<Type> {
        let Some(index) = subject.parameter() else { return Some(self.returns.clone()) };
        let (unit, own) = (&self.unit, self.parameters.get(index)?);
        match subject {
            Subject::Target(_) => unit.pointee(own).map(|it| match unit.is_complete(&it) {
                true => it,
                // The first word of a handle, which a macro of the library's reads.
                false => Type::Void.pointer_to(),
            }),
            Subject::Field(_, path) => path
                .split('.')
                .try_fold(unit.pointee(own)?, |ty, name| unit.field_type(&*unit.record(&ty)?, name.into())),
            _ => Some(own.clone()),
        }
    }

    /// What a pointer of this type leads to, without typedefs.
    pub fn target(&self, ty: &Type) -> Option<Type> {
        self.unit.pointee(ty).filter(|_| self.unit.is_pointer(ty)).map(|it| self.unit.resolve(&it))
    }

    /// A `void *`, and no handle that a typedef of `void` names.
    pub fn is_untyped(&self, ty: &Type) -> bool {
        let is_void = |it: &Type| *it == Type::Void || matches!(it, Type::Const(it) if **it == Type::Void);
        self.unit.is_pointer(ty) && self.unit.pointee(ty).is_some_and(|it| is_void(&it))
    }

    /// A pointer to bytes of any kind.
    pub fn is_buffer(&self, ty: &Type) -> bool {
        self.is_untyped(ty) || matches!(self.target(ty), Some(Type::Number(it)) if it.bytes == 1)
    }

    pub fn is_read_only(&self, ty: &Type) -> bool {
        self.unit.pointee(ty).is_some_and(|it| self.unit.is_const(&it))
    }
}

/// The span of each parameter in the declaration at `item`. A macro may wrap the name, or the list.
fn spelled_parameters(source: &Source, item: Span, name: Name) -> Option<Vec<Span>> {
    let all = Vec::from_iter(source.lexemes(item).skip_while(|it| it.1 != name.as_bytes()).skip(1));
    let open = all.iter().position(|it| it.1 == b"(")?;
    let open = open + usize::from(open > 0 && all.get(open + 1)?.1 == b"(");
    let (mut spans, mut current, mut depth) = (Vec::new(), None::<Span>, 0);
    for (lexeme, text) in &all[open + 1..] {
        match *text {
            _ if lexeme.kind == TokenKind::Directive => return None,
            b"," | b")" if depth == 0 => {
                spans.extend(current.take().filter(|&it| !matches!(&*source.slice(it), "void" | "...")));
                if *text == b")" {
                    return Some(spans);
                }
                continue;
            }
            b"(" | b"[" => depth += 1,
            b")" | b"]" => depth -= 1,
            _ => {}
        }
        current = Some(current.map_or(lexeme.span, |it| it.cover(lexeme.span)));
    }
    None
}

/// The first word that names no type. It has to follow a type's, and not lie in a further list.
fn parameter_name(unit: &Unit, source: &Source, span: Span) -> Option<String> {
    let words = Vec::from_iter(source.lexemes(span));
    let is_end = |at: usize| {
        words[at].1 == b"[" || (words[at].1 == b")" && words.get(at + 1).is_some_and(|it| it.1 == b"("))
    };
    (1..words.len()).take_while(|&at| !is_end(at)).find_map(|at| {
        let (lexeme, text) = words[at];
        let name = Name::of(text);
        let is_tag = matches!(words[at - 1].1, b"struct" | b"union" | b"enum");
        let is_type = is_keyword(text)
            || unit.is_macro(name)
            || matches!(unit.type_called(name), Some(Type::Typedef(_)));
        (lexeme.kind == TokenKind::Word && !is_tag && !is_type && text.is_ascii()).then(|| name.to_string())
    })
}

/// The include guard of `header`, or else that of a header which includes it.
fn guard_around(program: &Program, unit: &Unit, header: &Arc<Source>) -> Option<String> {
    let includes = |it: &&Arc<Source>| {
        program.includes(it).iter().any(|(_, found)| found.as_ref().is_some_and(|it| it.name == header.name))
    };
    let earlier = Vec::from_iter(unit.sources().take_while(|it| it.name != header.name));
    let outer =
        earlier.into_iter().rev().filter(|it| it.is_in_project == header.is_in_project).filter(includes);
    [header].into_iter().chain(outer).find_map(|it| include_guard(it))
}

fn include_guard(header: &Source) -> Option<String> {
    let mut first =
        header.lexemes(header.whole()).map(|it| it.1).filter(|it| directive(it) != Some(b"pragma"));
    let (test, definition) = (first.next()?, first.next()?);
    let words = |text| {
        Vec::from_iter(
            <[u8]>::split(text, |it| !it.is_ascii_alphanumeric() && *it != b'_').filter(|it| !it.is_empty()),
        )
    };
    let name = *words(definition).get(1).filter(|_| directive(definition) == Some(b"define"))?;
    (directive(test)?.starts_with(b"if") && words(test).contains(&name)).then(|| Name::of(name).to_string())
}
