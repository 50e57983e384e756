//! A good pointer to a block that is shorter than its use. That takes a check of the length.

use super::drift::Expected;
use crate::analysis::site::Site;
use crate::c::{ExprId, ExprKind, Function, Name, StmtKind, names};
use crate::checks::{Contracts, Requirement, Shape};
use crate::finding::{Access, Category, Crash, Fault, Finding, Gap, Status};

/// Whether the access that has left its block went through the unit itself.
pub fn is_overrun(crash: &Crash, contracts: &Contracts, site: &Site) -> bool {
    let function = &*site.function;
    let Some(used) = site.used.filter(|_| crash.fault == Fault::OutOfBounds) else { return false };
    let is_written = |it| it == Shape::Writable;
    let required = contracts.requirements(function, used).all;
    let mut shapes = required.iter().filter_map(|it| it.shape_of(used.operand)).peekable();
    // Where the text of a string overflows the buffer that it is copied to, the string is not too short.
    function.unit.is_pointer(&function.type_of(site.unit))
        && (crash.access != Some(Access::Write) || shapes.peek().is_none() || shapes.any(is_written))
}

/// The field beside the unit that says by its name how long the block is.
fn length_field(site: &Site) -> Option<(ExprId, Name)> {
    let (function, unit) = (&*site.function, &site.function.unit);
    let ExprKind::Member { base, field, is_arrow } = function[site.unit].kind else { return None };
    let whole = if is_arrow { unit.pointee(&function.type_of(base))? } else { function.type_of(base) };
    let members = unit.members(&*unit.record(&whole)?);
    let own = members.iter().position(|it| it.name == field)?;
    let lengths =
        members.iter().enumerate().filter(|(_, it)| unit.is_integer(&it.ty) && names::is_length(&it.name));
    lengths
        .min_by_key(|(index, it)| (!it.name.contains(&*field), index.abs_diff(own)))
        .map(|it| (base, it.1.name))
}

/// Leaves the finding open, and says what happened and what to check.
pub fn describe(crash: &Crash, site: &Site, finding: &mut Finding) {
    let function = &*site.function;
    let block = crash.block.as_ref().map_or("its block".into(), |it| format!("a block of {} bytes", it.size));
    let length = length_field(site).map_or("its length".into(), |(base, field)| {
        let is_arrow = function.unit.is_pointer(&function.type_of(base));
        format!("`{}{}{field}`", function.text(base), if is_arrow { "->" } else { "." })
    });
    finding.reason = Some(format!(
        "The access left {block}, and `is_pointer_mapped` cannot stop that. Check {length} before this use."
    ));
    (finding.status, finding.check, finding.gap) = (Status::Open, None, Some(Gap::Overrun));
    finding.category = Some(Category::Index);
    finding.cwe = Some(if crash.access == Some(Access::Write) { 787 } else { 125 });
}

/// Whether an `if` compares that field on every way to the use, in a source that has changed since the crash.
pub fn has_new_test(site: &Site, expected: Option<Expected>) -> bool {
    let (function, graph): (&Function, _) = (&site.function, site.function.graph());
    let Some((base, length)) = length_field(site) else { return false };
    let is_length = |it: ExprId| matches!(function[it].kind, ExprKind::Member { base: own, field, .. } if field == length && function.text(own) == function.text(base));
    let mut tests = function.ast.exprs().filter(|(_, it)| {
        it.stmt.is_some_and(|it| matches!(function[it].kind, StmtKind::If { .. }))
            && matches!(it.kind, ExprKind::Binary("<" | "<=" | ">" | ">=" | "==" | "!=", a, b)
                if [a, b].iter().flat_map(|&it| function.operands(it)).any(|it| is_length(it.expr)))
    });
    expected.is_some_and(|it| !it.is_as_reported(function, function[site.unit].span))
        && tests.any(|it| graph.dominates(graph.point(it.0), graph.point(site.unit)))
}

/// Whether a check of the string looks for its NUL no further than the block goes.
pub fn has_bounded_check(crash: &Crash, contracts: &Contracts, site: &Site) -> bool {
    let function = &*site.function;
    let is_inside = |most: i128| crash.block.as_ref().is_none_or(|it| most <= it.size.into());
    let is_string = |it: &Requirement| matches!(it, Requirement::Memory { shape: Shape::String, .. });
    function.calls().any(|call| {
        contracts.stated(function, call).is_some_and(|it| it.proves().iter().any(is_string))
            && matches!(*function.arguments(call), [string, most, ..]
                if function.text(string) == function.text(site.unit) && function.constant(most).is_some_and(is_inside))
    })
}
