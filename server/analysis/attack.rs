//! One direction of attack over one compartment's interface, and who is on which side of it.

use crate::c::Source;
use crate::finding::{Finding, Frame};
use crate::paths::is_cpp_unit;
use crate::policy::{Compartment, HOST, Model, Policy};

#[derive(Clone, Copy)]
pub struct Attack<'a> {
    pub compartment: &'a Compartment,
    /// The compartment attacks, as in a sandbox. Otherwise it is attacked, as in a safebox.
    pub is_outward: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Attacker,
    Victim,
}

impl<'a> Attack<'a> {
    pub fn all(policy: &'a Policy) -> impl Iterator<Item = Self> {
        policy.compartments.iter().flat_map(|compartment| {
            let directions: &[bool] = match compartment.model {
                Model::Sandbox => &[true],
                Model::Safebox => &[false],
                Model::Mutual => &[true, false],
            };
            directions.iter().map(move |&is_outward| Self { compartment, is_outward })
        })
    }

    /// The attack that `finding` belongs to, where its evidence tells.
    pub fn of(policy: &'a Policy, finding: &Finding) -> Option<Self> {
        let (compartment, is_outward) = finding.compartment(policy)?;
        Some(Self { compartment, is_outward })
    }

    pub fn attacker(self) -> &'a str {
        if self.is_outward { &self.compartment.name } else { HOST }
    }

    /// A sandbox attacks all other code, so its victim depends on the `file` that is hit.
    pub fn victim(self, policy: &'a Policy, file: Option<&str>) -> &'a str {
        if !self.is_outward {
            return &self.compartment.name;
        }
        let owner = policy.compartments.iter().find(|it| file.is_some_and(|file| it.holds_source(file)));
        owner.map_or(HOST, |compartment| &compartment.name)
    }

    fn side(self, is_in_compartment: bool) -> Side {
        if is_in_compartment == self.is_outward { Side::Attacker } else { Side::Victim }
    }

    pub fn is_victims(self, source: &Source) -> bool {
        self.side(self.compartment.holds_source(&source.name)) == Side::Victim
    }

    /// `None` for code that serves whoever calls it: a third party's, or an inline function in a header.
    pub fn side_of(self, frame: &Frame, source: Option<&Source>) -> Option<Side> {
        let compartment = self.compartment;
        if frame.module.as_ref().is_some_and(|module| compartment.holds_library(module)) {
            return Some(self.side(true));
        }
        match source {
            Some(source) if compartment.holds_source(&source.name) => Some(self.side(true)),
            Some(source) => {
                (source.name.ends_with(".c") || is_cpp_unit(&source.name)).then(|| self.side(false))
            }
            None => {
                let is_inside = frame.function.as_ref().is_some_and(|function| compartment.exports(function))
                    || frame.file.as_ref().is_some_and(|file| holds_foreign_source(compartment, file));
                (is_inside && !frame.is_sanitizer).then(|| self.side(true))
            }
        }
    }
}

/// For a file that is not C, or no longer has the function: whether some end of its path is the compartment's.
fn holds_foreign_source(compartment: &Compartment, path: &str) -> bool {
    let is_relative = !path.starts_with(['/', '.']) && !path.contains(':');
    is_relative && path.contains('/') && compartment.holds_source(path)
}
