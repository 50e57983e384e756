//! Follows the addresses of functions through the victim's variables, fields, parameters and results.
//!
//! Forwards, from a function, this finds the calls that reach it through a pointer. Backwards, it finds the callees
//! of such a call, and the victim's callbacks in a field or an argument that the attacker gets.
//!
//! Each place that can hold an address is a `Holder`, and each assignment, initializer, argument and `return` is an
//! edge between two of them. The order of statements does not count, and a field is one holder for all structs of its
//! type. Edges are made on demand: to go on from a holder, only the functions and tables that spell its name are read.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::scope::Scope;
use crate::analysis::interface::address;
use crate::c::{ExprId, ExprKind, FieldId, Function, Given, Key, Name, Source, Type, Unit, VarId, Word};

/// A function or a variable at file scope, with its file if it is `static`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub name: Name,
    file: Option<Name>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Holder {
    /// The function's own name.
    Function(Symbol),
    /// A local variable, with the address of its parsed function.
    Local(usize, VarId),
    Global(Symbol),
    Field(FieldId),
    Parameter(Symbol, usize),
    /// What the function stores where that parameter points.
    Output(Symbol, usize),
    Result(Symbol),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// From a holder to the holders that its address is copied to.
    Forwards,
    /// From a holder to the holders that its address is copied from.
    Backwards,
}

/// A file, and where a function's name or a declaration starts in it.
pub type Start = (Arc<Source>, u32);

/// A function's name, and a file in which that name means it.
pub type Named = (Name, Arc<Source>);

pub struct Pointers<'a> {
    scope: &'a Scope<'a>,
    direction: Direction,
    /// The structs that the attacker cannot get are left out.
    pub skips_private: bool,
    /// How many more functions and tables may be read.
    pub budget: usize,
    pub is_cut_short: bool,
    edges: FxHashMap<Holder, Vec<Holder>>,
    /// The calls through each holder.
    pub calls: FxHashMap<Holder, Vec<(Arc<Function>, ExprId)>>,
    /// For each function whose address is taken, a file that takes it.
    pub named_in: FxHashMap<Symbol, Arc<Source>>,
    read_functions: FxHashSet<usize>,
    read_tables: FxHashSet<(Name, u32)>,
    expanded: FxHashSet<Holder>,
}

impl<'a> Pointers<'a> {
    pub fn new(scope: &'a Scope<'a>, direction: Direction) -> Self {
        let (edges, calls, named_in, read_functions, read_tables, expanded) = Default::default();
        Self {
            scope,
            direction,
            skips_private: false,
            budget: usize::MAX,
            is_cut_short: false,
            edges,
            calls,
            named_in,
            read_functions,
            read_tables,
            expanded,
        }
    }

    /// Every holder that can be reached from `starts`, in the order in which they are found.
    pub fn reach(&mut self, starts: &[Holder]) -> Vec<Holder> {
        loop {
            let (mut seen, mut reached) = (FxHashSet::from_iter(starts.iter().copied()), starts.to_vec());
            let (mut next, known) = (0, self.expanded.len());
            while let Some(&holder) = reached.get(next) {
                if self.expanded.insert(holder) {
                    self.expand(holder);
                }
                reached.extend(self.edges.get(&holder).into_iter().flatten().filter(|&&it| seen.insert(it)));
                next += 1;
            }
            // What was read for a later holder can have added edges to an earlier one.
            if self.expanded.len() == known {
                return reached;
            }
        }
    }

    /// The functions among the holders that can be reached from `starts`.
    pub fn functions(&mut self, starts: &[Holder]) -> Vec<Named> {
        let program = self.scope.interface.program;
        let named = self.reach(starts).into_iter().filter_map(|holder| match holder {
            Holder::Function(symbol) => Some((symbol.name, self.named_in.get(&symbol)?)),
            _ => None,
        });
        named
            .map(|(name, near)| (name, defining(&program.unit_of(near), name).unwrap_or(near.clone())))
            .collect()
    }

