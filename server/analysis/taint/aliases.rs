//! The other names of an object within one function. After `p = &n`, what is written to `*p` is in `n`, and what is
//! written to `n` is in `*p`. After `p = q`, the same holds for `*p` and `*q`.

use super::fact::{Fact, Origin, Taint, has_deref};
use crate::c::{Effect, Function, Path, Point, Root, Step};

#[derive(Default)]
pub struct Aliases(Vec<Alias>);

/// At `point`, the pointer `sides[0]` is given the pointer or the address `sides[1]`.
struct Alias {
    point: Point,
    sides: [Path; 2],
    /// What each side points to.
    objects: [Path; 2],
}

impl Aliases {
    pub fn add(&mut self, point: Point, to: Path, from: Path) {
        if !matches!(from.root, Root::Result(_)) {
            let objects = [&to, &from].map(|it| it.clone().then(&[Step::Deref]));
            self.0.push(Alias { point, sides: [to, from], objects });
        }
    }

    /// The same fact under its other names, if `start` has written the value.
    pub fn of(&self, function: &Function, start: Point, fact: &Fact) -> Vec<Fact> {
        let mut found = Vec::new();
        if !matches!(fact.origin, Origin::Stored | Origin::Written) {
            return found;
        }
        for (alias, side) in self.0.iter().flat_map(|it| [(it, 0), (it, 1)]) {
            let Some((rest, _)) = fact.path.after(&alias.objects[side]) else { continue };
            if alias.holds_after(function, start) {
                let path = alias.objects[1 - side].clone().then(rest);
                let taint = Taint { is_shared: fact.taint.is_shared && has_deref(&path.steps), ..fact.taint };
                // The field's other readers are reached from the name under which it was stored.
                let is_field = rest.iter().any(|it| matches!(it, Step::Field { .. }));
                found.push(Fact {
                    path,
                    taint,
                    origin: if is_field { Origin::Written } else { fact.origin },
                });
            }
        }
        found
    }
}

impl Alias {
    /// Whether control can come from the assignment to `point` and past it, with neither side assigned again.
    fn holds_after(&self, function: &Function, point: Point) -> bool {
        let is_moved = |at: Point| {
            let mut effects = self.sides.iter().flat_map(|it| function.effects(at, it));
            effects.any(|it| matches!(it, Effect::Assigned { is_sure: true, .. }))
        };
        // `p = p->next` leaves no second name.
        let is_advanced = self.sides[1].after(&self.sides[0]).is_some();
        point != self.point
            && !is_advanced
            && !is_moved(point)
            && function.graph().connects(self.point, point, is_moved)
    }
}
