//! The project's own checks, which the policy names and which take the oracles' place.

use super::context::Context;
use super::edit::code;
use super::expr::{Expr, tokens_in};
use crate::c::{Function, Name, TokenKind, Type, is_keyword};
use crate::policy::{Checked, Success, Validator};

/// The validator for a value of this type. One that names the type comes first.
pub fn find<'a>(context: &Context<'a>, kind: Checked, ty: &Type) -> Option<&'a Validator> {
    let unit = &context.function.unit;
    let target = unit.pointee(ty).map(|target| unit.resolve(&target).pointer_to());
    let spellings = [Some(ty.clone()), Some(unit.resolve(ty)), target];
    let plain = |spelling: &str| spelling.split(' ').filter(|it| *it != "const").collect::<String>();
    let spellings: Vec<_> = spellings.iter().flatten().filter_map(|it| it.declare("")).collect();
    let fits = |wanted: &String| spellings.iter().any(|it| plain(it) == plain(wanted));
    let all = context.policy.fix.validators.iter().filter(|it| {
        // A validator's own body cannot call it.
        it.checks == kind
            && it.function != context.function.name.as_str()
            // A profile also has the checks of the platform's other releases.
            && (!context.is_on_platform() || can_call(&context.function, it))
    });
    all.filter(|it| it.of_type.as_ref().is_none_or(fits)).min_by_key(|it| it.of_type.is_none())
}

/// Whether the file declares the validator, and all that its arguments name is at hand and set anywhere in the function.
fn can_call(function: &Function, validator: &Validator) -> bool {
    let is_at_hand = |name: Name| {
        let local = function.ast.vars().find(|it| it.1.name == name);
        local.map_or_else(
            || function.unit.knows(name) || is_keyword(name.as_bytes()),
            |it| function.parameters.contains(&it.0),
        )
    };
    let fits = |argument: &String| {
        let tokens =
            Vec::from_iter([(TokenKind::Punct, &b"("[..])].into_iter().chain(tokens_in(argument.as_bytes())));
        let names = tokens
            .windows(2)
            .filter(|it| it[1].0 == TokenKind::Word && !matches!(it[0].1, b"{" | b"." | b"->"));
        names.map(|it| Name::of(it[1].1)).all(is_at_hand)
    };
    function.unit.knows(validator.function.as_str().into()) && validator.arguments.iter().all(fits)
}

/// The condition that `validator` accepts. In its arguments, each placeholder, such as `{size}`, gives way to its expression.
pub fn call(context: &Context, validator: &Validator, placeholders: &[(&str, Expr)]) -> Expr {
    let fill = |argument: &String| {
        if let Some((_, whole)) = placeholders.iter().find(|(name, _)| name == argument) {
            return whole.clone();
        }
        let (mut filled, mut rest) = (code![""], argument.as_str());
        while let Some((at, name, expr)) = placeholders
            .iter()
            .filter_map(|(name, expr)| Some((rest.find(name)?, name, expr)))
            .min_by_key(|it| it.0)
        {
            filled.push(&code![rest[..at], expr.print_as_operand(context.style.spacing)]);
            rest = &rest[at + name.len()..];
        }
        Expr::text(&*code![filled, rest])
    };
    let call = Expr::call(&validator.function, validator.arguments.iter().map(fill));
    if validator.succeeds == Success::Zero { call.binary("==", Expr::number(0)) } else { call }
}
