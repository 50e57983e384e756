//! One finding as it is put to a model: the evidence, and the functions that the patch may change.

use std::sync::Arc;

use crate::c::library;
use crate::c::{ExprKind, Function, Program};
use crate::checks::{self, Shape};
use crate::finding::{Crash, Finding, Place, Refusal, Strategy};
use crate::policy::Policy;
use crate::repair::context::Context;
use crate::repair::expr::Expr;
use crate::repair::oracles;
use crate::repair::value_check::ValueCheck;

pub struct Case<'a> {
    pub(super) program: &'a Program,
    pub(super) policy: &'a Policy,
    pub(super) finding: &'a Finding,
    /// Empty for a finding that no crash is behind.
    pub(super) crashes: Vec<&'a Crash>,
    pub(super) at: Option<Strategy>,
    /// Earlier patches, each with what the gates found against it.
    pub failures: &'a [String],
    /// Never empty. The site's comes first, if it may change.
    pub(super) targets: Vec<Target<'a>>,
}

/// A function that may change.
pub(super) struct Target<'a> {
    pub context: Context<'a>,
    pub places: Vec<(Strategy, &'a Place)>,
    /// The expressions that hold the value at those places.
    pub values: Vec<Expr>,
}

impl<'a> Case<'a> {
    /// Without `at`, the model chooses between the site and the boundary. An error is a whole sentence.
    pub fn new(
        program: &'a Program,
        policy: &'a Policy,
        finding: &'a Finding,
        crashes: &'a [Crash],
        at: Option<Strategy>,
    ) -> Result<Self, String> {
        let site = finding.site.as_ref().ok_or("The finding has no site.")?;
        if site.unit.is_none() {
            return Err(format!(
                "The evidence does not tell which expression in `{}` holds the value, so no reply could be checked.",
                site.function
            ));
        }
        let uses = [site].into_iter().chain(&finding.uses).map(|place| (Strategy::Site, place));
        let places = uses.chain(finding.boundary.iter().map(|place| (Strategy::Boundary, place)));
        let mut targets: Vec<Target> = Vec::new();
        let mut obstacle = "The place where the value arrives is not in the source.".to_owned();
        for (strategy, place) in places.filter(|(strategy, _)| at.is_none_or(|at| at == *strategy)) {
            match Context::new(program, policy, finding, None, place) {
                Ok(context) => {
                    match targets.iter_mut().find(|it| is_same(it.function(), &context.function)) {
                        Some(target) => {
                            target.places.push((strategy, place));
                            target.values.extend(context.subject());
                        }
                        None => targets.push(Target {
                            values: Vec::from_iter(context.subject()),
                            context,
                            places: vec![(strategy, place)],
                        }),
                    }
                }
                Err(Refusal::Unfit(reason)) => obstacle = reason,
                Err(Refusal::NeedsBound { .. }) => {}
            }
        }
        if targets.is_empty() {
            return Err(obstacle);
        }
        let crashes = crashes.iter().filter(|crash| finding.origins.contains(&crash.origin)).collect();
        Ok(Self { program, policy, finding, crashes, at, failures: &[], targets })
    }

    /// Whether `name` is an oracle, or one of the project's own validators.
    pub(super) fn is_checker(&self, name: &str) -> bool {
        checks::is_oracle(name)
            || name == library::COPY
            || self.policy.fix.validators.iter().any(|it| it.function == name)
    }

    /// What a check of ownership calls the attacker, if the policy has an isolation for it.
    pub(super) fn owner(&self) -> Option<String> {
        Some(self.targets[0].context.isolation()?.0.owner())
    }

    /// Whether only the attacker's own memory is honest at the site.
    pub(super) fn can_check_ownership(&self) -> bool {
        self.owner().zip(self.fitting_check()).is_some_and(|(owner, check)| check.contains(&owner))
    }

    /// The shapes that the use at the site requires of the value.
    pub(super) fn required_shapes(&self) -> Option<Vec<Shape>> {
        let site = self.finding.site.as_ref()?;
        let context = Context::new(self.program, self.policy, self.finding, None, site).ok()?;
        Some(oracles::required_shapes(&context, context.value?))
    }

    /// The calls that fit the use at the site, where the source shows them, in words that follow "needs".
    pub(super) fn fitting_check(&self) -> Option<String> {
        let site = self.finding.site.as_ref()?;
        let context = Context::new(self.program, self.policy, self.finding, None, site).ok()?;
        let unit = site.unit.as_ref()?;
        let value = context.value?;
        let tests = oracles::for_use(&context, value).ok()?.owned(&context, value).tests;
        // Shown the check of a call or a field, a model would fetch it once for that and again for the use.
        let is_variable = matches!(context.function[value].kind, ExprKind::Local(_) | ExprKind::Global(_));
        let checked = if is_variable { Expr::of(&context.function, value) } else { Expr::name("copy") };
        let calls =
            ValueCheck::new(checked, context.function.type_of(value), tests, false).calls(&context, None);
        let calls = super::clip(&calls.into_iter().reduce(|a, b| a.binary("&&", b))?.to_string(), 300);
        Some(match is_variable {
            true => format!("`{calls}`"),
            false => format!(
                "`{calls}`, where `copy` stands for a new local that `{}` is fetched into once",
                super::clip(unit, 200)
            ),
        })
    }

    /// "`f` in a.c and `g` in b.c"
    pub(super) fn named_targets(&self) -> String {
        let name = |it: &Target| format!("`{}` in {}", it.function().name, it.function().source.name);
        self.targets.iter().map(name).collect::<Vec<_>>().join(" and ")
    }
}

impl Target<'_> {
    pub fn function(&self) -> &Arc<Function> {
        &self.context.function
    }

    pub fn has(&self, strategy: Strategy) -> bool {
        self.places.iter().any(|(own, _)| *own == strategy)
    }
}

fn is_same(a: &Function, b: &Function) -> bool {
    a.source.name == b.source.name && a.span == b.span
}