    /// Reads the code that can have an edge from `holder`.
    fn expand(&mut self, holder: Holder) {
        let scope = self.scope;
        let readers = |Symbol { name, file }| {
            let mut all = scope.readers(Word::Plain(name)).to_vec();
            all.retain(|(source, _)| file.is_none_or(|file| file == source.name));
            all
        };
        match (holder, self.direction) {
            (Holder::Local(..) | Holder::Function(_), _) => {}
            (Holder::Global(symbol), _) => {
                self.read_functions(&readers(symbol));
                self.read_tables(&tables(scope, &[Word::Plain(symbol.name).into()]));
            }
            (Holder::Field((_, field)), Direction::Forwards) => {
                self.read_functions(&scope.readers(Word::Field(field)));
            }
            (Holder::Field((record, field)), Direction::Backwards) => {
                self.read_spelling(&[Key::assigned_field(field), Key::initialized(record)])
            }
            (Holder::Parameter(symbol, _), Direction::Forwards)
            | (Holder::Output(symbol, _) | Holder::Result(symbol), Direction::Backwards) => {
                let mut own = readers(symbol);
                own.retain(|(source, start)| {
                    source.defines(symbol.name)
                        && source.functions_named(symbol.name).any(|it| it.name_span.start == *start)
                });
                self.read_functions(&own);
            }
            (Holder::Parameter(symbol, _) | Holder::Output(symbol, _) | Holder::Result(symbol), _) => {
                self.read_functions(&readers(symbol));
            }
        }
    }

    /// Reads the functions and tables that spell one of `keys`, themselves or in a macro.
    pub fn read_spelling(&mut self, keys: &[Key]) {
        let scope = self.scope;
        let headers = scope.interface.program.summed_up().filter(|it| !it.name.ends_with(".c"));
        let macros =
            headers.chain(scope.files()).flat_map(|it| keys.iter().flat_map(|&key| it.words().macros(key)));
        let keys = Vec::from_iter(macros.map(|it| Word::Plain(it).into()).chain(keys.iter().copied()));
        let functions = scope.files().iter().flat_map(|source| {
            keys.iter().flat_map(|&key| source.words().functions(key)).map(|start| (source.clone(), start))
        });
        self.read_functions(&Vec::from_iter(functions));
        self.read_tables(&tables(scope, &keys));
    }

    /// Takes as many of `wanted` reads from the budget as it allows.
    fn afford(&mut self, wanted: usize) -> usize {
        let allowed = wanted.min(self.budget);
        self.budget -= allowed;
        self.is_cut_short |= allowed < wanted;
        allowed
    }

    fn read_functions(&mut self, starts: &[Start]) {
        let (program, starts) = (self.scope.interface.program, &starts[..self.afford(starts.len())]);
        let parsed: Vec<_> =
            starts.par_iter().map(|(source, start)| program.function_at(source, *start)).collect();
        for (function, (source, start)) in parsed.iter().zip(starts) {
            match function {
                Some(function) => self.read_function(function),
                // The unparsed function names something that holds an interface function, and may call that.
                None if self.direction == Direction::Forwards => {
                    self.scope.interface.note_unparsed_at(source, *start)
                }
                None => {}
            }
        }
    }

    pub fn read_tables(&mut self, starts: &[Start]) {
        let program = self.scope.interface.program;
        let mut new = Vec::from_iter(starts.iter().filter(|it| self.read_tables.insert((it.0.name, it.1))));
        new.truncate(self.afford(new.len()));
        let read = |(source, start): &Start| {
            let unit = program.unit_of(source);
            (source.clone(), unit.initializers_at(*start), unit)
        };
        for (source, variables, unit) in new.into_par_iter().map(read).collect::<Vec<_>>() {
            for (name, given) in variables {
                let held = |name| global(&unit, &source, name);
                let is_function = |(_, name): &Given| matches!(held(*name), Some(Holder::Function(_)));
                if !(given.iter().any(is_function) && self.is_private_global(&unit, &source, name)) {
                    self.initialize(&source, held(name), &given, held);
                }
            }
        }
    }

