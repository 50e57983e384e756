//! What a module's own code does to the host's structs, and what it passes to the host's functions.
//!
//! An honest module must never trip its layer. So whatever its source may change counts as changed, in every struct of
//! that type, and an argument gets a rule only if each call in the source keeps it.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::structs::{Field, Struct};
use super::{Call, can_be_marked};
use crate::c::{ExprId, ExprKind, Function, Name, Program, Source, Step, Type, Unit, VarId};
use crate::checks::Call as Known;
use crate::paths::is_c_unit;
use crate::policy::Compartment;
use crate::text::Span;

/// What the module stores in a field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stored {
    Literals,
    LiteralsOrNull,
    Anything,
}

#[derive(Default)]
pub struct ModuleSource {
    /// With the inline functions of the host's headers, which are compiled into it.
    functions: Vec<Arc<Function>>,
    /// The host's functions that it calls by name, each with those calls.
    imports: BTreeMap<String, (Arc<Function>, Vec<Call>)>,
    /// By the key of a struct, and its field.
    stores: FxHashMap<(Name, Name), Stored>,
    /// The keys of the structs that it overwrites whole, or that a library changes for it.
    rewritten: FxHashSet<Name>,
    /// The keys of the structs to which it stores a pointer through another pointer, or in an embedded link. The head of
    /// an intrusive list changes so, without being named.
    relinked: FxHashSet<Name>,
    /// The calls that can run code of the host's which gets no first line.
    unseen: Vec<Call>,
    /// The fields and the callees that are named where another configuration has code, which is not parsed.
    hidden: FxHashSet<Name>,
}

impl ModuleSource {
    /// A function of the host's that `is_runner` needs no first line, since all its calls through a pointer are wrapped.
    /// The error is a sentence.
    pub fn read(
        program: &Program,
        compartment: &Compartment,
        is_hosts: &dyn Fn(&Function) -> bool,
        is_built: &dyn Fn(&str) -> bool,
        is_runner: &dyn Fn(Name) -> bool,
    ) -> Result<Self, String> {
        let mut module = Self::default();
        for source in
            program.summed_up().filter(|it| is_c_unit(&it.name) && compartment.holds_source(&it.name))
        {
            let unit = program.unit_of(source);
            let left_out = source.functions().filter(|it| !unit.compiles(Name::from(&it.name)));
            left_out.for_each(|it| module.note_hidden(source, it.span));
            let plain = source
                .defined()
                .filter(|&it| unit.compiles(it))
                .map(|it| (it, program.function(source, it, None)));
            let written =
                program.written_functions(source, |_, _| true).into_iter().map(|it| (it.name, it.function));
            for (name, function) in plain.chain(written) {
                let unread = || {
                    format!(
                        "`{name}` in `{}` cannot be parsed, so what it changes is not known.",
                        source.name
                    )
                };
                module.functions.push(function.filter(|it| !it.has_errors).ok_or_else(unread)?);
            }
        }
        if module.functions.is_empty() {
            return Err(format!(
                "A module's layer is made from its source. Name that in the `sources` of `{}`.",
                compartment.name
            ));
        }
        // Of one function for each platform, the build has one.
        let is_left_out =
            |it: &Function| is_c_unit(&it.source.name) && !is_hosts(it) && !is_built(&it.source.name);
        let definition = |name: Name, caller: &Function| {
            let own = program.definition(name, caller)?;
            let others = program.files_defining(name).filter(|it| is_left_out(&own) && it.exports(name));
            others.filter_map(|it| program.function(it, name, None)).find(|it| is_hosts(it)).or(Some(own))
        };
        let mut next = 0;
        while let Some(function) = module.functions.get(next).cloned() {
            next += 1;
            module.note_stores(&function);
            function.dropped.iter().for_each(|&it| module.note_hidden(&function.source, it));
            for call in function.calls() {
                let name = function.callee(call);
                match (name, name.and_then(|it| definition(it, &function))) {
                    (Some(name), _)
                        if ["longjmp", "swapcontext", "setcontext"].iter().any(|it| name.ends_with(it)) =>
                    {
                        return Err(format!(
                            "The module calls `{name}`, so the layer cannot tell when it has control."
                        ));
                    }
                    (_, Some(own))
                        if compartment.holds_source(&own.source.name) || !is_c_unit(&own.source.name) =>
                    {
                        module.note_untyped(&function, call);
                        let is_new = !module
                            .functions
                            .iter()
                            .any(|it| (it.name, it.source.name) == (own.name, own.source.name));
                        module.functions.extend(is_new.then_some(own));
                    }
                    (_, Some(own)) if is_hosts(&own) && can_be_marked(&own) => {
                        let entry = module.imports.entry(own.name.to_string()).or_insert((own, Vec::new()));
                        entry.1.push((function.clone(), call));
                    }
                    (_, Some(own)) if is_left_out(&own) => {}
                    (Some(name), _) if is_runner(name) => {}
                    (Some(name), None)
                        if function.unit.object(name).is_none_or(|it| !it.declared_in.is_in_project) =>
                    {
                        module.note_library_call(&function, call);
                    }
                    _ => module.unseen.push((function.clone(), call)),
                }
            }
        }
        for &name in &module.hidden {
            let callee = definition(name, &module.functions[0]);
            if let Some(own) = callee.filter(|it| is_hosts(it) && can_be_marked(it)) {
                // Not all of its arguments are known.
                module.imports.insert(name.to_string(), (own, Vec::new()));
            }
        }
        Ok(module)
    }

