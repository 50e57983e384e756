//! Writes guards.

use crate::c::Program;
use crate::finding::{Finding, Patch, Refusal, Strategy};
use crate::policy::{Bound, Policy};

/// The template's patch for `finding`. `bound` is the user's answer to `Refusal::NeedsBound`.
pub fn template(
    _program: &Program,
    _policy: &Policy,
    _finding: &Finding,
    _strategy: Strategy,
    _bound: Option<&Bound>,
) -> Result<Patch, Refusal> {
    Err(Refusal::Unfit("No template fits.".into()))
}
