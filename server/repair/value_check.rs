//! The condition of a guard, written with an oracle or with the project's own validator.

use super::context::Context;
use super::expr::Expr;
use super::need::{Need, Range};
use super::validator;
use crate::c::{Type, library};
use crate::policy::{Checked, Validator};

/// One value, and what a guard is to check of it.
#[derive(Clone)]
pub struct ValueCheck {
    pub value: Expr,
    pub ty: Type,
    pub need: Need,
    pub allows_null: bool,
    /// A pointer through which the value is reached, and which may be NULL.
    pub holder: Option<Expr>,
    /// A call that is to be assigned to `value` where the condition first needs it.
    pub fetch: Option<Expr>,
}

impl ValueCheck {
    pub fn new(value: Expr, ty: Type, need: Need, allows_null: bool) -> Self {
        let allows_null = allows_null && !matches!(need, Need::Domain(_) | Need::Descriptor);
        Self { value, ty, need, allows_null, holder: None, fetch: None }
    }

    /// The condition that holds when the value passes, or else when it fails.
    pub fn condition(&self, context: &Context, passes: bool) -> Expr {
        let mut fetch = self.fetch.clone().map(|call| self.value.binary("=", call));
        let is_null = |value: &Expr| value.binary(if passes { "==" } else { "!=" }, Expr::text("NULL"));
        // The cases in which there is nothing to check.
        let mut exemptions: Vec<Expr> = self.holder.iter().map(is_null).collect();
        // Compilers warn of an address that is compared with NULL.
        if self.allows_null && !self.value.is_address() {
            exemptions.push(is_null(&fetch.take().unwrap_or_else(|| self.value.clone())));
        }
        if let Need::Array { count, may_be_empty: true, .. } = &self.need {
            exemptions.push(count.binary(if passes { "<=" } else { ">" }, Expr::number(0)));
        }
        let (all, any) = if passes { ("&&", "||") } else { ("||", "&&") };
        let calls =
            self.calls(context, fetch).into_iter().map(|it| if passes { it } else { it.prefixed("!") });
        let terms = exemptions.into_iter().chain(calls.reduce(|a, b| a.binary(all, b)));
        terms.reduce(|a, b| a.binary(any, b)).unwrap_or(Expr::number(passes.into()))
    }

    /// The oracle or validator that makes the check.
    pub fn checker(&self, context: &Context) -> String {
        self.validator(context).map_or(self.need.oracle().to_owned(), |it| it.function.clone())
    }

    /// The calls that all have to return non-zero. `fetch` stands for the value in the first of them.
    pub fn calls(&self, context: &Context, mut fetch: Option<Expr>) -> Vec<Expr> {
        let mut value = || fetch.take().unwrap_or_else(|| self.value.clone());
        match &self.need {
            Need::Domain(ranges) => ranges.iter().map(|it| self.call(context, value(), Some(it))).collect(),
            _ => vec![self.call(context, value(), None)],
        }
    }

    fn call(&self, context: &Context, value: Expr, range: Option<&Range>) -> Expr {
        let unit = &context.function.unit;
        let element = |size: &Option<Expr>| match (size, unit.pointee(&self.ty)) {
            (Some(size), _) => size.clone(),
            (None, Some(target)) if unit.is_complete(&target) => self.value.prefixed("*").size(),
            (None, _) => Expr::number(1),
        };
        let bounds: Vec<_> = range.into_iter().flat_map(|it| [it.min.clone(), it.max.clone()]).collect();
        let rest = match &self.need {
            Need::Object { size, .. } | Need::Element { size, .. } => vec![element(size)],
            Need::Array { count, size, .. } => vec![count.clone(), element(size)],
            Need::String => vec![room_for(context, &self.value).unwrap_or(Expr::text("CIVGUARD_STRING_MAX"))],
            Need::Prefix(length) => vec![length.clone()],
            Need::Vector { .. } | Need::WritableVector => vec![Expr::text("CIVGUARD_VECTOR_MAX")],
            Need::Code | Need::Terminator | Need::Text => vec![],
            Need::Stream => vec![Expr::text("CIVGUARD_STREAM")],
            Need::Descriptor => vec![Expr::text("CIVGUARD_DESCRIPTOR")],
            Need::Opaque => vec![Expr::text("CIVGUARD_OPAQUE")],
            Need::Domain(_) => bounds.clone(),
            Need::Unchanged(saved) => vec![saved.clone()],
            Need::HandedOut { ledger, .. } => vec![ledger.prefixed("&")],
        };
        let value = match &self.need {
            Need::Element { index, .. } => value.binary("+", index.clone()),
            _ => value,
        };
        let Some(validator) = self.validator(context) else {
            return Expr::call(self.need.oracle(), [value].into_iter().chain(rest));
        };
        let size = match &self.need {
            Need::Array { .. } => rest[0].binary("*", rest[1].clone()),
            Need::Object { .. } | Need::Element { .. } | Need::String | Need::Prefix(_) => rest[0].clone(),
            _ => element(&None),
        };
        let names = ["{value}", "{size}", "{min}", "{max}"].into_iter();
        validator::call(
            context,
            validator,
            &Vec::from_iter(names.zip([value, size].into_iter().chain(bounds))),
        )
    }

    fn validator<'a>(&self, context: &Context<'a>) -> Option<&'a Validator> {
        let kind = match self.need {
            Need::Object { .. } | Need::Element { .. } | Need::Array { .. } => Checked::Pointer,
            Need::String | Need::Prefix(_) => Checked::String,
            Need::Domain(_) => Checked::Scalar,
            Need::Stream | Need::Descriptor | Need::Opaque => Checked::Handle,
            _ => return None,
        };
        validator::find(context, kind, &self.ty)
    }
}

/// The size of the array that the function copies the string `value` into, if it does.
fn room_for(context: &Context, value: &Expr) -> Option<Expr> {
    let function = &*context.function;
    function.calls().find_map(|call| {
        let &[target, source] = function.arguments(call) else { return None };
        let is_copied = function
            .callee(call)
            .is_some_and(|name| matches!(library::plain_name(&name), "strcpy" | "stpcpy" | "strcat"))
            && [Some(value.clone()), context.subject()]
                .contains(&Some(Expr::of(function, function.uncast(source))));
        function.array_length(target).filter(|_| is_copied).map(|_| Expr::of(function, target).size())
    })
}