    fn note_hidden(&mut self, source: &Source, span: Span) {
        let words = Vec::from_iter(source.lexemes(span).map(|it| it.1));
        let named = words.windows(2).filter_map(|it| match *it {
            [b"->" | b".", name] | [name, b"("] => Some(Name::of(name)),
            _ => None,
        });
        self.hidden.extend(named);
    }

    fn note_stores(&mut self, function: &Function) {
        let unit = &function.unit;
        for (id, expr) in function.ast.exprs() {
            match expr.kind {
                ExprKind::Member { base, field, is_arrow } => {
                    let holder = function.type_of(base);
                    let holder = if is_arrow { unit.pointee(&holder).unwrap_or_default() } else { holder };
                    let is_own_variable =
                        function.path(id).is_some_and(|it| !it.steps.contains(&Step::Deref))
                            && !function.path(id).is_some_and(|it| function.outlives_calls(it.root));
                    if let Some((record, new)) =
                        unit.record(&holder).zip(stored(function, id)).filter(|_| !is_own_variable)
                    {
                        let old = self.stores.entry((record.key, field)).or_insert(new);
                        *old = new.max(*old);
                    }
                }
                ExprKind::Assign { target, .. } if is_behind_pointer(function, target) => {
                    let ty = function.type_of(target);
                    match function[target].kind {
                        ExprKind::Deref(_) | ExprKind::Index { .. } => {
                            self.rewritten.extend(unit.record(&ty).map(|it| it.key));
                            self.relinked.extend(record_behind(unit, &ty));
                        }
                        ExprKind::Member { is_arrow: false, .. } => {
                            self.relinked.extend(record_behind(unit, &ty))
                        }
                        _ => {}
                    }
                }
                ExprKind::Cast(ref ty, pointer) => {
                    let key = target_of(function, pointer).filter(|&it| record_behind(unit, ty) != Some(it));
                    let is_view = unit
                        .pointee(ty)
                        .is_some_and(|it| !unit.is_const(&it) && unit.resolve(&it) != Type::Void);
                    self.rewritten.extend(key.filter(|_| is_view));
                }
                _ => {}
            }
        }
    }

    /// A function of its own can do anything to what it takes as a `void *`.
    fn note_untyped(&mut self, function: &Function, call: ExprId) {
        let (unit, signature) = (&function.unit, function.signature(call));
        for (ty, &argument) in signature.iter().flat_map(|it| &it.parameters).zip(function.arguments(call)) {
            let is_untyped =
                unit.pointee(ty).is_some_and(|it| !unit.is_const(&it) && unit.resolve(&it) == Type::Void);
            self.rewritten.extend(target_of(function, argument).filter(|_| is_untyped));
        }
    }

    /// A field whose address a hook passes is the module's to set.
    pub fn note_hook(&mut self, function: &Function, call: ExprId) {
        for &argument in function.arguments(call) {
            if let ExprKind::AddressOf(inner) = function[function.uncast(argument)].kind
                && let ExprKind::Member { base, field, is_arrow } = function[inner].kind
                && function.unit.record(&function.type_of(inner)).is_none()
            {
                let holder = if is_arrow {
                    target_of(function, base)
                } else {
                    function.unit.record(&function.type_of(base)).map(|it| it.key)
                };
                self.stores.extend(holder.map(|it| ((it, field), Stored::Anything)));
            }
        }
    }

