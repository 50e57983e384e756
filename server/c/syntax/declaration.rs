//! Lowers declarations and the types in them.

use std::sync::Arc;

use super::lower::Lowering;
use super::tidy::UNKNOWN_TYPE;
use super::tree::Node;
use crate::c::ast::{Var, VarId};
use crate::c::declared::Namespace;
use crate::c::name::Name;
use crate::c::token::Token;
use crate::c::types::{Enumerator, Field, Length, Record, Signature, Type};
use crate::c::unit::{Entity, Object};

/// The most pointers, arrays and functions in one declarator.
const MOST_DERIVATIONS: usize = 32;

type Parameters = Vec<(Option<Token>, Type)>;

#[derive(Default)]
struct Declarator {
    name: Option<Token>,
    ty: Type,
    /// The parameters of the innermost function declarator, which is the one that the name has.
    parameters: Parameters,
}

impl Lowering<'_> {
    /// Gives the local variables that it declares.
    pub fn declaration(&mut self, node: Node) -> Vec<VarId> {
        let base = self.base_type(node);
        let (is_static, is_extern) = (self.says(node, "static"), self.says(node, "extern"));
        let mut vars = Vec::new();
        for declarator in node.fields("declarator") {
            let Declarator { name: Some(name), mut ty, .. } = self.declarator(Some(declarator), base.clone())
            else {
                continue;
            };
            let value = declarator.field("value");
            if let (Type::Array(_, length @ Length::Missing), Some(value)) = (&mut ty, value) {
                let is_plain = value.kind() == "initializer_list"
                    && value.children().all(|it| it.kind() != "initializer_pair");
                let count = Length::Known(value.children().count() as u64);
                *length = if is_plain { count } else { Length::Uncomputed };
            }
            if node.kind() == "type_definition" {
                self.declare(Namespace::Typedef, name.text, Entity::Type(ty));
            } else if self.scopes.is_empty() || is_extern || matches!(ty, Type::Function(_)) {
                let declared_in = self.source.clone();

                let number =
                    value.filter(|it| !self.says(node, "volatile") && it.kind() != "initializer_list");
                let initial = number.and_then(|it| self.constant(it)?.try_into().ok());
                let object = Object {
                    ty,
                    never_returns: self.never_returns,
                    is_destructor: self.is_destructor,
                    initial,
                    declared_in,
                    end: self.item_end,
                };
                self.declare(Namespace::Value, name.text, Entity::Object(object));
            } else if !is_static
                && value.is_none()
                && let Some(both) = self.variable_array(declarator, name, &ty)
            {
                vars.extend(both);
            } else {
                let var =
                    self.declare_local(Var { name: name.text, ty, span: name.span, init: None, is_static });
                self.ast.vars[usize::from(var)].init = value.map(|value| self.expression(value));
                vars.push(var);
            }
        }
        vars
    }

    /// The return type and the parameters of a function.
    pub fn prototype(&mut self, node: Node) -> (Type, Parameters) {
        let Declarator { ty, parameters, .. } = self.parameter(node);
        match ty {
            Type::Function(signature) => (signature.returns.clone(), parameters),
            _ => (Type::Unknown, parameters),
        }
    }

    /// The type in a cast.
    pub fn type_name(&mut self, node: Node) -> Type {
        self.parameter(node).ty
    }

    pub fn typedef(&self, name: Name) -> Type {
        self.local_type(Namespace::Typedef, name).unwrap_or(Type::Typedef(name))
    }

    fn parameter(&mut self, node: Node) -> Declarator {
        let base = self.base_type(node);
        self.declarator(node.fields("declarator").next(), base)
    }

    fn says(&self, node: Node, word: &str) -> bool {
        let is_modifier = |child: &Node| matches!(child.kind(), "type_qualifier" | "storage_class_specifier");
        node.children().filter(is_modifier).any(|child| self.token(child).text.ends_with(word))
    }

    fn qualified(&self, node: Node, ty: Type) -> Type {
        if self.says(node, "const") { Type::Const(Arc::new(ty)) } else { ty }
    }

    fn base_type(&mut self, node: Node) -> Type {
        let specifier = node.field("type");
        let ty = specifier.and_then(|specifier| self.deeper(|this| this.specifier(specifier)));
        self.qualified(node, ty.unwrap_or_default())
    }

    pub fn specifier(&mut self, node: Node) -> Type {
        let tag = node.field("name").map(|name| self.token(name).text);
        let body = node.field("body");
        let tokens = &self.tokens[node.tokens()];
        let ty = match (node.kind(), tokens) {
            ("struct_specifier" | "union_specifier", _) => {
                let is_union = tokens[0].is("union");
                Type::Record { is_union, tag, body: body.map(|body| self.record(body, tag, is_union)) }
            }
            ("enum_specifier", _) => Type::Enum { tag, body: body.map(|body| self.enumerators(body)) },
            ("macro_type_specifier", _) => return self.base_type(node),
            ("type_descriptor", _) => return self.type_name(node),
            (_, [only]) if only.is(UNKNOWN_TYPE) => return Type::Unknown,
            (_, [only]) if only.is_identifier() => return self.typedef(only.text),
            _ => return Type::basic(&tokens.iter().map(Token::as_str).collect::<Vec<_>>()),
        };
        match (tag, body) {
            (Some(tag), Some(_)) => self.declare(Namespace::Tag, tag, Entity::Type(ty.clone())),
            (Some(tag), None) => return self.local_type(Namespace::Tag, tag).unwrap_or(ty),
            (None, _) => {}
        }
        ty
    }

    fn record(&mut self, body: Node, tag: Option<Name>, is_union: bool) -> Arc<Record> {
        let mut fields = Vec::new();
        for member in body.children() {
            let base = self.base_type(member);
            let (first, mut is_bare) = (fields.len(), true);
            for part in member.children().filter(|it| Some(*it) != member.field("type")) {
                if part.kind() == "bitfield_clause" {
                    let bits = part.children().next().and_then(|width| self.constant(width));
                    let bits = bits.and_then(|bits| u8::try_from(bits).ok()).map(u64::from);
                    if fields.len() == first {
                        fields.push(Field { name: None, ty: base.clone(), bits: None });
                    }
                    if let Some(field) = fields.last_mut() {
                        (field.bits, field.ty) = (bits, bits.map(|_| base.clone()).unwrap_or_default());
                    }
                } else if part.kind().ends_with("declarator") || part.kind() == "field_identifier" {
                    let Declarator { name, ty, .. } = self.declarator(Some(part), base.clone());
                    fields.push(Field { name: name.map(|name| name.text), ty, bits: None });
                } else {
                    continue;
                }
                is_bare = false;
            }
            // What could not be parsed has no size, so that no later field gets a wrong offset.
            if member.has_error() && fields.last().is_none_or(|field| field.bits.is_none()) {
                fields.insert(first, Field { name: None, ty: Type::Unknown, bits: None });
            } else if is_bare && !matches!(base, Type::Enum { .. } | Type::Record { tag: Some(_), .. }) {
                fields.push(Field { name: None, ty: base, bits: None });
            }
        }
        let place =
            || format!("{}:{}:{}", self.source.name, self.token(body).span.start, body.tokens().start);
        let key = tag.filter(|_| self.scopes.is_empty()).unwrap_or_else(|| Name::from(&place()));
        Arc::new(Record { key, is_union, is_packed: self.is_packed, fields })
    }

    fn enumerators(&mut self, body: Node) -> Arc<[Enumerator]> {
        let mut next = Some(0);
        let mut all = Vec::new();
        for node in body.children().filter(|node| node.kind() == "enumerator") {
            let name = self.token(node).text;
            let value = node.field("value").map_or(next, |value| self.constant(value));
            next = value.and_then(|value| value.checked_add(1));
            self.declare(Namespace::Value, name, Entity::Enumerator(value));
            all.push(Enumerator { name, value });
        }
        all.into()
    }

    fn declarator(&mut self, mut next: Option<Node>, base: Type) -> Declarator {
        let mut declarator = Declarator { ty: base, ..Declarator::default() };
        for _ in 0..MOST_DERIVATIONS {
            let Some(node) = next else { break };
            let inner = std::mem::take(&mut declarator.ty);
            next = node.field("declarator");
            declarator.ty = match node.kind().trim_start_matches("abstract_") {
                "pointer_declarator" => self.qualified(node, inner.pointer_to()),
                "array_declarator" => Type::Array(Arc::new(inner), self.length(node)),
                "function_declarator" => {
                    let list = || node.field("parameters").into_iter().flat_map(Node::children);
                    let is_variadic = list().any(|node| node.kind() == "variadic_parameter");
                    let list = list().filter(|node| node.kind() == "parameter_declaration");
                    let list = list.filter_map(|node| self.deeper(|this| this.parameter(node)));
                    declarator.parameters =
                        list.filter(|it| it.ty != Type::Void).map(|it| (it.name, it.ty)).collect();
                    let parameters = declarator.parameters.iter().map(|(_, ty)| ty.clone()).collect();
                    Type::Function(Arc::new(Signature { returns: inner, parameters, is_variadic }))
                }
                "parenthesized_declarator" | "attributed_declarator" => {
                    next = node.children().next();
                    inner
                }
                "init_declarator" => inner,
                _ => {
                    declarator.name =
                        Some(self.token(node)).filter(|name| name.is_identifier() && !node.is_missing());
                    inner
                }
            };
        }
        declarator
    }

    fn length(&mut self, array: Node) -> Length {
        let Some(size) = array.field("size") else { return Length::Missing };
        self.constant(size)
            .and_then(|size| u64::try_from(size).ok())
            .map_or(Length::Uncomputed, Length::Known)
    }
}
