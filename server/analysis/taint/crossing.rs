//! Finds the places where the attacker's values enter the victim's code.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::callbacks::callbacks;
use super::fact::{Fact, Origin, Part, Taint};
use super::scope::Scope;
use super::variables::{Variable, variables};
use super::{ambient, indirect, module, tables};
use crate::analysis::attack::Attack;
use crate::analysis::interface::{Listed, address, can_do_harm};
use crate::analysis::spellings::Spellings;
use crate::analysis::steps::{place, place_of};
use crate::c::{
    Definition, ExprId, ExprKind, Function, Key, Name, Path, Point, Root, Source, Step, Type, VarId, Word,
    Written, wasm2c,
};
use crate::finding::{Carrier, Place, Role};
use crate::policy::Standing;
use crate::text::Span;

/// One value that comes over the interface.
pub struct Arrival {
    pub function: Arc<Function>,
    pub entry: Name,
    pub carrier: Carrier,
    /// The call that gives the value, or a mention of the attacker's variable. `None` where the value is a parameter of `function`.
    pub call: Option<ExprId>,
    pub ty: Type,
    pub start: Point,
    /// The facts that hold after `start`. There is one, unless a table lends the attacker several variables.
    pub facts: Vec<Fact>,
}

impl Arrival {
    /// The file and the span of the value's boundary.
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

/// A call of an interface function, or the name of a function that the attacker enters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Crossing {
    pub file: Name,
    pub span: Span,
    pub entry: Name,
    pub compartment: Name,
    is_outward: bool,
    /// The function that holds the crossing was parsed without errors.
    pub is_parsed: bool,
}

impl Crossing {
    pub fn is_of(&self, attack: Attack) -> bool {
        self.compartment == attack.compartment.name && self.is_outward == attack.is_outward
    }
}

/// The victim's functions that call the attacker's interface, or are the interface that it calls.
pub fn border(scope: &Scope, entries: &[Name]) -> Vec<Arc<Function>> {
    let (interface, program) = (scope.interface, scope.interface.program);
    let is_wanted = |source: &Source| !scope.policy.analysis.excludes(&source.name);
    let headers = program.summed_up().filter(|it| !it.name.ends_with(".c")).chain(&*scope.outside_headers);
    let with_macros =
        Vec::from_iter(headers.chain(scope.files().iter().filter(|it| it.name.ends_with(".c"))));
    let files = Vec::from_iter(scope.files());
    let spellings = Spellings::new(interface.attack.compartment, entries, &files, &with_macros);
    let spelled = files.par_iter().map(|&source| (source, spellings.in_file(source)));
    let spelled: Vec<_> = spelled.filter(|(source, words)| !words.is_empty() && is_wanted(source)).collect();

    let mut starts = Vec::new();
    for (source, words) in &spelled {
        let own = match interface.attack.is_outward {
            true => Vec::from_iter(words.iter().flat_map(|&it| source.words().functions(Word::Plain(it)))),
            false => exported(scope, source),
        };
        starts.extend(own.into_iter().map(|start| (Arc::clone(source), start)));
    }
    let mut border = parse(scope, starts, false);
    border.par_extend(spelled.par_iter().flat_map_iter(|(source, _)| written(scope, &spellings, source)));
    if !interface.attack.is_outward {
        let macros = FxHashSet::from_iter(with_macros.iter().flat_map(|it| it.macro_names()));
        let mut listed = tables::entries(scope, &with_macros);
        listed.splice(
            0..0,
            files
                .par_iter()
                .flat_map_iter(|it| headed(scope, it, &macros))
                .map(|it| (it, Listed::default()))
                .collect::<Vec<_>>(),
        );
        interface.listed.get_or_init(|| listed.iter().map(|it| (address(&it.0), it.1.clone())).collect());
        border.extend(listed.into_iter().map(|it| it.0));
    } else {
        let hooked = interface.hook_fields().flat_map(|it| scope.readers(Word::Field(it)).to_vec());
        let words = FxHashSet::from_iter(spelled.iter().flat_map(|(_, words)| words));
        let keys = Vec::from_iter(words.into_iter().map(|&it| Key::from(Word::Plain(it))));
        let (calls, callers) = indirect::calls(scope, &border, &keys);
        interface.pointer_calls.get_or_init(|| calls);
        border.extend(callers);
        if interface.attack.compartment.is_wasm2c() {
            border.extend(parse(scope, module::border(scope), true));
            border.extend(module::written(scope));
        }
        border.extend(parse(scope, hooked.filter(|(source, _)| is_wanted(source)).collect(), true));
    }
    let mut seen = FxHashSet::default();
    border.retain(|it| is_wanted(&it.source) && seen.insert(address(it)));
    border.sort_by_key(|it| (it.source.name.as_str(), it.name_span.start));
    border
}