    pub fn read_function(&mut self, function: &Arc<Function>) {
        if !self.read_functions.insert(address(function)) {
            return;
        }
        let (unit, source) = (&function.unit, &function.source);
        let own = function_symbol(source, function.name);
        for (index, &var) in function.parameters.iter().enumerate() {
            if may_hold_code(unit, &function[var].ty) {
                self.add(source, Holder::Parameter(own, index), Holder::Local(address(function), var));
            }
        }
        for value in function.returned_values() {
            self.copy(function, value, Holder::Result(own));
        }
        for (var, declared) in function.ast.vars() {
            let local = Holder::Local(address(function), var);
            match declared.init {
                Some(_) if self.is_private(function, &ExprKind::Local(var)) => {}
                Some(list) if matches!(function[list].kind, ExprKind::List(_)) => {
                    self.read_list(function, list, &declared.ty, Some(local));
                }
                Some(value) => self.copy(function, value, local),
                None => {}
            }
        }
        for (id, expr) in function.ast.exprs() {
            match expr.kind {
                ExprKind::Assign { operator: "=", target, value } => {
                    self.read_assignment(function, target, value)
                }
                ExprKind::Cast(ref ty, list) if matches!(function[list].kind, ExprKind::List(_)) => {
                    self.read_list(function, list, ty, None);
                }
                ExprKind::Call { callee, ref arguments } => match function.callee(id) {
                    Some(name) => self.read_call(function, function_symbol(source, name), arguments),
                    None => {
                        for holder in self.holders(function, callee) {
                            self.calls.entry(holder).or_default().push((function.clone(), id));
                        }
                    }
                },
                _ => {}
            }
        }
    }

    fn read_assignment(&mut self, function: &Function, target: ExprId, value: ExprId) {
        if !may_hold_code(&function.unit, &function.type_of(target)) {
            return;
        }
        let mut variable = target;
        while let ExprKind::Member { base, is_arrow: false, .. } = function[variable].kind {
            variable = base;
        }
        if variable != target && self.is_private(function, &function[variable].kind) {
            return;
        }
        for holder in self.holders(function, target) {
            self.copy(function, value, holder);
            if let (Holder::Local(_, var), false) =
                (holder, matches!(function[target].kind, ExprKind::Local(_)))
                && let Some(index) = function.parameters.iter().position(|&it| it == var)
            {
                self.copy(
                    function,
                    value,
                    Holder::Output(function_symbol(&function.source, function.name), index),
                );
            }
        }
    }

    fn read_call(&mut self, function: &Function, callee: Symbol, arguments: &[ExprId]) {
        for (index, &argument) in arguments.iter().enumerate() {
            self.copy(function, argument, Holder::Parameter(callee, index));
            if let ExprKind::AddressOf(inner) = function[function.uncast(argument)].kind {
                for holder in self.holders(function, inner) {
                    self.add(&function.source, Holder::Output(callee, index), holder);
                }
            }
        }
    }

    fn read_list(&mut self, function: &Function, list: ExprId, ty: &Type, variable: Option<Holder>) {
        let given = function.unit.initializer(function, list, ty);
        let held = |name| match function.ast.vars().find(|(_, it)| it.name == name) {
            Some((var, it)) => {
                may_hold_code(&function.unit, &it.ty).then_some(Holder::Local(address(function), var))
            }
            None => global(&function.unit, &function.source, name),
        };
        self.initialize(&function.source, variable, &given, held);
    }

    /// A name that is given to no field is given to `variable`, which a compound literal lacks.
    fn initialize(
        &mut self,
        source: &Arc<Source>,
        variable: Option<Holder>,
        given: &[Given],
        held: impl Fn(Name) -> Option<Holder>,
    ) {
        for &(field, name) in given {
            if let Some((from, to)) = held(name).zip(field.map(Holder::Field).or(variable)) {
                self.add(source, from, to);
            }
        }
    }

