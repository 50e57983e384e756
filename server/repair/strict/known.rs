//! Guards for a pointer that the victim itself has handed over, and that only comes back: a callback's context, a
//! handle, a stream or a function. Nothing else is accepted.
//!
//! ```c
//! if (data != &totals)
//!     civguard_fail("invalid data from libpix");
//! ```
//!
//! What lives only for a while is listed in a ledger for that long.

use std::sync::Arc;

use super::ledger;
use crate::c::{ExprId, ExprKind, Function, Name, Source, StmtId, Type, UseKind, VarId, library};
use crate::checks::{Call, Holding};
use crate::finding::{Carrier, Edit, Refusal, Usage};
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::guards::{Guard, declarations};
use crate::repair::oracles::{Choice, Test, provenance};
use crate::repair::position::Position;
use crate::repair::{boundary, scope, site, syntax, words};

/// How many calls may pass a pointer on before it crosses.
const MOST_DEPTH: usize = 3;
const STANDARD_STREAMS: [&str; 3] = ["stdin", "stdout", "stderr"];

/// An expression, with its function.
type Value = (Arc<Function>, ExprId);

/// The guard, and the first function that it changes.
pub fn guard<'a>(context: &Context<'a>) -> Result<(Guard, Context<'a>), Refusal> {
    let unfit =
        || Refusal::Unfit("The source does not show all that the victim hands over for this value.".into());
    let (site, value) = context.site().ok_or_else(unfit)?;
    if context.finding.usage == Some(Usage::Call) {
        let known = functions(&site, value).ok_or_else(unfit)?;
        let choice = Choice { tests: vec![Test::OneOf(known)], accepts_null: false, whole_loop: None };
        return Ok((site::guard_for(&site, value, choice)?, site));
    }
    let ty = site.function.type_of(syntax::with_casts(&site.function, value));
    let is_whole = matches!(context.finding.carrier, Some(Carrier::Argument { .. } | Carrier::Result));
    let is_victims = provenance::is_victims_type(&site, &ty) || syntax::is_stream(&site.function, &ty);
    let target = site.function.unit.pointee(&ty).filter(|_| is_whole).ok_or_else(unfit)?;
    let is_opaque = context
        .parameter()
        .is_some_and(|it| context.function.unit.pointee(&context.function[it].ty) == Some(Type::Void));
    let given =
        given(context, &site.function.unit.resolve(&target), !is_victims).filter(|_| is_victims || is_opaque);
    let given = given.filter(|_| !is_opaque || is_only_handed_over(context).unwrap_or_default());
    let (nulls, given): (Vec<_>, Vec<_>) =
        given.ok_or_else(unfit)?.into_iter().partition(|it| it.0.constant(it.1) == Some(0));
    if given.is_empty() {
        return Err(unfit());
    }
    // A context comes back as it was given. A result may also be NULL for a failure.
    let allows_null = !nulls.is_empty() || !is_opaque;
    if let Some(known) = given.iter().map(|it| fixed(context, it)).collect::<Option<Vec<_>>>() {
        let known = known
            .iter()
            .enumerate()
            .filter(|(index, it)| !known[..*index].contains(it))
            .map(|it| it.1.clone());
        let test = Test::OneOf(known.collect());
        return Ok((
            boundary::guard_with(context, allows_null, &|_, _, _| Ok(vec![test.clone()]))?,
            context.clone(),
        ));
    }
    // A jump past the end of a life would leave a dead address in the ledger.
    if context.victims_sources().any(|it| it.mentioned().any(|it| library::JUMPS.contains(&it.as_str()))) {
        return Err(unfit());
    }
    let record = site.function.unit.record(&target).filter(|_| !syntax::is_stream(&site.function, &ty));
    let kind = record
        .map(|it| words::split(&it.key))
        .filter(|it| it.len() == 1)
        .map_or("pointers".into(), |it| it[0].clone());
    let name = format!("{}_lent", if syntax::is_stream(&site.function, &ty) { "streams" } else { &kind });
    let test = Test::HandedOut { ledger: Expr::name(&name), strikes: false };
    let mut guard = boundary::guard_with(context, allows_null, &|_, _, _| Ok(vec![test.clone()]))?;
    let mut first = context.clone();
    if !context.function.unit.knows(name.as_str().into()) {
        for (index, value @ (function, expr)) in given.iter().enumerate() {
            let own = context.within(function.clone());
            let is_same = |(other, it): &Value| {
                Arc::ptr_eq(other, function) && Expr::of(other, *it) == Expr::of(function, *expr)
            };
            let is_here = function.source.name == context.function.source.name;
            let edits = list(&own, value.1, &name, !given[..index].iter().any(is_same)).filter(|_| is_here);
            guard.edits.extend(edits.ok_or_else(unfit)?);
            first = if function.span.start < first.function.span.start { own } else { first };
        }
        guard.edits.insert(0, ledger::declaration(&first, &name));
    }
    Ok((guard, first))
}

