//! What a boundary layer's checks prove of the values that arrive through it.

use std::rc::Rc;

use super::key::Key;
use super::lineage::{Lineage, Lineages};
use super::linear::Linear;
use super::memory::{Place, size_of};
use super::route::{Project, Route, Source, Target};
use super::run::Run;
use super::state::{Cell, Path, Paths, Region, Scalar, Value};
use super::symbols::{Roots, Trust};
use crate::c::{Name, Type, Unit};
use crate::checks::Shape;
use crate::policy::layer::{Clause, Contract, Failure, Rule, Subject, Term};

/// One call, as its contract speaks of it.
pub struct Crossing<'a> {
    pub contract: &'a Contract,
    pub unit: &'a Unit,
    pub returns: &'a Type,
    pub parameters: &'a [Type],
    pub arguments: &'a [Value],
    pub result: Option<Value>,
    /// The argument whose contents are the subject.
    pub written: Option<usize>,
}

/// The values that lay behind the arguments before the call.
pub type Earlier = Vec<(Subject, Value)>;

/// The contract under which the route's subject arrives, and its name there.
fn arrival<'a>(project: &'a dyn Project, route: &Route) -> Option<(&'a Contract, Subject)> {
    let subject = match route.source {
        Source::Result(_) => Subject::Result,
        Source::Written(_, index) => Subject::Target(index),
        Source::Parameter(index) => Subject::Parameter(index),
        _ => return None,
    };
    Some((project.contract(&route.stages[0].function, route.source.call())?, subject))
}

/// A layer passes an out-parameter that the library has left as it was.
fn admits_null(contract: &Contract, clause: &Clause) -> bool {
    clause.or_null
        || contract.fails.is_some()
        || (matches!(clause.subject, Subject::Target(_)) && !contract.function.is_empty())
}

/// Whether a layer checks the subject, or something behind it.
pub fn is_checked(project: &dyn Project, route: &Route) -> bool {
    arrival(project, route).is_some_and(|(contract, subject)| {
        contract.is_checked(&subject)
            || contract.checks().any(|it| it.subject.parameter() == subject.parameter())
    })
}

/// The clause about the subject, or about that field of it.
pub fn clause_of<'a>(project: &'a dyn Project, route: &Route, field: Option<&str>) -> Option<&'a Clause> {
    let (contract, subject) = arrival(project, route)?;
    contract.clause(
        &field.map_or(Some(subject.clone()), |it| Some(Subject::Field(subject.parameter()?, it.into())))?,
    )
}

/// The clause by which the host has a copy of the subject. A later crossing can change its text, but not take its NUL.
pub fn copied<'a>(project: &'a dyn Project, route: &Route) -> Option<&'a Clause> {
    arrival(project, route)
        .and_then(|(contract, subject)| contract.clause(&subject))
        .filter(|it| it.is_copied())
}

/// What lies at those of a copy's values that `roots` names. A copy is never freed, so that holds wherever the host takes it.
fn shapes_of_copy(clause: &Clause, route: &Route, roots: Roots) -> &'static [Shape] {
    let is_vector = clause.rule == Rule::Strings;
    match (is_vector && roots == Route::WHOLE, clause.is_writable) {
        (true, true) => &[Shape::WritableStrings],
        (true, false) => &[Shape::Strings],
        _ if roots != if is_vector { route.elements } else { Route::WHOLE } || roots == 0 => &[],
        (false, true) => &[Shape::String, Shape::Writable],
        (false, false) => &[Shape::String],
    }
}

/// The regions at the subject itself that stay as they are, whatever the library does later.
fn lasting_regions(project: &dyn Project, route: &Route) -> Option<Vec<Region>> {
    let (contract, subject) = arrival(project, route)?;
    let (clause, function) = (contract.clause(&subject)?, &route.stages[0].function);
    let region =
        |shape| Region { is_only_mapped: clause.or_static, ..Region::unlimited(shape, Linear::default()) };
    if clause.is_copied() {
        return Some(shapes_of_copy(clause, route, Route::WHOLE).iter().copied().map(region).collect());
    }
    let ty = match route.source {
        Source::Result(call) => function.signature(call)?.returns.clone(),
        Source::Written(call, index) => {
            function.unit.pointee(function.signature(call)?.parameters.get(index)?)?
        }
        _ => function[*function.parameters.get(subject.parameter()?)?].ty.clone(),
    };
    let size =
        size_of(&function.unit, &function.unit.pointee(&ty)?).filter(|_| clause.rule == Rule::Object)?;
    let shapes = [Shape::Readable].into_iter().chain(clause.is_writable.then_some(Shape::Writable));
    Some(shapes.map(|it| Region { size: Some(size.clone()), ..region(it) }).collect())
}