/// The offsets of the names of the interface functions that `source`, a safebox's file, defines.
fn exported(scope: &Scope, source: &Source) -> Vec<u32> {
    let exports = |name: &str| scope.interface.attack.compartment.exports(name);
    if !source.defined().any(|name| exports(&name)) {
        return Vec::new();
    }
    let own = source.functions().filter(|it| scope.interface.attack.enters(source, Name::from(&it.name)));
    own.map(|it| it.name_span.start).collect()
}

/// The interface functions of a safebox's file whose heads are calls of `macros`, as in `SERVICE(open) { ... }`.
/// The interface can name the function or the macro.
fn headed(scope: &Scope, source: &Arc<Source>, macros: &FxHashSet<Name>) -> Vec<Arc<Function>> {
    let (program, attack) = (scope.interface.program, scope.interface.attack);
    let is_wanted = |it: &Definition| {
        macros.contains(&Name::from(&it.name)) && scope.extent.holds(source.name, it.name_span.start)
    };
    let parse = |own: Definition| {
        let (body, _) = source.lexemes(own.span).find(|(_, text)| *text == b"{")?;
        let head = program.unit_of(source).expansion(Span { end: body.span.start, ..own.span });
        // The macro can write other functions before the one that the body belongs to.
        let last = head.rsplit(|it| *it == "}" || *it == ";").next()?;
        let is_entry = |name: Name| attack.compartment.names(&own.name) || attack.enters(source, name);
        let entry =
            last.windows(2).find(|it| it[1] == "(" && !it[0].starts_with("__attr") && is_entry(it[0]))?[0];
        let function = program.function(source, entry, Some(own.name_span.start));
        if function.is_none() {
            scope.interface.note_unparsed(source, entry, own.name_span);
        }
        function
    };
    source.functions().filter(is_wanted).filter_map(parse).collect()
}

/// Parses the functions at `starts`. With `notes_failures`, those that cannot be parsed are noted as unread,
/// which is needed where the raw text does not show their crossings.
fn parse(scope: &Scope, mut starts: Vec<(Arc<Source>, u32)>, notes_failures: bool) -> Vec<Arc<Function>> {
    starts.retain(|(source, start)| scope.extent.holds(source.name, *start) && !scope.extent.is_cancelled());
    starts.sort_by_key(|(source, start)| (source.name.as_str(), *start));
    starts.dedup_by_key(|(source, start)| (source.name, *start));
    let parse = |(source, start): &(Arc<Source>, u32)| {
        let function = scope.interface.program.function_at(source, *start);
        if function.is_none() && notes_failures {
            scope.interface.note_unparsed_at(source, *start);
        }
        function
    };
    starts.par_iter().filter_map(parse).collect()
}

/// The functions of the border that macros write in `source`.
fn written(scope: &Scope, spellings: &Spellings, source: &Arc<Source>) -> Vec<Arc<Function>> {
    let (interface, attack) = (scope.interface, scope.interface.attack);
    let items = source.file_scope().filter(|&it| scope.extent.holds(source.name, it.start));
    let starts =
        Vec::from_iter(items.filter(|&it| spellings.may_write_crossing(source, it)).map(|it| it.start));
    if starts.is_empty() {
        return Vec::new();
    }
    let is_wanted = |name: Name, item: Span| {
        starts.binary_search(&item.start).is_ok() && attack.compartment.exports(&name) != attack.is_outward
    };
    let all = interface.program.written_functions(source, is_wanted).into_iter();
    let note = |it: &Written| {
        if it.function.is_none() {
            interface.note_unparsed(source, it.name, Span { end: it.item.start + 1, ..it.item });
        }
    };
    all.inspect(note).filter_map(|it| it.function).collect()
}

pub fn arrivals(scope: &Scope, border: &[Arc<Function>]) -> Vec<Arrival> {
    if !scope.interface.attack.is_outward {
        return border.iter().flat_map(|function| parameters(scope, function, false)).collect();
    }
    let calls = border.par_iter().flat_map_iter(|function| {
        function.calls().filter_map(move |call| Some((function, call, scope.entry_at(function, call)?)))
    });
    let calls: Vec<_> = calls.collect();
    let at_calls =
        calls.par_iter().flat_map_iter(|&(function, call, entry)| at_call(scope, function, call, entry));
    let mut arrivals: Vec<_> = at_calls.collect();
    if scope.interface.attack.compartment.is_wasm2c() {
        let imports = border.iter().filter(|it| wasm2c::module_prefix(&it.name).is_some());
        arrivals.extend(
            imports
                .flat_map(|it| parameters(scope, it, true))
                .filter(|it| !it.function.unit.is_pointer(&it.ty)),
        );
        arrivals.extend(border.iter().flat_map(|it| module::contents(scope, it)));
        return arrivals;
    }
    let variables = variables(scope, border);
    arrivals.extend(variables.iter().filter_map(in_variable));
    arrivals.extend(ambient::arrivals(scope));
    let crossings = Vec::from_iter(calls.iter().map(|&(function, call, _)| (function, call)));
    let mut callbacks = callbacks(scope, &crossings, &variables);
    let mut named = named_callbacks(scope);
    named.retain(|own| !callbacks.iter().any(|it| Arc::ptr_eq(it, own)));
    callbacks.extend(named);
    arrivals.extend(callbacks.iter().flat_map(|it| parameters(scope, it, true)));
    arrivals
}

