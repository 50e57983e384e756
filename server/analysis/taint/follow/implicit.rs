//! The ways of a value that no call or assignment in the source spells: through the C library, into a `cleanup`
//! function, and between parameters.

use super::{Follower, Move, Node};
use crate::analysis::taint::dispatch::{Relay, relay};
use crate::analysis::taint::fact::{Fact, Origin, Outcome};
use crate::c::{ExprId, Function, Path, Point, Root, Step, Use};
use crate::checks::proof::Cleanup;
use crate::checks::{self, Shape};

impl Follower<'_> {
    /// A thread or a comparator does not return to the call that names it, so it has no frame.
    pub(super) fn relay(&mut self, index: usize, used: Use, argument: usize, given: &dyn Fn(Root) -> Fact) {
        let (scope, function) = (self.scope, self.reach.nodes[index].body.function.clone());
        let Some(Relay { routine, arguments }) =
            relay(&function, used.at).filter(|it| it.arguments.contains(&argument))
        else {
            return;
        };
        for routine in self.callees(&function, routine).iter().flatten() {
            for (&var, _) in routine.parameters.iter().zip(arguments).filter(|it| *it.1 == argument) {
                self.reach.route.link(&function, used.at, routine, false).relayed = Some(arguments);
                let how = Some((index, Move::Passed(used)));
                self.add(scope.body(routine), Point::ENTRY, given(Root::Local(var)), None, how);
            }
        }
    }

    /// The value lies behind the argument, where `strsep` takes its string from.
    pub(super) fn take_cursor(&mut self, index: usize, used: Use, argument: usize) {
        let function = self.reach.nodes[index].body.function.clone();
        if checks::Call::built_in(&function, used.at).is_none_or(|it| it.contract.cursor() != Some(argument))
        {
            return;
        }
        let Some(operand) = function.cursor(used.at) else { return self.reach.is_cut_short = true };
        self.take(index, &Outcome::Read(operand));
        let used = Use { operand, ..used };
        let mut requirements = self.scope.interface.contracts.requirements(&function, used);
        // A string of the victim's can be written wherever an offset leads into it.
        let is_own = self.reach.nodes[index].fact.taint.is_offset;
        requirements.all.retain(|it| !is_own || it.shape_of(operand) == Some(Shape::String));
        self.add_sink(index, used, requirements);
    }

    /// Hands a fact about a variable to the `cleanup` function that gets its address.
    pub(super) fn clean_up(&mut self, index: usize) {
        let Node { body, fact, addition, .. } = &self.reach.nodes[index];
        let is_value = addition.is_none() && !fact.taint.is_text && self.limits.functions > 0;
        let own = body.function.cleanups.iter().find(|it| is_value && fact.path.root == Root::Local(it.0));
        let Some(&(var, name)) = own else { return };
        let (function, fact, interface) = (body.function.clone(), fact.clone(), self.scope.interface);
        let cleanup =
            interface.definition(name, &function).filter(|it| interface.attack.is_victims(&it.source));
        let Some((cleanup, &pointer)) = cleanup.as_ref().and_then(|it| Some((it, it.parameters.first()?)))
        else {
            return;
        };
        let caller = self.reach.route.stage(&function);
        let own =
            Cleanup { var, stage: self.reach.route.stage(cleanup), is_whole: fact.path.steps.is_empty() };
        let cleanups = &mut self.reach.route.stages[caller].cleanups;
        cleanups.extend((!cleanups.contains(&own)).then_some(own));
        let path = Path::new(Root::Local(pointer)).then(&[Step::Deref]).then(&fact.path.steps);
        let (fact, how) = (Fact { path, origin: Origin::Given, ..fact }, Move::Stored(function[var].name));
        self.addition = None;
        self.add(self.scope.body(cleanup), Point::ENTRY, fact, None, Some((index, how)));
    }

    /// What a function stores behind a parameter is also behind the others for which `call` passes the same pointer.
    pub(super) fn hand_to_twins(&mut self, exit: usize, outcome: &Outcome, caller: &Function, call: ExprId) {
        let Some(own) = self.parameter(exit).filter(|_| *outcome == Outcome::Left) else { return };
        let Node { body, start, fact, .. } = &self.reach.nodes[exit];
        let (function, start, fact) = (body.function.clone(), *start, fact.clone());
        let pointer = |index: usize| caller.path(*caller.arguments(call).get(index)?);
        for (index, &var) in function.parameters.iter().enumerate().filter(|it| it.0 != own) {
            if pointer(index).zip(pointer(own)).is_some_and(|(a, b)| a.is_same(&b)) {
                let stage = self.reach.route.stage(&function);
                let stage = &mut self.reach.route.stages[stage];
                (stage.is_root, stage.is_reader, stage.is_writer) = (true, true, true);
                let path = Path::new(Root::Local(var)).then(&fact.path.steps);
                self.add_beside(exit, start, Fact { path, origin: Origin::Persistent, ..fact });
            }
        }
    }
}
