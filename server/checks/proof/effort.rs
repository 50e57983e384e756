//! How much work a proof may take. A proof only ever clears a use, so less effort can give more findings, and
//! never fewer. Work is counted in steps, so that a result does not depend on the machine.

use super::outlook::Guard;

/// What a run is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    /// A second try, which leaves out the conditions that are not about the subject. Only a success means anything.
    Coarse,
    /// A few statements are run by themselves, with any value for the subject. Only a success means anything.
    Alone,
    /// One function is run by itself, with any value for the subject wherever that comes from outside it.
    Isolated,
    /// Each fetch from shared memory can give another value.
    Refetching,
    /// The victim's variables have values that the source gives them somewhere. Only a failure means anything.
    Refuting,
}

/// The most paths that go on side by side, and the most states at the head of one loop.
#[derive(Clone, Copy)]
pub struct Width {
    pub paths: usize,
    pub heads: usize,
}

/// Tests mostly stand near the place where the subject arrives, so those steps are run with the most care.
const WIDE: Width = Width { paths: 8, heads: 6 };
const NARROW: Width = Width { paths: 2, heads: 2 };
const WIDE_STEPS: u32 = 1_000;
/// Past these, the uses that are not proved yet count as open.
const MOST_ROOT_STEPS: u32 = 20_000;
const MOST_ROUTE_STEPS: u32 = 60_000;
const MOST_ISOLATED_STEPS: u32 = 5_000;
const MOST_ALONE_STEPS: u32 = WIDE_STEPS;
/// A search for what refutes a proof can end at any time.
const MOST_REFUTING_STEPS: u32 = 4_000;
/// The steps after which a use is given up that has no test before it, and one that has a comparison. A value with
/// one open use is a finding anyway, so its further uses get fewer.
const DECIDING_STEPS: [u32; 2] = [4_000, 6_000];
const FURTHER_STEPS: [u32; 2] = [1_500, 3_000];
/// Once every use is open, only so many more steps look for a gap to name.
const NAMING_STEPS: u32 = 300;

#[derive(Clone, Copy, Default)]
pub struct Effort {
    pub steps: u32,
    /// Where the running root has to stop, and where it first held the subject.
    limit: u32,
    arrival: Option<u32>,
    start: u32,
    is_coarse: bool,
}

impl Effort {
    pub fn start_root(&mut self, mode: Mode) {
        (self.start, self.arrival, self.is_coarse) =
            (self.steps, (mode == Mode::Alone).then_some(self.steps), mode == Mode::Coarse);
        self.limit = match mode {
            Mode::Refuting => MOST_REFUTING_STEPS,
            Mode::Isolated => MOST_ISOLATED_STEPS,
            Mode::Alone => self.steps + MOST_ALONE_STEPS,
            _ => MOST_ROUTE_STEPS.min(self.steps + MOST_ROOT_STEPS),
        };
    }

    pub fn note_arrival(&mut self) {
        self.arrival.get_or_insert(self.steps);
    }

    pub fn wind_down(&mut self) {
        self.limit = self.limit.min(self.steps + NAMING_STEPS);
    }

    pub fn has_spare(&self) -> bool {
        self.steps < FURTHER_STEPS[0]
    }

    /// Whether a use is still worth its proof. `is_deciding` says that its value has no open use yet.
    pub fn is_worth(&self, guard: Guard, is_deciding: bool) -> bool {
        let [untested, compared] = if is_deciding { DECIDING_STEPS } else { FURTHER_STEPS };
        match guard {
            Guard::None => self.steps < untested,
            Guard::Comparison => self.steps < compared || self.is_coarse,
            Guard::Check => true,
        }
    }

    pub fn is_exhausted(&self) -> bool {
        self.steps > self.limit
    }

    pub fn width(&self) -> Width {
        let wide_until = self.arrival.map_or(self.start + WIDE_STEPS / 10, |it| it + WIDE_STEPS);
        if self.steps < wide_until && !self.is_coarse { WIDE } else { NARROW }
    }
}
