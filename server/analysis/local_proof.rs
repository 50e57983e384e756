//! Asks whether the tests within one function give a use all that it requires of a local variable.

use std::sync::Arc;

use super::attack::Attack;
use super::interface::Interface;
use crate::c::{ExprKind, Function, Program, Use};
use crate::checks::proof::{Route, Source, Target, Verdict, prove};
use crate::finding::Finding;
use crate::policy::Policy;

/// The verdict on `used`, whatever the finding's attacker has put in its operand. Only a local variable is judged,
/// since anything else can change between a test and the use.
pub fn local_proof(
    (program, policy, finding): (&Program, &Policy, &Finding),
    function: &Arc<Function>,
    used: Use,
) -> Verdict {
    let (Some(attack), ExprKind::Local(var)) = (Attack::of(policy, finding), &function[used.operand].kind)
    else {
        return Verdict::Unproved;
    };
    let interface = Interface::new(program, policy, attack);
    let mut route = Route::new(function, Source::Unknown);
    let mentions =
        function.ast.exprs().filter(|(_, it)| matches!(&it.kind, ExprKind::Local(own) if own == var));
    route.stages[0].reads.extend(mentions.map(|(it, _)| (it, Route::WHOLE)));
    let requirements = interface.contracts.requirements(function, used).all;
    let is_number = Target::takes_number(function, used);
    route.targets.push(Target {
        stage: 0,
        used,
        roots: Route::WHOLE,
        requirements,
        is_number,
        is_filled: false,
    });
    prove(&interface, &route).verdicts[0]
}