    fn copy(&mut self, function: &Function, value: ExprId, to: Holder) {
        for from in self.holders(function, value) {
            self.add(&function.source, from, to);
        }
    }

    fn add(&mut self, source: &Arc<Source>, from: Holder, to: Holder) {
        if let Holder::Function(symbol) = from {
            self.named_in.entry(symbol).or_insert_with(|| source.clone());
        }
        let (from, to) = if self.direction == Direction::Forwards { (from, to) } else { (to, from) };
        self.edges.entry(from).or_default().push(to);
    }

    /// The holders whose address `expr` may be. An array and its elements are one holder.
    pub fn holders(&self, function: &Function, expr: ExprId) -> Vec<Holder> {
        let (unit, mut pending, mut found) = (&function.unit, vec![expr], Vec::new());
        while let Some(expr) = pending.pop() {
            let fits = || may_hold_code(unit, &function.type_of(expr));
            match function[expr].kind {
                ExprKind::Local(var) if fits() => found.push(Holder::Local(address(function), var)),
                ExprKind::Global(name) => found.extend(global(unit, &function.source, name)),
                ExprKind::Member { base, field, .. } if fits() => {
                    let whole = function.type_of(base);
                    let record = unit.record(&unit.pointee(&whole).unwrap_or(whole));
                    found.push(Holder::Field((record.map(|it| it.key).unwrap_or_default(), field)));
                }
                ExprKind::Call { ref arguments, .. } if fits() => {
                    let callee = function.callee(expr).map(|it| function_symbol(&function.source, it));
                    found.extend(callee.map(Holder::Result));
                    // `dlsym` and its like look a function up by its name.
                    let looked_up = arguments.iter().filter_map(|&it| match function[it].kind {
                        ExprKind::String(name) if self.scope.interface.attack.compartment.exports(&name) => {
                            Some(name)
                        }
                        _ => None,
                    });
                    found.extend(looked_up.map(|name| Holder::Function(Symbol { name, file: None })));
                }
                ExprKind::Index { base: inner, .. }
                | ExprKind::Deref(inner)
                | ExprKind::AddressOf(inner)
                | ExprKind::Cast(_, inner)
                | ExprKind::Comma(_, inner)
                | ExprKind::Step { target: inner, .. }
                | ExprKind::Assign { value: inner, .. }
                | ExprKind::Binary("+" | "-", inner, _) => pending.push(inner),
                ExprKind::Conditional { condition, then, otherwise } => {
                    pending.extend([then.unwrap_or(condition), otherwise]);
                }
                _ => {}
            }
        }
        found
    }

    /// Whether `variable` is a struct that the attacker cannot get, though it gets others of that type.
    fn is_private(&self, function: &Function, variable: &ExprKind) -> bool {
        match *variable {
            ExprKind::Local(var) => {
                self.skips_private
                    && function.unit.record(&function[var].ty).is_some()
                    && !escapes(function, |it| matches!(it, ExprKind::Local(own) if *own == var))
            }
            ExprKind::Global(name) => self.is_private_global(&function.unit, &function.source, name),
            _ => false,
        }
    }

    fn is_private_global(&self, unit: &Unit, source: &Arc<Source>, name: Name) -> bool {
        let (program, word) = (self.scope.interface.program, Word::Plain(name));
        let is_kept = |start| {
            let is_it = |it: &ExprKind| matches!(it, ExprKind::Global(own) if *own == name);
            program.function_at(source, start).is_some_and(|function| !escapes(&function, is_it))
        };
        self.skips_private
            && unit.object(name).is_some_and(|it| {
                let mut tables = source.words().initializers(word);
                it.is_private() && unit.record(&it.ty).is_some() && tables.all(|at| at == it.span().start)
            })
            && source.words().macros(word).next().is_none()
            && source.words().functions(word).all(is_kept)
    }
}

