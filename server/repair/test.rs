//! The condition of a guard, written with an oracle or with the project's own validator.

use super::guards::fetch::Local;
use super::need::{Need, Range};
use super::style::{BREAK, Style};
use super::{Scene, code};
use crate::c::{Type, library};
use crate::policy::{Checked, Validator};

const LONG_ARGUMENTS: usize = 44;

/// What is to be checked.
#[derive(Clone)]
pub struct Test {
    pub value: String,
    pub ty: Type,
    pub need: Need,
    pub allows_null: bool,
    /// A pointer through which the value is reached, and which may be NULL.
    pub holder: Option<String>,
    /// A call that is to be assigned to `value` where the condition first needs it.
    pub fetch: Option<String>,
}

/// Terms that one logical operator joins.
pub struct Condition {
    terms: Vec<String>,
    operator: &'static str,
}

impl Condition {
    pub fn alone(&self, style: &Style) -> String {
        style.join(&self.terms, self.operator)
    }

    /// As an operand of `operator`. Compilers warn of `&&` within `||`, so that gets parentheses too.
    pub fn within(&self, style: &Style, operator: &str) -> String {
        let code = self.alone(style);
        if self.terms.len() > 1 && operator != self.operator { format!("({code})") } else { code }
    }
}

impl Test {
    pub fn new(value: String, ty: Type, need: Need, allows_null: bool) -> Self {
        let allows_null = allows_null && !matches!(need, Need::Domain(_) | Need::Descriptor);
        Self { value, ty, need, allows_null, holder: None, fetch: None }
    }

    /// Checks the local in place of what it was fetched from.
    pub fn move_to(&mut self, local: &Local) {
        (self.value, self.ty) = (local.name.clone(), local.ty.clone());
    }

    /// The condition that holds when the value passes, or else when it fails.
    pub fn condition(&self, scene: &Scene, passes: bool) -> Condition {
        let mut fetch = self.fetch.as_ref().map(|call| format!("{} = {call}", self.value));
        let null = if passes { "== NULL" } else { "!= NULL" };
        let mut excuses: Vec<String> = self.holder.iter().map(|holder| format!("{holder} {null}")).collect();
        // Compilers warn of an address that is compared with NULL.
        if self.allows_null && !self.value.starts_with('&') {
            let value = fetch.take().map_or(self.value.clone(), |fetch| format!("({fetch})"));
            excuses.push(format!("{value} {null}"));
        }
        if let Need::Array { count, may_be_empty: true, .. } = &self.need {
            excuses.push(format!("{count} {} 0", if passes { "<=" } else { ">" }));
        }
        let calls = self.calls(scene, fetch).into_iter();
        let calls = Condition {
            terms: calls.map(|call| if passes { call } else { format!("!{call}") }).collect(),
            operator: if passes { "&&" } else { "||" },
        };
        if excuses.is_empty() {
            return calls;
        }
        let operator = if passes { "||" } else { "&&" };
        excuses.push(calls.within(&scene.style, operator));
        Condition { terms: excuses, operator }
    }

    /// The oracle or validator that makes the check.
    pub fn checker(&self, scene: &Scene) -> String {
        self.validator(scene).map_or(self.need.oracle().to_owned(), |it| it.function.clone())
    }

    /// The calls that all have to return non-zero.
    pub fn calls(&self, scene: &Scene, mut fetch: Option<String>) -> Vec<String> {
        let mut value = || fetch.take().unwrap_or_else(|| self.value.clone());
        match &self.need {
            Need::Domain(ranges) => ranges.iter().map(|it| self.call(scene, &value(), Some(it))).collect(),
            _ => vec![self.call(scene, &value(), None)],
        }
    }