/// The victim's functions that call the interface, in any file. `None` if one cannot be parsed.
fn border(context: &Context) -> Option<Vec<Arc<Function>>> {
    let (compartment, true) = context.finding.compartment(context.policy)? else { return None };
    let mut all: Vec<Arc<Function>> = Vec::new();
    for source in context.victims_sources() {
        for entry in source.words().plain().filter(|it| compartment.exports(it)) {
            all.extend(context.functions_spelling(source, entry.into())?);
        }
    }
    all.sort_by_key(|it| (it.source.name.as_str(), it.span));
    all.dedup_by_key(|it| (it.source.name, it.span));
    Some(all)
}

/// Whether the context's callback is named only in the arguments of crossings, so that nothing else gives it a context.
fn is_only_handed_over(context: &Context) -> Option<bool> {
    let name = context.function.name;
    let passed = border(context)?.into_iter().map(|own| {
        let arguments =
            own.calls().filter(|&it| context.is_crossing(&own, it)).flat_map(|it| own.arguments(it));
        arguments.filter(|&&it| Expr::name(&name).is_at(&own, own.uncast(it))).count()
    });
    let sources =
        Vec::from_iter(context.victims_sources().filter(|it| it.words().plain().any(|it| name == it)));
    let taken = sources.iter().map(|it| it.addresses_taken(name));
    Some(
        taken.sum::<usize>() == passed.sum::<usize>()
            && !sources.iter().any(|it| syntax::calls_by_name(it, name)),
    )
}

/// The pointers to `target` that the victim passes over the interface. With `only_opaque`, those that go as a `void *`
/// beside the finding's callback.
fn given(context: &Context, target: &Type, only_opaque: bool) -> Option<Vec<Value>> {
    let mut all = Vec::new();
    for function in border(context)? {
        let unit = &function.unit;
        for call in function.calls().filter(|&it| context.is_crossing(&function, it)) {
            let arguments = function.arguments(call);
            let is_callback =
                |&it: &ExprId| Expr::name(&context.function.name).is_at(&function, function.uncast(it));
            for (index, &argument) in arguments.iter().enumerate() {
                let passed =
                    unit.pointee(&function.type_of(function.uncast(argument))).map(|it| unit.resolve(&it));
                let declared =
                    function.signature(call).and_then(|it| unit.pointee(it.parameters.get(index)?));
                let is_context = declared == Some(Type::Void) && arguments.iter().any(is_callback);
                // Such a pointer can be a context that is registered apart from its callback.
                let is_untyped = declared == Some(Type::Void)
                    && passed == Some(Type::Void)
                    && function.constant(argument) != Some(0);
                if is_untyped && !arguments.iter().any(|&it| unit.signature(&function.type_of(it)).is_some())
                {
                    return None;
                } else if is_context
                    || (!only_opaque && passed.is_some_and(|it| it.declare("") == target.declare("")))
                {
                    trace(context, (function.clone(), argument), MOST_DEPTH, &mut all)?;
                }
            }
        }
    }
    Some(all)
}

/// Adds what `value` is, going back through parameters. The attacker's own pointers cannot be listed.
fn trace(context: &Context, (function, value): Value, depth: usize, all: &mut Vec<Value>) -> Option<()> {
    let value = function.uncast(value);
    let variable = Expr::of(&function, value);
    let parameter =
        variable.as_local(&function).and_then(|var| function.parameters.iter().position(|&it| it == var));
    match parameter {
        Some(index) if depth > 0 && !syntax::is_modified_in(&function, function.span, &variable) => {
            for (caller, call) in provenance::all_calls(context, &function)? {
                trace(context, (caller.clone(), *caller.arguments(call).get(index)?), depth - 1, all)?;
            }
        }
        Some(_) => return None,
        None => all.push((function, value)),
    }
    Some(())
}

/// The pointer, if it is the same all the time and the guard's function can name it.
fn fixed(context: &Context, (function, value): &Value) -> Option<Expr> {
    let (object, is_address) = match function[*value].kind {
        ExprKind::AddressOf(object) => (object, true),
        _ => (*value, false),
    };
    let ExprKind::Global(name) = function[object].kind else { return None };
    let is_array = matches!(function.unit.resolve(&function.type_of(object)), Type::Array(..));
    let is_fixed = is_address || is_array || STANDARD_STREAMS.contains(&name.as_str());
    (is_fixed && can_name(context, name, &function.source)).then(|| Expr::of(function, *value))
}

/// Whether `name` means in the context's function what it does in `source`.
fn can_name(context: &Context, name: Name, source: &Source) -> bool {
    let function = &context.function;
    function.unit.object(name).is_some_and(|it| source.name == function.source.name || !it.is_private())
        && function
            .unit
            .spellings(name)
            .iter()
            .any(|it| it.0.name != function.source.name || it.1.start < function.span.start)
        && syntax::can_name(function, &Expr::name(name.as_str()), function.span.end - 1)
}

