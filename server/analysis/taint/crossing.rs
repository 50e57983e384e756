//! Finds the places where the attacker's values enter the victim's code.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::contents::can_do_harm;
use super::fact::{Fact, Part, Standing, Taint};
use super::scope::Scope;
use crate::analysis::crash::story::{place, place_of};
use crate::c::{ExprId, ExprKind, Function, Name, Path, Point, Root, Step, TokenKind, Type, VarId, Word};
use crate::finding::{Carrier, Place, Role};
use crate::text::Span;

/// One value that comes over the interface.
pub struct Arrival {
    pub function: Arc<Function>,
    pub entry: Name,
    pub carrier: Carrier,
    /// `None` where it is a parameter of `function`.
    pub call: Option<ExprId>,
    pub ty: Type,
    pub start: Point,
    /// One, unless a table lends the attacker several variables.
    pub facts: Vec<Fact>,
}

impl Arrival {
    /// The file and the span of its boundary.
    pub fn spot(&self) -> (Name, Span) {
        (self.function.source.name, self.boundary(Role::Presence).span)
    }

    pub fn boundary(&self, role: Role) -> Place {
        let Arrival { function, call, carrier, .. } = self;
        match (*call, carrier) {
            (Some(call), Carrier::OutParameter { argument }) => {
                place_of(function, function.arguments(call)[argument - 1], role)
            }
            (Some(call), _) => place_of(function, call, role),
            (None, carrier) => {
                let index = if let Carrier::Argument { argument } = carrier { argument - 1 } else { 0 };
                let parameter = &function[function.parameters[index]];
                place(function, parameter.span, role, Some(parameter.name.to_string()))
            }
        }
    }
}

/// The victim's functions that call the attacker's interface, or are the interface that it calls.
pub fn border(scope: &Scope, entries: &[Name]) -> Vec<Arc<Function>> {
    let (interface, program) = (scope.interface, scope.interface.program);
    let mut starts = Vec::new();
    if interface.attack.is_outward {
        let names = entries.iter().map(|&name| Word::Plain(name));
        let words: Vec<Word> = names.chain(interface.hook_fields().map(Word::Field)).collect();
        starts.par_extend(words.par_iter().flat_map_iter(|&word| scope.readers(word).to_vec()));
    } else {
        let exports = |name: &str| interface.attack.compartment.exports(name);
        for source in scope.files().iter().filter(|source| source.defined().any(|name| exports(&name))) {
            let own =
                source.functions().filter(|it| exports(&it.name) && source.exports(Name::from(&it.name)));
            starts.extend(own.map(|it| (source.clone(), it.name_span.start)));
        }
    }
    starts.retain(|(source, start)| scope.extent.holds(source.name, *start) && !scope.extent.is_cancelled());
    starts.sort_by_key(|(source, start)| (source.name.as_str(), *start));
    starts.dedup_by_key(|(source, start)| (source.name, *start));
    starts.par_iter().filter_map(|(source, start)| program.function_at(source, *start)).collect()
}

pub fn arrivals(scope: &Scope, border: &[Arc<Function>]) -> Vec<Arrival> {
    if !scope.interface.attack.is_outward {
        return border.iter().flat_map(|function| parameters(function, false)).collect();
    }
    let at_calls = |function: &Arc<Function>| {
        let (mut arrivals, mut callbacks) = (Vec::new(), Vec::new());
        for (call, entry) in function.calls().filter_map(|it| Some((it, scope.entry_at(function, it)?))) {
            arrivals.extend(at_call(scope, function, call, entry));
            callbacks
                .extend(function.arguments(call).iter().flat_map(|&it| handed_over(scope, function, it)));
        }
        (arrivals, callbacks)
    };
    let (arrivals, callbacks): (Vec<_>, Vec<_>) = border.par_iter().map(at_calls).unzip();
    let mut seen = FxHashSet::default();
    let callbacks = callbacks.into_iter().flatten().filter(|it| seen.insert((it.source.name, it.name)));
    arrivals.into_iter().flatten().chain(callbacks.flat_map(|it| parameters(&it, true))).collect()
}

/// The calls that give `arrivals`, and the names of the functions that the attacker enters.
pub fn analysed(scope: &Scope, border: &[Arc<Function>], arrivals: &[Arrival]) -> Vec<(Name, Span)> {
    let entered = border.iter().filter(|_| !scope.interface.attack.is_outward).map(|it| (it, None));
    let all = arrivals.iter().map(|it| (&it.function, it.call)).chain(entered);
    let mut places = Vec::from_iter(all.map(|(function, call)| {
        (function.source.name, call.map_or(function.name_span, |call| function[call].span))
    }));
    places.sort_unstable();
    places.dedup();
    places
}

fn stored(path: Path, taint: Taint) -> Fact {
    Fact { path, taint, standing: Standing::Stored }
}

