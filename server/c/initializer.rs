//! Reads an initializer from its tokens, to tell which field each name in it is given to.
//! A function's tree keeps no designators, and a table at file scope has no tree. Its macros are expanded first.

use super::ast::ExprId;
use super::declared::Namespace;
use super::function::Function;
use super::lex::{Kind, Lexer};
use super::name::Name;
use super::token::{Token, closing, nesting, text_at};
use super::types::{Record, Type};
use super::unit::Unit;
use crate::text::Span;

/// Names in braces that nest deeper are given to no field.
const MOST_DEPTH: usize = 16;

/// The key of a struct, and the name of one of its fields.
pub type FieldId = (Name, Name);

/// A name in an initializer, with the innermost field that it is given to, where that can be told.
pub type Given = (Option<FieldId>, Name);

impl Unit {
    /// The names in `list`, which initializes an object of type `ty` in `function`.
    pub fn initializer(&self, function: &Function, list: ExprId, ty: &Type) -> Vec<Given> {
        let token = |&text: &Name| {
            let kind = Lexer::new(text.as_bytes()).next().map_or(Kind::Punct, |it| it.kind);
            Token::new(kind, &text, Span::default())
        };
        let tokens = Vec::from_iter(function.tokens[function[list].tokens()].iter().map(token));
        let mut reader = Reader { unit: self, given: Vec::new() };
        reader.value(&tokens, ty, None, 0);
        reader.given
    }

    /// The typedefs that name `record`.
    pub fn typedefs_of(&self, record: &Record) -> Vec<Name> {
        let mut names = Vec::new();
        for source in self.sources() {
            for (&(_, name), items) in source.declared().iter().filter(|(key, _)| key.0 == Namespace::Typedef)
            {
                // A struct without a tag is defined where it is named.
                let may_name = |&item: &u32| {
                    let text = &source.text()[source.outline().items[item as usize].span.range()];
                    let word = record.fields.iter().find_map(|it| it.name).filter(|_| text.contains(&b'{'));
                    memchr::memmem::find(text, word.unwrap_or(record.key).as_bytes()).is_some()
                };
                if items.iter().any(may_name)
                    && self.record(&Type::Typedef(name)).is_some_and(|it| it.key == record.key)
                {
                    names.push(name);
                }
            }
        }
        names
    }

    /// Each variable that the declaration at `offset` of the unit's own file initializes, with the names that it is given.
    pub fn initializers_at(&self, offset: u32) -> Vec<(Name, Vec<Given>)> {
        let Some(item) = self.main().source.item_around(offset) else { return Vec::new() };
        let Some(expanded) = self.environment.expand_item(self.main(), item, false) else {
            return Vec::new();
        };
        let variable = |declarator: &[Token]| {
            let equals = declarator.iter().position(|it| it.is("="))?;
            let objects = declarator[..equals].iter().rev().filter(|it| it.is_identifier());
            let (name, object) = objects.into_iter().find_map(|it| Some((it.text, self.object(it.text)?)))?;
            let mut reader = Reader { unit: self, given: Vec::new() };
            reader.value(&declarator[equals + 1..], &object.ty, None, 0);
            Some((name, reader.given))
        };
        elements(&expanded.tokens).into_iter().filter_map(variable).collect()
    }
}

/// The parts between the commas that no bracket holds.
fn elements(tokens: &[Token]) -> Vec<&[Token]> {
    let mut depth = 0;
    let is_separator = |token: &Token| {
        depth += nesting(token.as_str());
        depth == 0 && token.is(",")
    };
    tokens.split(is_separator).filter(|it| !it.is_empty()).collect()
}

struct Reader<'a> {
    unit: &'a Unit,
    given: Vec<Given>,
}