/// Lists `value` before its statement. With `strikes`, it is struck out wherever its life ends.
fn list(context: &Context, value: ExprId, ledger: &str, strikes: bool) -> Option<Vec<Edit>> {
    let (function, pointer) = (&*context.function, Expr::of(&context.function, value));
    let line = |name| {
        vec![(
            0,
            context.style.statement(&Expr::call(name, [pointer.clone(), Expr::name(ledger).prefixed("&")])),
        )]
    };
    let stmt = Position::of(function, value)?.stmt;
    let mut edits = declarations::insert_before(context, stmt, &line("civguard_hand_out"), Vec::new());
    let (exits, last) = match function[value].kind {
        _ if fixed(context, &(context.function.clone(), value)).is_some() => (Vec::new(), None),
        ExprKind::AddressOf(object) => {
            let var = Expr::of(function, object).as_local(function)?;
            let block = syntax::around(function, stmt).find(|&it| {
                function[it].span.contains(function[var].span) && syntax::is_braced(function, it)
            })?;
            let all = syntax::statements(function, block);
            let rest = &all[all.iter().position(|&it| function[it].span.contains(function[stmt].span))?..];
            let exits = scope::exits(function, rest)?;
            // A crossing in a `return` would come after the strike.
            let calls = |it: StmtId| {
                syntax::exprs_in(function, function[it].span).any(|it| syntax::has_effect(function, it))
            };
            (!exits.iter().any(|&it| calls(it))).then_some(())?;
            if function[var].is_static { (Vec::new(), None) } else { (exits, rest.last().copied()) }
        }
        ExprKind::Local(var) => (releases(function, var)?, None),
        _ => return None,
    };
    edits.extend(
        scope::on_leaving(context, &exits, last, &line("civguard_take_back")).into_iter().filter(|_| strikes),
    );
    Some(edits)
}

/// The statements that free or close what `var` holds, if its function has allocated or opened that and keeps it.
fn releases(function: &Function, var: VarId) -> Option<Vec<StmtId>> {
    let is_own = |it: ExprId| matches!(function[it].kind, ExprKind::Local(own) if own == var);
    let holding =
        |call: ExprId| Call::built_in(function, function.uncast(call)).and_then(|it| it.contract.holding);
    let mut values = function[var].init.into_iter().chain(provenance::assigned(function, is_own));
    values.all(|it| function.constant(it) == Some(0) || holding(it) == Some(Holding::Takes)).then_some(())?;
    let released = function.uses().iter().filter(|it| {
        matches!(it.kind, UseKind::Argument(_))
            && is_own(it.operand)
            && holding(it.at) == Some(Holding::Changes)
    });
    let all = released
        .map(|it| Position::of(function, it.at).filter(|it| it.preconditions.is_empty()).map(|it| it.stmt));
    all.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
}

/// The functions that the pointer `value` can honestly be: those of its type that either side hands to the other.
fn functions(site: &Context, value: ExprId) -> Option<Vec<Expr>> {
    let kind = |function: &Function, ty: &Type| Type::Function(function.unit.signature(ty)?).declare("");
    let wanted = kind(&site.function, &site.function.type_of(value))?;
    let field = match &site.finding.carrier {
        Some(Carrier::Field { field, .. }) => Some(Name::from(field.as_ref()?.rsplit('.').next()?)),
        _ => None,
    };
    let mut given: Vec<Value> = Vec::new();
    for function in border(site)? {
        let passed = function
            .calls()
            .filter(|&it| site.is_crossing(&function, it))
            .flat_map(|it| function.arguments(it));
        let is_field = |it: ExprId| matches!(function[it].kind, ExprKind::Member { field: own, .. } if Some(own) == field);
        let stored = function
            .all_initialized_fields()
            .filter(|it| Some(it.0.name) == field)
            .map(|it| it.1)
            .chain(provenance::assigned(&function, is_field));
        for value in passed
            .copied()
            .chain(stored)
            .filter(|&it| kind(&function, &function.type_of(function.uncast(it))).as_ref() == Some(&wanted))
        {
            trace(site, (function.clone(), value), MOST_DEPTH, &mut given)?;
        }
    }
    let mut names = Vec::new();
    for (function, value) in given.iter().filter(|it| it.0.constant(it.1) != Some(0)) {
        let designator = if let ExprKind::AddressOf(inner) = function[*value].kind { inner } else { *value };
        let (ExprKind::Global(name), Type::Function(_)) =
            (&function[designator].kind, function.unit.resolve(&function.type_of(designator)))
        else {
            return None;
        };
        names.push((*name, function.source.clone()));
    }
    for source in site.program.summed_up().filter(|it| it.name.ends_with(".c") && site.is_attackers(&it.name))
    {
        let unit = site.program.unit_of(source);
        let has_type = |name| {
            unit.object(name).and_then(|it| Type::Function(unit.signature(&it.ty)?).declare("")).as_ref()
                == Some(&wanted)
        };
        names.extend(
            source
                .defined()
                .filter(|&it| source.takes_address(it) && has_type(it))
                .map(|it| (it, source.clone())),
        );
    }
    names.sort_by_key(|it| it.0.as_str());
    names.dedup_by_key(|it| it.0);
    let named = names.iter().map(|(name, source)| can_name(site, *name, source).then(|| Expr::name(name)));
    named.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
}
