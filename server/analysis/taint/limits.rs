//! How far one value is followed. Most values show an open use early, so the first search is a narrow one.

use crate::c::Step;

/// A struct of which the victim relies on more fields than this gives one finding, at the boundary.
pub const MOST_FIELDS: usize = 8;
/// The most further places that one finding lists.
pub const MOST_USES: usize = 50;
/// A hasty run proves nothing about a value whose functions have more expressions than this.
pub const MOST_HASTY_EXPRESSIONS: usize = 1000;
/// Nor does it follow an arrival in more variables than this, as a table of options gives.
pub const MOST_HASTY_FACTS: usize = 16;
/// On a platform, a value that moves between more functions is left unproved.
pub const MOST_PLATFORM_MOVES: usize = 4;
/// A store in a field or a global variable counts as so many, since its readers may mean another value.
pub const STORED_MOVES: usize = 3;
/// The most steps of a path that goes round a linked structure.
const MOST_CYCLIC_STEPS: usize = 10;

pub struct Limits {
    /// The facts about the value itself, and those about what lies behind it.
    pub facts: [usize; 2],
    /// The callers of one function, the readers of one variable, or the callees of one pointer. Also the functions
    /// and tables that are read in search of those callees.
    pub functions: usize,
    /// The functions that name one field. Those further away are mostly about other structs of the type.
    pub field_readers: usize,
    /// The steps from a variable to the value.
    pub steps: usize,
    /// A value that has already spread over more files is not searched for with these limits. Parsing so many takes long.
    pub files: usize,
}

/// Each is tried only if the one before it has cut the search short of any open use.
pub const LIMITS: [Limits; 3] = [
    Limits { facts: [1500, 600], functions: 48, field_readers: 12, steps: 10, files: usize::MAX },
    Limits { facts: [3000, 1200], functions: 100, field_readers: 60, steps: 20, files: 24 },
    Limits { facts: [15_000, 6000], functions: 1000, field_readers: 250, steps: 40, files: 12 },
];

/// For the one call by which a platform takes in all its messages.
pub const MESSAGE_LIMITS: Limits = Limits { functions: 250, field_readers: 12, steps: 10, ..LIMITS[2] };

/// For fields that are followed from every function which names them, and so only into the callees that it names.
pub const DOWNWARDS: Limits =
    Limits { facts: [usize::MAX; 2], functions: 0, field_readers: 0, steps: 4, files: usize::MAX };

/// Whether a long path only goes further round a linked structure, as in `a->next->next`. A loop that builds a list
/// gives such paths without end, and the shorter ones reach the same uses.
pub fn is_cyclic(steps: &[Step]) -> bool {
    let is_repeated = |at: usize| matches!(steps[at], Step::Field { .. }) && steps[..at].contains(&steps[at]);
    steps.len() > MOST_CYCLIC_STEPS && (0..steps.len()).any(is_repeated)
}
