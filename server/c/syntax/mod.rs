//! From an item's expanded tokens to declarations or a function, by way of tree-sitter.
//!
//! `tidy` and `computed_goto` remove what the grammar lacks, and `render` writes the rest in words that it cannot
//! misread. Those are cut into `pieces`, whose `shape`s make a `tree`. The other files lower that tree, which does
//! not outlive its item.

mod computed_goto;
mod declaration;
mod expression;
mod head;
mod lower;
mod pieces;
mod render;
mod shape;
mod statement;
mod table;
mod tidy;
mod tree;
mod variable_array;

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashSet;

use self::head::Head;
use self::lower::Lowering;
use super::ast::{Ast, ExprKind, StmtKind, Var, VarId};
use super::function::Function;
use super::lex::Kind;
use super::name::Name;
use super::preprocess::{Expanded, Inclusion};
use super::token::{Token, tokens};
use super::types::Type;
use super::unit::{Declaration, Unit};
use crate::text::Span;

/// With more tokens than this, a function is worth the help of another core.
const MANY_TOKENS: usize = 4000;

/// What an item declares at file scope.
pub(super) fn declarations(unit: &Unit, inclusion: &Inclusion, item: usize) -> Vec<Declaration> {
    let item = inclusion.source.outline().items[item];
    let mut span = item.span;
    if let Some(name) = item.function {
        let mut rest = tokens(inclusion.source.text(), Span { start: name.end, end: span.end });
        span.end = rest.find(|token| token.is("{")).map_or(span.end, |brace| brace.span.end);
    }
    let table = table::find(inclusion.source.text(), span);
    let wanted = Span { end: table.as_ref().map_or(span.end, |it| it.start), ..span };
    let Some(mut expanded) = unit.environment.expand_item(inclusion, wanted, false) else {
        return Vec::new();
    };
    expanded.tokens.extend(table.iter().flat_map(table::Table::stand_in));
    let tidied = tidy::tidy(unit, &expanded.tokens);
    let head = item.function.and_then(|name| Head::find(unit, &tidied.tokens, &|it| it.span.contains(name)));
    let tokens = head.map_or_else(|| tidy::without_bodies(&tidied.tokens), |head| head.prototype);
    let Some((tree, mut lowering)) = Lowering::parse(unit, &inclusion.source, &tokens, tokens.len()) else {
        return Vec::new();
    };
    (lowering.never_returns, lowering.is_packed, lowering.is_destructor, lowering.item_end) =
        (tidied.never_returns, tidied.is_packed, tidied.is_destructor, span.end);
    tree.top().for_each(|node| lowering.statement(node, &mut Vec::new()));
    lowering.declared
}