    /// Whether the module has an entry that such a call could reach.
    pub fn has_entry_for(&self, function: &Function, call: ExprId) -> bool {
        let mut entries = self.functions.iter().filter(|it| is_entry(it));
        let Some(signature) = function.signature(call) else {
            return entries.any(|it| it.parameters.len() == function.arguments(call).len());
        };
        let called = Vec::from_iter(signature.parameters.iter().map(|it| record_behind(&function.unit, it)));
        entries.any(|own| {
            own.parameters.iter().map(|&it| record_behind(&own.unit, &own[it].ty)).eq(called.iter().copied())
        })
    }

    /// A library changes what it takes under its own type. Through a `void *`, only the C library's functions do.
    fn note_library_call(&mut self, function: &Function, call: ExprId) {
        let (unit, signature) = (&function.unit, function.signature(call));
        let is_known = Known::built_in(function, call).is_some();
        for (index, &argument) in function.arguments(call).iter().enumerate() {
            let declared = signature.as_ref().and_then(|it| unit.pointee(it.parameters.get(index)?));
            let is_changed =
                declared.is_some_and(|it| !unit.is_const(&it) && (is_known || unit.record(&it).is_some()));
            self.rewritten.extend(target_of(function, argument).filter(|_| is_changed));
        }
    }

    pub fn imports(&self) -> BTreeMap<String, Arc<Function>> {
        self.imports.iter().map(|(name, it)| (name.clone(), it.0.clone())).collect()
    }

    /// What the parameters of the functions that the host can call point to.
    pub fn entry_types(&self) -> Vec<Type> {
        let entries = self.functions.iter().filter(|it| is_entry(it));
        entries
            .flat_map(|own| own.parameters.iter().filter_map(|&it| own.unit.pointee(&own[it].ty)))
            .collect()
    }

    /// The first call that may run the host's code unseen. One of a function that a macro writes, or through a pointer
    /// to the module's own or to a library's, counts only if it passes one of the project's `structs`.
    pub fn unseen_call(&self, structs: &[Struct]) -> Option<&Call> {
        let is_lent = |key: Name| structs.iter().any(|it| it.key == key && !it.is_librarys);
        self.unseen.iter().find(|(function, call)| {
            let is_hosts = function.callee(*call).is_none()
                && !is_librarys_method(function, *call)
                && !self.has_entry_for(function, *call);
            is_hosts
                || function.arguments(*call).iter().filter_map(|&it| target_of(function, it)).any(is_lent)
        })
    }

    /// Whether the module, or code that it calls unseen, can change any part of such a struct.
    pub fn rewrites(&self, key: Name) -> bool {
        let passed = self
            .unseen
            .iter()
            .flat_map(|(own, call)| own.arguments(*call).iter().map(|&it| target_of(own, it)));
        self.rewritten.contains(&key) || passed.flatten().any(|it| it == key)
    }

    /// `None` if it leaves the field alone.
    pub fn stores_in(&self, Field { holders, target, .. }: &Field) -> Option<Stored> {
        let is_link = holders.len() > 1;
        if target.is_some_and(|it| self.relinked.contains(&it) || (is_link && self.rewrites(it))) {
            return Some(Stored::Anything);
        }
        let each = holders.iter().enumerate().filter_map(|(index, it)| match self.stores.get(it) {
            _ if self.hidden.contains(&it.1) || (index > 0 && self.rewrites(it.0)) => Some(Stored::Anything),
            Some(_) if index + 1 < holders.len() => Some(Stored::Anything),
            stored => stored.copied(),
        });
        each.max()
    }

    /// What each call of the import passes for one parameter.
    pub fn arguments(&self, import: &str, index: usize) -> Vec<(&Function, ExprId)> {
        let calls = self.imports.get(import).into_iter().flat_map(|it| &it.1);
        calls.filter_map(|(own, call)| Some((&**own, *own.arguments(*call).get(index)?))).collect()
    }

    /// Whether `expr` is always a struct that the host has passed to an entry.
    pub fn is_lent(&self, function: &Function, expr: ExprId) -> bool {
        matches!(function[expr].kind, ExprKind::Local(var) if self.holds_lent(function, var, &mut Vec::new()))
    }