/// Parses the function, if it is the victim's.
pub fn definition(scope: &Scope, &(name, ref near): &Named) -> Option<Arc<Function>> {
    let interface = scope.interface;
    let own = Some(near).filter(|it| it.defines(name));
    let Some(source) = own.or_else(|| interface.program.exporter(name, near)) else {
        return interface.program.written_functions(near, |own, _| own == name).pop()?.function;
    };
    if !interface.attack.is_victims(source) || scope.policy.analysis.excludes(&source.name) {
        return None;
    }
    let function = interface.program.function(source, name, None);
    if function.is_none() {
        interface.note_unparsed_at(source, source.functions_named(name).next()?.name_span.start);
    }
    function
}

/// The file of the unit that defines the function, if one does.
pub fn defining(unit: &Unit, name: Name) -> Option<Arc<Source>> {
    unit.sources().filter(|it| it.is_in_project && it.defines(name)).last().cloned()
}

/// Whether `expr` is the function that a call names, and no pointer.
pub fn is_called(function: &Function, expr: ExprId) -> bool {
    function[expr]
        .parent
        .is_some_and(|call| function.callee(call).is_some() && !function.arguments(call).contains(&expr))
}

/// Whether a struct is copied or has an address taken, other than for a call through one of its own fields.
fn escapes(function: &Function, is_struct: impl Fn(&ExprKind) -> bool) -> bool {
    let is_own_call = |call: ExprId| match function[call].kind {
        ExprKind::Call { callee, .. } => {
            function[callee].kind.children().iter().any(|&it| is_struct(&function[it].kind))
        }
        _ => false,
    };
    function.ast.exprs().filter(|(_, it)| is_struct(&it.kind)).any(|(expr, _)| {
        let is_part = |&it: &ExprId| {
            it == expr || matches!(function[it].kind, ExprKind::Member { is_arrow: false, .. })
        };
        let part = function.ancestors(expr).take_while(is_part).last().unwrap_or(expr);
        match function[part].parent.map(|it| &function[it]) {
            Some(parent) if matches!(parent.kind, ExprKind::AddressOf(_)) => {
                !parent.parent.is_some_and(is_own_call)
            }
            _ => matches!(
                function.unit.resolve(&function.type_of(part)),
                Type::Record { .. } | Type::Array(..)
            ),
        }
    })
}

/// The declarations at file scope whose initializers may spell one of `keys`.
pub fn tables(scope: &Scope, keys: &[Key]) -> Vec<Start> {
    let in_file = |source: &Arc<Source>| {
        Vec::from_iter(
            keys.iter().flat_map(|&key| source.words().initializers(key)).map(|at| (source.clone(), at)),
        )
    };
    scope.files().iter().flat_map(in_file).collect()
}

pub fn function_symbol(source: &Source, name: Name) -> Symbol {
    let is_static = source.name.ends_with(".c") && source.defines(name) && !source.exports(name);
    Symbol { name, file: is_static.then_some(source.name) }
}

/// What a name at file scope is, if it can be or hold a function's address.
fn global(unit: &Unit, source: &Source, name: Name) -> Option<Holder> {
    let object = unit.object(name)?;
    if let Type::Function(_) = unit.resolve(&object.ty) {
        return Some(Holder::Function(function_symbol(source, name)));
    }
    let file = object.is_private().then_some(object.declared_in.name);
    may_hold_code(unit, &object.ty).then_some(Holder::Global(Symbol { name, file }))
}

/// A function, `void` or an unknown type, behind any pointers and arrays.
fn may_hold_code(unit: &Unit, ty: &Type) -> bool {
    matches!(unit.resolve(&innermost(unit, ty)), Type::Function(_) | Type::Void | Type::Unknown)
}

/// The type behind all pointers and arrays.
pub fn innermost(unit: &Unit, ty: &Type) -> Type {
    // A typedef that names itself would go round for ever.
    const MOST_LEVELS: usize = 8;
    std::iter::successors(Some(ty.clone()), |it| unit.pointee(it))
        .take(MOST_LEVELS)
        .last()
        .unwrap_or_default()
}