/// The function called `name` that an item of the unit's own file defines, perhaps through a macro.
pub(super) fn function(unit: &Arc<Unit>, item: usize, name: Name) -> Option<Function> {
    let source = &unit.main().source;
    let item = source.outline().items[item];
    let refuse = || _ = source.too_deep.set(name);
    let expanded = unit.environment.expand_item(unit.main(), item.span, true);
    let Expanded { tokens, dropped } = expanded.ok_or_else(refuse).ok()?;
    if tokens.len() > MANY_TOKENS {
        prepare_names(unit, &tokens);
    }
    let tidy::Tidied { tokens, cleanups, .. } = tidy::tidy(unit, &tokens);
    let cleanups =
        Vec::from_iter(cleanups.iter().filter_map(|&(name, at)| Some((name, tokens.get(at)?.span))));
    let tidied = computed_goto::rewrite(tokens);
    let written = item.function.filter(|span| source.slice(*span) == name.as_str());
    let is_renamed =
        |token: &Token| token.from_macro && written.is_some_and(|span| token.span.contains(span));
    let head = Head::find(unit, &tidied, &|token| token.text == name)
        .or_else(|| Head::find(unit, &tidied, &is_renamed))?;
    let tokens = [&head.prototype[..], &head.old_style_declarations, &tidied[head.body.clone()]].concat();
    let body_start = tokens.len() - head.body.len();
    let (tree, mut lowering) = Lowering::parse(unit, source, &tokens, body_start).ok_or_else(refuse).ok()?;
    let nodes: Vec<_> = tree.top().collect();
    let in_head = nodes.iter().take_while(|node| node.tokens().start < body_start).count();

    let (returns, named) = lowering.prototype(*nodes.first()?);
    lowering.scopes.push(Default::default());
    for node in nodes.get(1..in_head).unwrap_or_default() {
        lowering.statement(*node, &mut Vec::new());
    }
    let untyped = head.old_style_names.iter().map(|name| (Some(*name), Type::INT));
    let named = if head.old_style_names.is_empty() { named } else { untyped.collect() };
    let parameters = named.into_iter().map(|(name, ty)| {
        let name = name.unwrap_or_else(|| Token::new(Kind::Word, "", head.name.span));
        let declared = lowering.local(name.text).map(|var| lowering.ast[var].ty.clone());
        let ty = unit.adjust_parameter(&declared.unwrap_or(ty));
        lowering.declare_local(Var { name: name.text, ty, span: name.span, init: None, is_static: false })
    });
    let parameters = parameters.collect();
    let mut statements = Vec::new();
    for node in &nodes[in_head..] {
        lowering.statement(*node, &mut statements);
    }
    let body = match statements[..] {
        [only] if matches!(lowering.ast[only].kind, StmtKind::Block(_)) => only,
        _ => lowering.add_stmt(StmtKind::Block(statements), body_start..tokens.len()),
    };
    lowering.ast.exprs.shrink_to_fit();
    lowering.ast.stmts.shrink_to_fit();
    lowering.ast.vars.shrink_to_fit();
    let calls = lowering.ast.exprs().filter(|it| matches!(it.1.kind, ExprKind::Call { .. }));
    let calls = calls.map(|it| it.0).collect();
    if lowering.is_cut_short {
        refuse();
    }
    Some(Function {
        name,
        source: source.clone(),
        unit: unit.clone(),
        span: head.name.span.cover(lowering.ast[body].span),
        name_span: head.name.span,
        returns,
        parameters,
        body,
        has_errors: tree.has_error || lowering.is_cut_short,
        cleanups: cleaned_up(&lowering.ast, &cleanups),
        ast: lowering.ast,
        dropped,
        tokens: tokens.iter().map(|token| token.text).collect(),
        calls,
        facts: Default::default(),
        called_pointers: OnceLock::new(),
    })
}

/// An attribute counts for all the variables of the innermost declaration around the token after it.
fn cleaned_up(ast: &Ast, attributes: &[(Name, Span)]) -> Box<[(VarId, Name)]> {
    let mut all = Vec::new();
    for &(function, next) in attributes {
        let around = Vec::from_iter(ast.stmts().filter_map(|(_, it)| match &it.kind {
            StmtKind::Declare(vars) if it.span.contains(next) => Some((it.span.end - it.span.start, vars)),
            _ => None,
        }));
        let least = around.iter().map(|it| it.0).min();
        all.extend(
            around.iter().filter(|it| Some(it.0) == least).flat_map(|it| it.1).map(|&it| (it, function)),
        );
    }
    all.into()
}

/// The functions that macros write at file scope in the unit's own file, each with its item.
/// A call that expands too far to tell stands for a function of its macro's name.
pub(super) fn written_functions(unit: &Unit) -> Vec<(usize, Name)> {
    let (source, mut all) = (&unit.main().source, Vec::new());
    for (item, span) in source.file_scope().enumerate() {
        let mut head = tokens(source.text(), span).take_while(|it| !it.is("=") && !it.is("{"));
        let Some(first) = head.find(|it| it.is_identifier() && unit.is_macro(it.text)) else { continue };
        match unit.environment.expand_item(unit.main(), span, false) {
            Some(Expanded { tokens, .. }) if tokens.iter().any(|it| it.is("{")) => {
                all.extend(
                    head::names(&tidy::tidy(unit, &tokens).tokens).into_iter().map(|name| (item, name)),
                );
            }
            Some(_) => {}
            None => all.push((item, first.text)),
        }
    }
    all
}

/// Lets an idle core parse the declarations that lowering `tokens` will ask for. It takes them in the same order,
/// since what a long chain of declarations gives depends on how much of it is known.
fn prepare_names(unit: &Arc<Unit>, tokens: &[Token]) {
    let named = tokens.windows(2).filter(|it| it[1].is_identifier() && !it[0].is(".") && !it[0].is("->"));
    let (names, unit) = (Vec::from_iter(named.map(|it| it[1].text)), Arc::downgrade(unit));
    rayon::spawn(move || {
        if let Some(unit) = unit.upgrade() {
            let mut seen = FxHashSet::default();
            names.into_iter().filter(|&name| seen.insert(name)).for_each(|name| _ = unit.object(name));
        }
    });
}
