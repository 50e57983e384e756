//! The function that a guard is written for, with the finding and the project around it.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use super::edit::Code;
use super::expr::Expr;
use super::generated;
use super::style::{self, Style};
use crate::analysis::Attack;
use crate::c::{ExprId, Function, Name, Object, Program, Signature, Source, StmtId, Unit, VarId, Word};
use crate::checks::Contracts;
use crate::finding::{Finding, Place, Refusal};
use crate::policy::{Bound, Compartment, Isolation, Policy};

/// How much of a patch is worked out.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Full,
    /// With no failure path but the policy's and the stop, for when the gates have refused a borrowed one.
    Stopping,
    /// Without the file's style, the `#include` and the error path.
    Sketch,
}

/// One function that is to get a guard, and all that is known about why.
#[derive(Clone)]
pub struct Context<'a> {
    pub program: &'a Program,
    pub policy: &'a Policy,
    pub finding: &'a Finding,
    pub bound: Option<&'a Bound>,
    /// The finding's place in this function, and the expression there. A parameter's declaration is no expression.
    pub place: Option<&'a Place>,
    pub value: Option<ExprId>,
    pub function: Arc<Function>,
    pub style: Rc<Style>,
    pub detail: Detail,
}

impl<'a> Context<'a> {
    pub fn new(
        program: &'a Program,
        policy: &'a Policy,
        finding: &'a Finding,
        bound: Option<&'a Bound>,
        place: &'a Place,
    ) -> Result<Self, Refusal> {
        Self::with_detail(program, policy, finding, bound, place, Detail::Full)
    }

    pub fn with_detail(
        program: &'a Program,
        policy: &'a Policy,
        finding: &'a Finding,
        bound: Option<&'a Bound>,
        place: &'a Place,
        detail: Detail,
    ) -> Result<Self, Refusal> {
        let source = program.source(&place.file);
        let function = source.and_then(|source| program.function_at(source, place.span.start));
        let function = function.ok_or_else(|| {
            Refusal::Unfit(format!("A macro writes `{}`, or its source cannot be parsed.", place.function))
        })?;
        let style =
            Rc::new(if detail != Detail::Sketch { Style::of_function(&function) } else { Style::plain() });
        let value = place.unit.as_deref().and_then(|unit| function.find(place.span, unit));
        let context =
            Self { program, policy, finding, bound, place: Some(place), value, function, style, detail };
        if context.is_attackers(&place.file) {
            return Err(Refusal::Unfit(format!(
                "The guard would go in `{}`, which is the attacker's code.",
                place.file
            )));
        }
        if let Some(sign) = source.and_then(|it| generated::sign(it)) {
            return Err(Refusal::Unfit(format!(
                "`{}` is generated ({sign}), so a guard in it would be lost. Put the guard in what it is made from.",
                place.file
            )));
        }
        Ok(context)
    }

    /// The context at another place of the same finding, which writes code in the style of this one.
    pub fn at(&self, place: &'a Place) -> Result<Self, Refusal> {
        let context =
            Self::with_detail(self.program, self.policy, self.finding, self.bound, place, Detail::Sketch)?;
        Ok(Self { style: self.style.clone(), detail: self.detail, ..context })
    }

    pub fn project(&self) -> (&'a Program, &'a Policy, &'a Finding) {
        (self.program, self.policy, self.finding)
    }

    /// The compartment whose interface is crossed, with the isolation that tells the attacker's memory.
    pub fn isolation(&self) -> Option<(&'a Compartment, &'a Isolation)> {
        let attack = Attack::of(self.policy, self.finding)?;
        Some((attack.compartment, attack.isolation(self.program)?))
    }

    pub fn is_on_platform(&self) -> bool {
        Attack::of(self.policy, self.finding).is_some_and(|it| it.compartment.is_on_platform())
    }

    /// Whether the platform has a stop of its own, and so is taken to have no C library.
    pub fn is_freestanding(&self) -> bool {
        self.is_on_platform() && self.policy.fix.stop.is_some()
    }

