//! Source and evidence in, findings out.

use crate::c::Program;
use crate::finding::{Crash, Finding, InterfaceMention};
use crate::policy::Policy;

/// The findings behind `crashes`, merged, and in the order of their sites.
pub fn findings(_program: &Program, _policy: &Policy, _crashes: &[Crash]) -> Vec<Finding> {
    todo!()
}

/// Where `file` declares, defines or calls an interface function.
pub fn interface_mentions(_program: &Program, _policy: &Policy, _file: &str) -> Vec<InterfaceMention> {
    todo!()
}