    fn call(&self, scene: &Scene, value: &str, range: Option<&Range>) -> String {
        let element = |of: &Option<String>| match of {
            Some(size) => size.clone(),
            None => match scene.function.unit.pointee(&self.ty) {
                Some(target) if scene.function.unit.is_complete(&target) => {
                    scene.style.size_of(&format!("*{}", self.value))
                }
                _ => "1".to_owned(),
            },
        };
        let (min, max) = range.map_or(("", ""), |range| (&range.min, &range.max));
        let rest = match &self.need {
            Need::Object { size, .. } | Need::Element { size, .. } => vec![element(size)],
            Need::Array { count, size, .. } => vec![count.clone(), element(size)],
            Need::String => vec![room_for(scene, &self.value).unwrap_or("CIVGUARD_STRING_MAX".into())],
            Need::Prefix(length) => vec![length.clone()],
            Need::Vector { .. } | Need::WritableVector => vec!["CIVGUARD_VECTOR_MAX".into()],
            Need::Code | Need::Terminator | Need::Text => vec![],
            Need::Stream => vec!["CIVGUARD_STREAM".into()],
            Need::Descriptor => vec!["CIVGUARD_DESCRIPTOR".into()],
            Need::Opaque => vec!["CIVGUARD_OPAQUE".into()],
            Need::Domain(_) => vec![min.into(), max.into()],
            Need::Unchanged(saved) => vec![saved.clone()],
            Need::HandedOut { ledger, .. } => vec![format!("&{ledger}")],
        };
        let value = match &self.need {
            Need::Element { index, .. } => format!("{} + {index}", code::operand(value)),
            _ => value.to_owned(),
        };
        let arguments: Vec<String> = match self.validator(scene) {
            None => [value].into_iter().chain(rest).collect(),
            Some(validator) => {
                let size = match &self.need {
                    Need::Array { .. } => format!("{} * {}", code::operand(&rest[0]), rest[1]),
                    Need::Object { .. } | Need::Element { .. } | Need::String | Need::Prefix(_) => {
                        rest[0].clone()
                    }
                    _ => element(&None),
                };
                let holes = [("{value}", &*value), ("{size}", &size), ("{min}", min), ("{max}", max)];
                let fill = |argument: &String| {
                    let is_whole = holes.iter().any(|(hole, _)| argument == hole);
                    holes.iter().fold(code::from_bytes(argument.as_bytes()), |filled, (hole, text)| {
                        filled.replace(hole, &if is_whole { text.to_string() } else { code::operand(text) })
                    })
                };
                validator.arguments.iter().map(fill).collect()
            }
        };
        // A short call reads best on one line, even where the condition is broken.
        let is_long = arguments.iter().map(String::len).sum::<usize>() > LONG_ARGUMENTS;
        let list = arguments.join(&format!(",{}", if is_long { BREAK } else { ' ' }));
        scene.style.call(&self.checker(scene), &[&list])
    }

    fn validator<'a>(&self, scene: &Scene<'a>) -> Option<&'a Validator> {
        let kinds: &[Checked] = match self.need {
            Need::Object { .. } | Need::Element { .. } | Need::Array { .. } => &[Checked::Pointer],
            Need::String | Need::Prefix(_) => &[Checked::String],
            Need::Domain(_) => &[Checked::Scalar],
            Need::Stream | Need::Descriptor | Need::Opaque => &[Checked::Handle],
            Need::Vector { .. }
            | Need::Code
            | Need::Terminator
            | Need::Text
            | Need::WritableVector
            | Need::Unchanged(_)
            | Need::HandedOut { .. } => &[],
        };
        kinds.iter().find_map(|&kind| validator(scene, kind, &self.ty))
    }
}

/// The policy's validator for a value of this type. One that names the type comes first.
pub fn validator<'a>(scene: &Scene<'a>, kind: Checked, ty: &Type) -> Option<&'a Validator> {
    let unit = &scene.function.unit;
    let target = unit.pointee(ty).map(|target| unit.resolve(&target).pointer_to());
    let spellings = [Some(ty.clone()), Some(unit.resolve(ty)), target];
    let plain = |spelling: &str| spelling.split(' ').filter(|it| *it != "const").collect::<String>();
    let spellings: Vec<_> = spellings.iter().flatten().filter_map(|it| it.declare("")).collect();
    let fits = |wanted: &String| spellings.iter().any(|it| plain(it) == plain(wanted));
    let all = scene.policy.fix.validators.iter().filter(|it| {
        // A validator's own body cannot call it.
        it.checks == kind && it.function != scene.function.name.as_str()
    });
    all.filter(|it| it.of_type.as_ref().is_none_or(fits)).min_by_key(|it| it.of_type.is_none())
}

/// The size of the array that the function copies the string `value` into, if it does.
fn room_for(scene: &Scene, value: &str) -> Option<String> {
    let function = &*scene.function;
    function.calls().find_map(|call| {
        let &[target, source] = function.arguments(call) else { return None };
        let is_copied = function.callee(call).is_some_and(|name| library::is_string_copy(&name))
            && [Some(value), scene.unit].contains(&Some(&code::of(function, function.uncast(source))));
        function
            .array_length(target)
            .filter(|_| is_copied)
            .map(|_| scene.style.size_of(&code::of(function, target)))
    })
}