fn at_call(scope: &Scope, function: &Arc<Function>, call: ExprId, entry: Name) -> Vec<Arrival> {
    let start = function.graph().point(call);
    let arrival = |carrier, ty, facts| Arrival {
        function: function.clone(),
        entry,
        carrier,
        call: Some(call),
        ty,
        start,
        facts,
    };
    let result = stored(Path::new(Root::Result(call)), Taint::default());
    let mut all = vec![arrival(Carrier::Result, function.type_of(call), vec![result])];
    for (index, &argument) in function.arguments(call).iter().enumerate() {
        if let Some((ty, path)) = scope.written(function, call, index).zip(function.path(argument)) {
            let is_shared = function.unit.record(&ty).is_some() && !path.is_address();
            let fact = stored(path.then(&[Step::Deref]), Taint { is_shared, ..Taint::default() });
            all.push(arrival(Carrier::OutParameter { argument: index + 1 }, ty, vec![fact]));
        }
        let lent = lent_by_table(function, argument).into_iter();
        let facts: Vec<_> =
            lent.map(|path| stored(path, Taint { part: Part::Element, ..Taint::default() })).collect();
        if !facts.is_empty() {
            all.push(arrival(Carrier::OutParameter { argument: index + 1 }, Type::Unknown, facts));
        }
    }
    all
}

/// The variables whose addresses stand in the array that `argument` is, as in a table of options.
fn lent_by_table(function: &Function, argument: ExprId) -> Vec<Path> {
    let (unit, table) = (&function.unit, function.uncast(argument));
    let mut lent = Vec::new();
    match function[table].kind {
        _ if !matches!(unit.resolve(&function.type_of(table)), Type::Array(..)) => {}
        ExprKind::Local(var) => {
            let mut pending = Vec::from_iter(function[var].init);
            while let Some(value) = pending.pop() {
                match function[value].kind {
                    ExprKind::AddressOf(inner) if can_do_harm(unit, &function.type_of(inner)) => {
                        lent.extend(function.path(inner))
                    }
                    ref kind => pending.extend(kind.children()),
                }
            }
        }
        ExprKind::Global(name) => {
            let Some(object) = unit.object(name) else { return lent };
            let words: Vec<&[u8]> = object.declared_in.lexemes(object.span()).map(|(_, text)| text).collect();
            let taken = words.windows(3).filter(|it| it[0] == b"&" && matches!(it[2], b"," | b"}"));
            let names = taken.map(|it| Name::of(it[1]));
            let names = names.filter(|&it| unit.object(it).is_some_and(|it| can_do_harm(unit, &it.ty)));
            lent.extend(names.map(|it| Path::new(Root::Global(it))));
        }
        _ => {}
    }
    lent
}

fn parameters(function: &Arc<Function>, is_callback: bool) -> Vec<Arrival> {
    let unit = &function.unit;
    let arrival = |(index, &var): (usize, &VarId)| {
        let ty = function[var].ty.clone();
        let is_shallow = is_callback && unit.pointee(&ty).is_some_and(|it| unit.resolve(&it) == Type::Void);
        Arrival {
            function: function.clone(),
            entry: function.name,
            carrier: Carrier::Argument { argument: index + 1 },
            call: None,
            ty,
            start: Point::ENTRY,
            facts: vec![stored(Path::new(Root::Local(var)), Taint { is_shallow, ..Taint::default() })],
        }
    };
    function.parameters.iter().enumerate().map(arrival).collect()
}

/// The victim's functions that an argument gives to the attacker, itself or in a table.
fn handed_over(scope: &Scope, function: &Function, argument: ExprId) -> Vec<Arc<Function>> {
    let unit = &function.unit;
    let ty = function.type_of(function.uncast(argument));
    let table = unit.pointee(&ty).filter(|it| can_do_harm(unit, it)).unwrap_or(ty.clone());
    let holds_code = unit
        .record(&table)
        .is_some_and(|it| it.fields.iter().any(|field| unit.signature(&field.ty).is_some()));
    if !holds_code && unit.signature(&ty).is_none() {
        return Vec::new();
    }
    let mut names = Vec::new();
    let mut values = vec![argument];
    for path in function.operands(argument).iter().filter_map(|it| function.path(it.expr)) {
        values.extend(function.ast.exprs().filter_map(|(id, expr)| match expr.kind {
            ExprKind::Assign { value, .. } if function.path(id).is_some_and(|it| it.root == path.root) => {
                Some(value)
            }
            _ => None,
        }));
        match path.root {
            Root::Local(var) => values.extend(function[var].init),
            Root::Global(name) if holds_code => names.extend(initializer_words(function, name)),
            _ => {}
        }
    }
    while let Some(value) = values.pop() {
        match function[value].kind {
            ExprKind::Global(name) => names.push(name),
            ExprKind::Call { .. } => {}
            ref kind => values.extend(kind.children()),
        }
    }
    let is_function =
        |name: &Name| unit.object(*name).is_some_and(|it| matches!(unit.resolve(&it.ty), Type::Function(_)));
    names.retain(|name| is_function(name) && !scope.is_out_of_focus(*name, function));
    let defined = names.into_iter().filter_map(|name| scope.definition(name, function));
    defined.filter(|it| scope.interface.attack.is_victims(&it.source)).collect()
}

/// The words in the declaration of a variable at file scope.
fn initializer_words(function: &Function, variable: Name) -> Vec<Name> {
    let Some(object) = function.unit.object(variable) else { return Vec::new() };
    let source = &object.declared_in;
    let lexemes = source.lexemes(object.span());
    lexemes
        .filter(|(it, _)| it.kind == TokenKind::Word)
        .map(|(it, _)| Name::from(&source.slice(it.span)))
        .collect()
}
