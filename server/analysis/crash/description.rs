//! Describes a placed crash: turns its chain of hops into the finding's boundary, path and stack roles.

use super::activation::Activations;
use super::drift::calls_of;
use super::link::Link;
use super::search::Candidate;
use super::stack::{Level, Stack};
use super::suspect::{Altered, Suspect};
use super::trace::{Hop, Origin, Transfer, is_argument_list};
use crate::analysis::attack::Side;
use crate::analysis::site::{Site, callee};
use crate::analysis::steps::{place, place_of, planting, use_of};
use crate::c::{ExprId, ExprKind, Function, Name, UseKind};
use crate::finding::{Place, Role, StackEntry, Step};

pub struct Description<'a> {
    pub stack: &'a Stack<'a>,
    pub activations: &'a Activations<'a>,
    pub candidate: &'a Candidate,
    pub link: Option<&'a Link>,
    pub suspect: Option<&'a Suspect>,
    pub chain: &'a [Hop],
    pub site: &'a Site,
}

impl Description<'_> {
    fn function(&self, hop: &Hop) -> &Function {
        &self.activations[hop.activation].function
    }

    /// The role of a hop's function, which is the same for all its hops.
    fn role(&self, hop: &Hop) -> Role {
        let function = self.function(hop);
        let holds = |it: &Hop| it.is_named || it.expr.is_some_and(|expr| is_argument_list(function, expr));
        let is_crashed = hop.activation == self.candidate.activation;
        if self.chain.get(self.site.hop).is_some_and(|site| site.activation == hop.activation) {
            self.site.role
        } else if is_crashed && !matches!(self.candidate.used.kind, UseKind::Argument(_)) {
            Role::Consume
        } else if self.chain.iter().any(|it| it.activation == hop.activation && holds(it)) {
            Role::Forward
        } else {
            Role::Presence
        }
    }

    pub fn boundary(&self) -> Option<Place> {
        let hop = self.chain.last()?;
        let (function, role) = (self.function(hop), self.role(hop));
        Some(match *self.link?.origin.as_ref()? {
            Origin::Result { call, .. } => place_of(function, call, role),
            Origin::Written { call, argument, .. } => {
                place_of(function, function.arguments(call)[argument], role)
            }
            Origin::Parameter { index, .. } => {
                let parameter = &function[function.parameters[index]];
                place(function, parameter.span, role, Some(parameter.name.to_string()))
            }
        })
    }

    /// The steps from the function that planted the value to the crash.
    pub fn path(&self, attacker: &str) -> Vec<Step> {
        let mut steps: Vec<Step> = self.link.map(|link| self.commit(link, attacker)).into_iter().collect();
        let step = |place: Place, action: String| Step {
            function: place.function.clone(),
            role: place.role,
            action,
            place: Some(place),
        };
        if let (Some(boundary), Some(link)) = (self.boundary(), self.link) {
            let action = match link.origin {
                Some(Origin::Result { .. }) => format!("takes the result of `{}`", link.entry),
                Some(Origin::Written { .. }) => {
                    format!("shares `{}` with `{}`", boundary.unit.as_deref().unwrap_or_default(), link.entry)
                }
                _ => format!("receives `{}`", boundary.unit.as_deref().unwrap_or_default()),
            };
            steps.push(step(boundary, action));
        }
        for (index, hop) in self.chain.iter().enumerate().rev() {
            let function = self.function(hop);
            if index == self.site.hop
                && hop.expr != Some(self.site.unit)
                && let Some(used) = self.site.used
            {
                let first = place_of(function, self.site.unit, self.site.role);
                steps.push(step(first, format!("first uses it in `{}`", function.text(used.at))));
            }
            let Some(expr) = hop.expr.filter(|_| hop.is_named || index == 0) else { continue };
            let text = function.text(expr);
            let action = match hop.transfer {
                Transfer::Copied | Transfer::Stored { assignment: None } => match copied_to(function, expr) {
                    Some(target) if index + 1 == self.chain.len() && self.boundary().is_none() => {
                        format!("copies `{text}` to `{target}`")
                    }
                    _ => continue,
                },
                Transfer::Stored { assignment: Some(_) } => {
                    format!("stores it in `{}`", copied_to(function, expr).unwrap_or(text))
                }
                Transfer::Passed { call } => format!("passes `{text}` to `{}`", callee(function, call)),
                Transfer::Returned => "returns it".into(),
                Transfer::Used => use_of(function, self.candidate.used, &text),
            };
            steps.push(step(place_of(function, expr, self.role(hop)), action));
        }
        let foreign = self.stack.levels.iter().take_while(|level| level.side.is_none());
        if let (Some(name), UseKind::Argument(_)) =
            (foreign.filter_map(Level::name).last(), self.candidate.used.kind)
        {
            steps.push(Step {
                function: name.into(),
                role: Role::Consume,
                action: "crashes on it".into(),
                place: None,
            });
        }
        steps
    }

    /// The attacker's frame that called the victim, where that is how the value came in.
    fn committing_level(&self) -> Option<usize> {
        let Some(Origin::Parameter { .. }) = self.link?.origin else { return None };
        let outer = self.activations[self.chain.last()?.activation].level? + 1;
        self.stack.levels.get(outer).map(|_| outer)
    }

    fn commit(&self, link: &Link, attacker: &str) -> Step {
        let function = match link.origin {
            Some(Origin::Parameter { .. }) => {
                self.committing_level().and_then(|it| self.stack.levels[it].name()).unwrap_or(attacker)
            }
            _ => &link.entry,
        };
        let action = planting(&link.carrier, &link.entry);
        Step { function: function.to_owned(), role: Role::Commit, action, place: None }
    }

    /// The role of every frame.
    pub fn frames(&self) -> Vec<StackEntry> {
        let shared = self.suspect.and_then(|suspect| match suspect.altered {
            Altered::Field { key, .. } => key,
            _ => None,
        });
        let is_passed = matches!(self.candidate.used.kind, UseKind::Argument(_)) && self.link.is_some();
        let crashed = self.stack.victims().next().map_or(0, |(level, _)| level);
        let role = |index: usize, level: &Level| {
            let hop = self.chain.iter().find(|hop| self.activations[hop.activation].level == Some(index));
            match hop {
                Some(hop) => Some(self.role(hop)),
                None if index < crashed && is_passed => {
                    Some(if index == 0 { Role::Consume } else { Role::Forward })
                }
                None if self.committing_level() == Some(index) => Some(Role::Commit),
                None if level.side == Some(Side::Attacker)
                    && level.name() == self.link.map(|it| it.entry.as_str()) =>
                {
                    Some(Role::Commit)
                }
                None => level
                    .function
                    .as_ref()
                    .zip(shared)
                    .filter(|(it, key)| has_in_reach(it, *key))
                    .map(|_| Role::Presence),
            }
        };
        let mut entries = frames(self.stack);
        for (index, (entry, level)) in entries.iter_mut().zip(&self.stack.levels).enumerate() {
            entry.role = role(index, level);
            let own = self.chain.iter().filter(|hop| self.activations[hop.activation].level == Some(index));
            let held = own.filter_map(|hop| hop.expr.filter(|_| hop.is_named)).next();
            let inner = self.stack.levels.get(index.wrapping_sub(1)).and_then(Level::name);
            if level.cpp.is_some() {
                continue;
            }
            entry.place = level.function.as_ref().zip(entry.role).and_then(|(function, role)| match held {
                Some(expr) => Some(place_of(function, expr, role)),
                None => {
                    let fit = |call: &ExprId| level.expected.fit(function, function[*call].span);
                    let call =
                        calls_of(function, inner?).into_iter().max_by(|a, b| fit(a).total_cmp(&fit(b)))?;
                    Some(place(function, function[call].span, role, None))
                }
            });
        }
        entries
    }
}

