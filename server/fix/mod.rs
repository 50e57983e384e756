//! The loop that fixes findings, and the other jobs that both front ends run on a snapshot.
//!
//! `run` takes the findings in turn, and lays each patch on the last, so that none collides with another and none
//! repeats a check. An `attempt` looks for one finding's `candidate`: among the `templates`, and then from the `model`.
//! A `batch` tries at once the patches that do not `overlap`, and `credit` tells which patch guards a finding.
//! `placement` judges a candidate by its source alone. The `journal` holds what has been decided, and `outcome` turns
//! that into results.
//!
//! Verification is optional. With it, a boundary `layer` comes first, and the `leftovers` that it replaces are removed.
//! The gates judge each candidate, `refine` improves a template's patch by its counter-examples, a model can propose a
//! contract's `clause`, a second one can `review` a patch, and `refuzz` looks for the findings that the first ones hid.
//! `gaps` guards the uses that only static analysis sees. `bystanders` renews the verdicts that a patch would undo.
//!
//! `apply` writes a patch, under a note of its `intent`. `consult`, `verify`, `fuzz` and `contain` are the other jobs.
//! `unsaved` runs the loop and the gates on an editor's text.

mod apply;
mod attempt;
mod batch;
mod bystanders;
mod candidate;
mod clause;
mod consult;
mod contain;
mod credit;
mod fuzz;
mod gaps;
mod intent;
mod journal;
mod layer;
mod leftovers;
mod model;
mod outcome;
mod overlap;
mod placement;
mod refine;
mod refuzz;
mod review;
mod run;
mod templates;
mod unsaved;
mod verify;

pub use self::apply::apply;
pub use self::consult::Consultation;
pub use self::intent::{interruption, recover};
pub use self::run::{FixOptions, Fixed, Verification};
pub use self::templates::FixRequest;
pub use self::unsaved::Refitted;
pub use self::verify::Verified;