    fn holds_lent(&self, function: &Function, var: VarId, asked: &mut Vec<(Name, VarId)>) -> bool {
        let Some(index) = function.parameters.iter().position(|&it| it == var) else { return false };
        if asked.contains(&(function.name, var)) {
            return true;
        }
        asked.push((function.name, var));
        let is_changed = function.ast.exprs().any(|(id, it)| {
            matches!(it.kind, ExprKind::Local(own) if own == var) && stored(function, id).is_some()
        });
        let mut calls = self.functions.iter().flat_map(|own| {
            own.calls().filter(|&it| own.callee(it) == Some(function.name)).map(move |it| (own, it))
        });
        !is_changed
            && !self.functions.iter().any(|it| casts(it, function.name))
            && calls.all(|(caller, call)| {
                let passed = caller.arguments(call).get(index).map(|&it| &caller[it].kind);
                matches!(passed, Some(&ExprKind::Local(own)) if self.holds_lent(caller, own, asked))
            })
    }
}

/// Whether the call goes through a field of a struct that a header of the system's defines.
fn is_librarys_method(function: &Function, call: ExprId) -> bool {
    let ExprKind::Call { mut callee, .. } = function[call].kind else { return false };
    while let ExprKind::Deref(inner) = function[callee].kind {
        callee = inner;
    }
    let ExprKind::Member { base, .. } = function[callee].kind else { return false };
    target_of(function, base)
        .and_then(|it| function.unit.spellings(it).pop())
        .is_some_and(|it| !it.0.is_in_project)
}

/// False for a variable of the module's own, or a part of one.
fn is_behind_pointer(function: &Function, object: ExprId) -> bool {
    function.path(object).is_none_or(|it| it.steps.contains(&Step::Deref))
}

/// Whether the host can call it.
fn is_entry(function: &Function) -> bool {
    function.source.takes_address(function.name)
        || (is_c_unit(&function.source.name) && function.source.exports(function.name))
}

/// Whether `function` gives the function `name` another type, as for a library that calls it back with anything.
fn casts(function: &Function, name: Name) -> bool {
    function.ast.exprs().any(|(id, it)| {
        matches!(it.kind, ExprKind::Cast(..))
            && matches!(function[function.uncast(id)].kind, ExprKind::Global(own) if own == name)
    })
}

/// The key of the struct that `pointer` points to, whatever it is cast to.
pub fn target_of(function: &Function, pointer: ExprId) -> Option<Name> {
    record_behind(&function.unit, &function.type_of(function.uncast(pointer)))
}

pub fn record_behind(unit: &Unit, pointer: &Type) -> Option<Name> {
    Some(unit.record(&unit.pointee(pointer)?)?.key)
}

/// What a string's value can be.
pub fn kind_of(function: &Function, value: ExprId) -> Stored {
    match function[function.uncast(value)].kind {
        ExprKind::String(_) => Stored::Literals,
        ExprKind::Conditional { then: Some(then), otherwise, .. } => {
            kind_of(function, then).max(kind_of(function, otherwise))
        }
        _ if function.constant(function.uncast(value)) == Some(0) => Stored::LiteralsOrNull,
        _ => Stored::Anything,
    }
}

/// What may be stored in the object that `expr` names, here or through its address. A store in a member is that member's.
fn stored(function: &Function, expr: ExprId) -> Option<Stored> {
    let parent = function[expr].parent;
    let is_array = matches!(function.unit.resolve(&function.type_of(expr)), Type::Array(..));
    match parent.map(|it| (it, &function[it].kind)) {
        Some((_, &ExprKind::Assign { operator, target, value })) if target == expr => {
            Some(if operator == "=" { kind_of(function, value) } else { Stored::Anything })
        }
        Some((_, ExprKind::Step { .. })) => Some(Stored::Anything),
        Some((element, &(ExprKind::Index { base, .. } | ExprKind::Deref(base))))
            if is_array && base == expr =>
        {
            stored(function, element).map(|_| Stored::Anything)
        }
        Some((address, ExprKind::AddressOf(_))) => escapes(function, address).then_some(Stored::Anything),
        _ => (is_array && escapes(function, expr)).then_some(Stored::Anything),
    }
}

/// Whether what `address` leads to can be written without naming a field. While it is a pointer to its own struct, it cannot.
fn escapes(function: &Function, address: ExprId) -> bool {
    let Some(parent) = function[address].parent else { return target_of(function, address).is_none() };
    match function[parent].kind {
        ExprKind::Binary("==" | "!=", ..) => false,
        ExprKind::Cast(..) => true,
        ExprKind::Call { .. } => {
            let index = function.arguments(parent).iter().position(|&it| it == address);
            let declared = function
                .signature(parent)
                .zip(index)
                .and_then(|(it, at)| function.unit.pointee(it.parameters.get(at)?));
            declared.is_none_or(|it| !function.unit.is_const(&it) && function.unit.record(&it).is_none())
        }
        _ => target_of(function, address).is_none(),
    }
}