impl Reader<'_> {
    fn value(&mut self, tokens: &[Token], ty: &Type, field: Option<FieldId>, depth: usize) {
        // A compound literal has its type before the brace.
        let open = tokens.iter().position(|it| it.is("{")).filter(|_| depth < MOST_DEPTH);
        let Some(inside) = open.and_then(|open| tokens.get(open + 1..closing(tokens, open))) else {
            return self.give(tokens, self.unit.record(ty).as_deref(), field);
        };
        let target = self.unit.pointee(ty);
        let is_pointer_to_one = self.unit.is_pointer(ty) && tokens[0].is("&");
        let record = self.unit.record(target.as_ref().filter(|_| is_pointer_to_one).unwrap_or(ty));
        // Which field is next is not known after an element that may stand for several.
        let mut next = Some(0);
        for element in elements(inside) {
            let (part, field, value) = match &record {
                Some(record) if next.is_none() && !element[0].is(".") => {
                    self.give(element, Some(record), field);
                    continue;
                }
                Some(record) => self.field(record, element, &mut next),
                None => (target.clone().unwrap_or_default(), field, element),
            };
            let (part, field, value) = self.designated(part, field, value);
            self.value(value, &part, field, depth + 1);
        }
    }

    /// Where braces are left out, a name can be meant for any field of `record` that takes a function.
    fn give(&mut self, tokens: &[Token], record: Option<&Record>, field: Option<FieldId>) {
        let fields = match record {
            Some(record) => {
                let code = record.fields.iter().filter(|it| self.unit.signature(&it.ty).is_some());
                code.map(|it| it.name.map(|name| (record.key, name))).collect()
            }
            None => vec![field],
        };
        let is_value = |&at: &usize| {
            tokens[at].is_identifier()
                && !matches!(text_at(tokens, at.wrapping_sub(1)), "." | "->")
                && text_at(tokens, at + 1) != "("
        };
        for at in (0..tokens.len()).filter(is_value) {
            self.given.extend(fields.iter().map(|&field| (field, tokens[at].text)));
        }
    }

    /// The type and the field that `element` starts at, and the rest of its tokens.
    fn field<'t>(
        &self,
        record: &Record,
        element: &'t [Token],
        next: &mut Option<usize>,
    ) -> (Type, Option<FieldId>, &'t [Token]) {
        if let [dot, name, rest @ ..] = element
            && dot.is(".")
        {
            *next = record.fields.iter().position(|it| it.name == Some(name.text)).map(|index| index + 1);
            let ty = self.unit.field_type(record, name.text).unwrap_or_default();
            return (ty, Some((record.key, name.text)), rest);
        }
        let field = next.and_then(|index| record.fields.get(index));
        let is_aggregate = |ty| matches!(self.unit.resolve(ty), Type::Record { .. } | Type::Array(..));
        let runs_on = field.is_some_and(|it| is_aggregate(&it.ty))
            && !element[0].is("{")
            && element[0].kind != Kind::String;
        *next = next.filter(|_| !runs_on).map(|index| index + 1);
        let id = field.and_then(|it| Some((record.key, it.name?)));
        (field.map(|it| it.ty.clone()).unwrap_or_default(), id, element)
    }

    /// Steps over further designators, as in `.ops[1].read =`.
    fn designated<'t>(
        &self,
        mut ty: Type,
        mut field: Option<FieldId>,
        mut tokens: &'t [Token],
    ) -> (Type, Option<FieldId>, &'t [Token]) {
        loop {
            let length = match (text_at(tokens, 0), tokens.get(1)) {
                (".", Some(name)) => {
                    let whole = self.unit.pointee(&ty).unwrap_or(ty);
                    let record = self.unit.record(&whole);
                    field = record.as_ref().map(|it| (it.key, name.text));
                    ty = record.and_then(|it| self.unit.field_type(&it, name.text)).unwrap_or_default();
                    2
                }
                ("[", _) => closing(tokens, 0) + 1,
                ("=", _) => 1,
                _ => return (ty, field, tokens),
            };
            tokens = tokens.get(length..).unwrap_or_default();
        }
    }
}