/// The stack as the report gives it, without roles.
pub fn frames(stack: &Stack) -> Vec<StackEntry> {
    let entry = |level: &Level| {
        let reported = match (&level.frame.file, level.frame.line) {
            (Some(file), Some(line)) => Some(format!("{file}:{line}")),
            (file, _) => file.clone().or(level.frame.module.clone()),
        };
        StackEntry {
            function: level.name().map(str::to_owned),
            role: None,
            reported,
            place: level.cpp_place(),
        }
    };
    stack.levels.iter().map(entry).collect()
}

/// The variable or the target that the value of `expr` is given to.
fn copied_to(function: &Function, expr: ExprId) -> Option<String> {
    function.ancestors(expr).find_map(|outer| match function[outer].kind {
        ExprKind::Assign { target, .. } if outer != expr => Some(function.text(target)),
        _ => {
            function.ast.vars().find(|(_, var)| var.init == Some(outer)).map(|(_, var)| var.name.to_string())
        }
    })
}

/// Whether a variable points to the struct with this key, or to one with a field that does.
fn has_in_reach(function: &Function, key: Name) -> bool {
    let unit = &function.unit;
    let target = |ty| unit.record(&unit.pointee(ty).unwrap_or_else(|| crate::c::Type::clone(ty)));
    let mut records = function.ast.vars().filter_map(|(_, var)| target(&var.ty));
    records.any(|record| {
        let is_shared = |ty| {
            unit.pointee(ty).is_some_and(
                |it| matches!(unit.resolve(&it), crate::c::Type::Record { tag, .. } if tag == Some(key)),
            )
        };
        record.key == key || record.fields.iter().any(|field| is_shared(&field.ty))
    })
}