    /// Whether `call`, in any function of the victim's, names a function of the attacker's interface.
    pub fn is_crossing(&self, function: &Function, call: ExprId) -> bool {
        let attack = Attack::of(self.policy, self.finding).filter(|it| it.is_outward);
        attack.zip(function.callee(call)).is_some_and(|(it, name)| it.compartment.exports(&name))
    }

    /// The victim's `.c` files, other than tests.
    pub fn victims_sources(&self) -> impl Iterator<Item = &'a Arc<Source>> {
        self.program
            .summed_up()
            .filter(|it| it.name.ends_with(".c") && !it.is_test() && !self.is_attackers(&it.name))
    }

    /// The functions of `source` that spell `word`. `None` if one of them cannot be parsed.
    pub fn functions_spelling(&self, source: &Arc<Source>, word: Name) -> Option<Vec<Arc<Function>>> {
        let starts =
            [Word::Plain(word), Word::Field(word)].into_iter().flat_map(|it| source.words().functions(it));
        BTreeSet::from_iter(starts).into_iter().map(|it| self.program.function_at(source, it)).collect()
    }

    pub fn contracts(&self) -> Contracts<'a> {
        Contracts::new(self.program, self.policy)
    }

    pub fn within(&self, function: Arc<Function>) -> Self {
        Self { function, place: None, value: None, ..self.clone() }
    }

    /// The context at the finding's site, and the expression that holds the value there.
    pub fn site(&self) -> Option<(Self, ExprId)> {
        let site = self.at(self.finding.site.as_ref()?).ok()?;
        site.value.map(|value| (site, value))
    }

    /// The place's unit, as the finding names it.
    pub fn unit(&self) -> Option<&'a str> {
        self.place?.unit.as_deref()
    }

    /// The parameter that the place's unit is.
    pub fn parameter(&self) -> Option<VarId> {
        self.function
            .parameters
            .iter()
            .copied()
            .find(|&it| Some(self.function[it].name.as_str()) == self.unit())
    }

    /// The expression or the parameter that holds the value at the place.
    pub fn subject(&self) -> Option<Expr> {
        let expr = self.value.map(|it| Expr::of(&self.function, it));
        expr.or_else(|| Some(Expr::variable(&self.function, self.parameter()?)))
    }

    /// The declaration of what `call` calls, or else its definition, since a build may write the header.
    pub fn callee(&self, call: ExprId) -> Option<(Object, Arc<Signature>)> {
        let name = self.function.callee(call)?;
        let declared =
            |unit: &Unit| unit.object(name).and_then(|it| Some((it.clone(), unit.signature(&it.ty)?)));
        declared(&self.function.unit)
            .or_else(|| declared(&self.program.definition(name, &self.function)?.unit))
    }

    pub fn is_attackers(&self, file: &str) -> bool {
        let sides = self.finding.attacker.as_deref().zip(self.finding.victim.as_deref());
        sides.is_some_and(|(attacker, victim)| self.policy.is_attackers_source(file, attacker, victim))
    }

    /// Whether the folder that holds `file` has the attacker's C files, and none of the victim's.
    pub fn is_in_attackers_folder(&self, file: &str) -> bool {
        let folder = &file[..file.rfind('/').map_or(0, |at| at + 1)];
        let mut sources =
            self.program.files().filter(|it| it.starts_with(folder) && it.ends_with(".c")).peekable();
        if sources.peek().is_none() {
            self.is_attackers(file)
        } else {
            sources.all(|it| self.is_attackers(it))
        }
    }

    /// Breaks the lines of `code`, which goes at `offset` inside `stmt`.
    pub fn fit(&self, code: &Code, offset: u32, stmt: StmtId) -> Code {
        let source = &self.function.source;
        let before = &source.text()[style::line_start(source, offset) as usize..offset as usize];
        let start = self.function[stmt].span.start;
        let indent = style::columns(style::indent_at(source, offset));
        let is_continued = style::line_start(source, offset) > start;
        self.style.fit(code, style::columns(before), if is_continued { indent } else { indent + 4 })
    }
}