/// For each target whose operand is made from a pointer with lasting regions, how it is.
pub fn lineages(project: &dyn Project, route: &Route) -> Vec<Option<Lineage>> {
    let Some((contract, subject)) =
        arrival(project, route).filter(|_| lasting_regions(project, route).is_some())
    else {
        return vec![None; route.targets.len()];
    };
    let or_null = contract.clause(&subject).is_some_and(|it| admits_null(contract, it));
    let mut all = Lineages::new(route);
    let lineage = |target: &Target| {
        (target.roots == Route::WHOLE && !target.is_number).then_some(())?;
        let own = all.of(target.stage, target.used.operand);
        Some(Lineage { can_be_null: own.can_be_null && or_null, ..own })
    };
    route.targets.iter().map(lineage).collect()
}

impl Run<'_> {
    /// What the subject's pointer `start` leads to if it is a copy, even where a path has lost track of that.
    pub fn regions_of_copy(&self, start: &Linear) -> Vec<Region> {
        let roots = self.symbols.roots(start);
        let shapes = self.copy.map_or(&[][..], |it| shapes_of_copy(it, self.route, roots));

        let region =
            |&shape| Region { or_null: roots == Route::WHOLE, ..Region::unlimited(shape, start.clone()) };
        shapes.iter().map(region).collect()
    }

    /// What lies at `start`, the operand of a target that is the very pointer which a layer has checked.
    pub fn regions_of_same(&self, start: &Linear, can_be_null: bool) -> Vec<Region> {
        let all = lasting_regions(self.project, self.route).into_iter().flatten();
        all.map(|it| Region { start: start.clone(), or_null: can_be_null, ..it }).collect()
    }

    pub fn before_wrapper(&mut self, crossing: &Crossing, path: &Path) -> Earlier {
        let compared = crossing.contract.checks().filter(|it| !it.rule.is_of_pointer());
        let subjects = compared.flat_map(|it| it.rule.operands().chain([&it.subject]));
        let mut earlier = Earlier::new();
        for subject in subjects {
            if let Some((place, _)) = self.place_of(crossing, subject) {
                let known = path.cell(&place.pointer.number, false).map(|it| it.value.clone());
                let value =
                    known.unwrap_or_else(|| Value::fresh(&mut self.symbols, place.ty, Trust::Trusted));
                earlier.push((subject.clone(), value));
            }
        }
        earlier
    }

    /// The paths on which the checks have accepted. Where the call has failed, a number behind a parameter is not checked.
    pub fn after_wrapper(&mut self, crossing: &Crossing, earlier: &Earlier, path: Path) -> Paths {
        let is_spared = |it: &Clause| matches!(it.subject, Subject::Target(_)) && !it.rule.is_of_pointer();
        let (contract, mut paths) = (crossing.contract, vec![(path.clone(), false)]);
        if let (Some(fails), Some(result), true) =
            (contract.fails, &crossing.result, contract.checks().any(is_spared))
        {
            let above = |number: i64| &result.number - i128::from(number);
            let ways = match fails {
                Failure::Null => vec![vec![-&above(0)]],
                Failure::Negative => vec![vec![-&above(-1)]],
                Failure::Equal(number) => vec![vec![above(number), -&above(number)]],
                Failure::Other(number) => vec![vec![above(number) - 1], vec![-&above(number) - 1]],
            };
            for sums in ways {
                let mut failed = path.clone();
                let is_possible = sums.into_iter().all(|it| self.assume(&mut failed, it, false));
                paths.extend(is_possible.then_some((failed, true)));
            }
        }
        for (path, has_failed) in &mut paths {
            for clause in contract.checks().filter(|it| !(*has_failed && is_spared(it))) {
                self.accept(crossing, clause, earlier, path);
            }
        }
        paths.into_iter().map(|it| it.0).collect()
    }

    fn accept(
        &mut self,
        crossing: &Crossing,
        clause: &Clause,
        earlier: &Earlier,
        path: &mut Path,
    ) -> Option<()> {
        let before = |subject: &Subject| earlier.iter().find(|it| it.0 == *subject).map(|it| it.1.clone());
        let (value, ty) = self.value_of(crossing, &clause.subject, path)?;
        let (number, unit) = (&value.number, crossing.unit);
        let element = unit.pointee(&ty).map(|it| size_of(unit, &it));
        let (shape, size) = match &clause.rule {
            Rule::String => (Shape::String, None),
            Rule::Strings => (if clause.is_writable { Shape::WritableStrings } else { Shape::Strings }, None),
            Rule::Object => (Shape::Readable, Some(element?.unwrap_or(Scalar::Pointer.size().into()))),
            Rule::Array(count) => {
                let element = if clause.counts_bytes { None } else { element? };
                let mut size = element.unwrap_or(1.into());
                for term in count {
                    let factor = self.term(crossing, term, path)?;
                    self.assume(path, factor.clone(), true);
                    size = self.product(path, &size, &factor);
                }
                (Shape::Readable, Some(size))
            }
            Rule::Code => (Shape::Code, None),
            Rule::Context { .. } | Rule::Given => (Shape::Own, None),
            Rule::Unchanged if value.ty == Scalar::Pointer => (Shape::Own, None),
            Rule::Unchanged => {
                let old = before(&clause.subject)?.number;
                self.assume(path, &old - number, true);
                return self.assume(path, number - &old, true).then_some(());
            }
            Rule::NoMoreThanBefore => {
                return self.assume(path, before(&clause.subject)?.number - number, true).then_some(());
            }
            Rule::AtMost(most) => {
                let most = self.term(crossing, most, path)?;
                return self.assume(path, most - number, true).then_some(());
            }
            Rule::Range(least, most) => {
                let (least, most) = (self.term(crossing, least, path)?, self.term(crossing, most, path)?);
                self.assume(path, number - &least, true);
                return self.assume(path, most - number, true).then_some(());
            }
            Rule::Cursor(left) => {
                let (now, start) = (self.value_of(crossing, left, path)?.0.number, before(&clause.subject)?);
                let is_subject = crossing.written.is_some() && crossing.written == clause.subject.parameter();
                let step = match is_subject {
                    true => Value::subject(&mut self.symbols, Scalar::SIZE, Roots::MAX),
                    false => Value::fresh(&mut self.symbols, Scalar::SIZE, Trust::Hostile),
                };
                self.assume(path, now.clone(), true);
                self.assume(path, before(left)?.number - &now - &step.number, true);
                let moved = self.product(path, &step.number, &element?.unwrap_or(1.into()));
                let (place, _) = self.place_of(crossing, &clause.subject)?;
                self.put(path, &place, start.with(&start.number + &moved));
                return Some(());
            }
            _ => return None,
        };
        let or_null = admits_null(crossing.contract, clause);
        let writable = (clause.is_writable && matches!(shape, Shape::String | Shape::Readable))
            .then_some(Shape::Writable);
        for own in [Some(shape), writable, clause.is_freed.then_some(Shape::Block)].into_iter().flatten() {
            let mut region = Region {
                or_null,
                is_only_mapped: clause.or_static,
                ..Region::unlimited(own, number.clone())
            };
            region.size = size.clone().filter(|_| own != Shape::Block).or(region.size);
            Rc::make_mut(path).regions.push(region);
        }
        // An empty array can be NULL.
        (or_null || matches!(clause.rule, Rule::Array(_)) || self.assume(path, number - 1, false))
            .then_some(())
    }

    fn term(&mut self, crossing: &Crossing, term: &Term, path: &mut Path) -> Option<Linear> {
        match term {
            &Term::Number(number) => Some(i128::from(number).into()),
            Term::Value(subject) => Some(self.value_of(crossing, subject, path)?.0.number),
        }
    }

    /// What lies behind an argument gets a cell, so that the host later reads this very value.
    fn value_of(&mut self, crossing: &Crossing, subject: &Subject, path: &mut Path) -> Option<(Value, Type)> {
        match *subject {
            Subject::Result => return Some((crossing.result.clone()?, crossing.returns.clone())),
            Subject::Parameter(index) => {
                return Some((
                    crossing.arguments.get(index)?.clone(),
                    crossing.parameters.get(index)?.clone(),
                ));
            }
            _ => {}
        }
        let (place, ty) = self.place_of(crossing, subject)?;
        let known = path.cell(&place.pointer.number, false).map(|it| it.value.clone());
        let value =
            known.unwrap_or_else(|| match crossing.written.map(Subject::Target).as_ref() == Some(subject) {
                true => Value::subject(&mut self.symbols, place.ty, Route::WHOLE),
                false => Value::fresh(&mut self.symbols, place.ty, Trust::Hostile),
            });
        self.put(path, &place, value.clone());
        Some((value, ty))
    }

    fn put(&mut self, path: &mut Path, place: &Place, value: Value) {
        let (address, size) = (place.pointer.number.clone(), place.ty.size());
        Rc::make_mut(path).put(Cell { address, size, key: Some(place.key), value });
    }

    fn place_of(&mut self, crossing: &Crossing, subject: &Subject) -> Option<(Place, Type)> {
        let (unit, index) = (crossing.unit, subject.parameter().filter(|_| subject.is_indirect())?);
        let mut ty = unit.pointee(crossing.parameters.get(index)?)?;
        let pointer = crossing.arguments.get(index)?.clone();
        let mut place = Place { pointer, ty: Scalar::of(unit, &ty), key: Key::Element };
        if let Subject::Field(_, names) = subject {
            for name in names.split('.').map(Name::from) {
                let record = unit.record(&ty)?;
                ty = unit.field_type(&record, name)?;
                place = self.field(unit, &place.pointer, Some(&record), name, &ty);
            }
        }
        Some((place, ty))
    }
}