/// The victim's functions that the policy's `callbacks` name.
fn named_callbacks(scope: &Scope) -> Vec<Arc<Function>> {
    let entries = &scope.interface.attack.compartment.entries;
    let is_named = |name: &str| entries.has_callback(name);
    let files = scope.files().iter().filter(|source| {
        !entries.callbacks.is_empty()
            && !scope.policy.analysis.excludes(&source.name)
            && source.defined().any(|it| is_named(&it))
    });
    let starts = files.flat_map(|source| {
        source.functions().filter(|it| is_named(&it.name)).map(|it| (source.clone(), it.name_span.start))
    });
    parse(scope, starts.collect(), true)
}

/// The calls that give `arrivals`, the functions that the attacker enters, and the unparsed functions that
/// may hold a crossing.
pub fn analysed(scope: &Scope, border: &[Arc<Function>], arrivals: &[Arrival]) -> Vec<Crossing> {
    let Attack { compartment, is_outward } = scope.interface.attack;
    let compartment = Name::from(&compartment.name);
    let entered = border.iter().filter(|_| !is_outward).map(|it| (it, None, it.name));
    let parsed = arrivals.iter().map(|it| (&it.function, it.call, it.entry)).chain(entered);
    let parsed = parsed.map(|(function, call, entry)| {
        let span = call.map_or(function.name_span, |call| function[call].span);
        (function.source.name, entry, span, !function.has_errors)
    });
    let unparsed = scope.interface.unparsed().into_iter().map(|(file, name, span)| (file, name, span, false));
    let crossing =
        |(file, entry, span, is_parsed)| Crossing { file, span, entry, compartment, is_outward, is_parsed };
    let mut all = Vec::from_iter(parsed.chain(unparsed).map(crossing));
    all.sort_unstable();
    all.dedup();
    all
}

fn stored(path: Path, taint: Taint) -> Fact {
    Fact { path, taint, origin: Origin::Stored }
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
    // An export that gives a pointer is wasm2c's own accessor of a global, a table or a memory.
    let target = function
        .unit
        .pointee(&function.type_of(call))
        .filter(|_| scope.interface.attack.compartment.is_wasm2c());
    let result = stored(
        Path::new(Root::Result(call)),
        Taint { is_window: target.is_some(), ..Taint::default() }.with(scope.interface.standing(
            function,
            Some(call),
            None,
        )),
    );
    let mut all = vec![arrival(Carrier::Result, function.type_of(call), vec![result])];
    if target.is_some_and(|it| !function.unit.is_integer(&it)) {
        // It is still counted as a crossing.
        all[0].facts[0].taint.is_shallow = true;
    }
    for (index, &argument) in function.arguments(call).iter().enumerate() {
        if let Some((ty, path)) = scope.interface.written(function, call, index).zip(function.path(argument))
        {
            let is_shared = function.unit.record(&ty).is_some() && !path.is_address();
            let standing = scope.interface.standing(function, Some(call), Some(index));
            let taint = match standing {
                _ if function.unit.is_pointer(&ty) => Taint::default().with(standing),
                Some(standing) => Taint { is_shared: standing == Standing::Shared, ..Taint::default() },
                None => Taint { is_shared, ..Taint::default() },
            };
            let fact = stored(path.then(&[Step::Deref]), taint);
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

/// A call through one of the attacker's variables is a crossing, and no use of a pointer.
fn in_variable(&Variable { name, function, mention }: &Variable) -> Option<Arrival> {
    let (unit, ty) = (&function.unit, function.type_of(mention));
    let (path, taint) = (Path::new(Root::Global(name)), Taint { is_shared: true, ..Taint::default() });
    ((can_do_harm(unit, &ty) || unit.is_integer(&ty)) && unit.signature(&ty).is_none()).then(|| Arrival {
        function: function.clone(),
        entry: name,
        carrier: Carrier::Memory,
        call: Some(mention),
        ty,
        start: Point::ENTRY,
        facts: vec![Fact { path, taint, origin: Origin::Given }],
    })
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

fn parameters(scope: &Scope, function: &Arc<Function>, is_callback: bool) -> Vec<Arrival> {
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
            facts: vec![stored(
                Path::new(Root::Local(var)),
                Taint { is_shallow, ..Taint::default() }.with(scope.interface.standing(
                    function,
                    None,
                    Some(index),
                )),
            )],
        }
    };
    function.parameters.iter().enumerate().map(arrival).collect()
}
