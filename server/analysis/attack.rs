//! One direction of attack over one compartment's interface, and who is on which side of it.

use crate::c::{Name, Program, Record, Source, Unit, Word, wasm2c};
use crate::finding::{Finding, Frame};
use crate::paths::{is_cpp_unit, is_layer};
use crate::policy::{Compartment, HOST, Isolation, Model, Policy};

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

    /// What tells the attacker's memory. A function in the attacker's own code tells nothing.
    pub fn isolation(self, program: &Program) -> Option<&'a Isolation> {
        self.compartment.isolation_for(self.is_outward).filter(|it| match it {
            Isolation::Function(name) => program.files_defining(name.into()).all(|it| self.is_victims(it)),
            Isolation::Wasm2c | Isolation::Tracker => true,
        })
    }

    fn side(self, is_in_compartment: bool) -> Side {
        if is_in_compartment == self.is_outward { Side::Attacker } else { Side::Victim }
    }

    pub fn is_victims(self, source: &Source) -> bool {
        let is_modules = self.compartment.is_wasm2c() && wasm2c::is_generated(source);
        // A boundary layer is known by its contracts.
        self.side(is_modules || self.compartment.holds_source(&source.name)) == Side::Victim
            && !is_layer(&source.name)
    }

    /// Whether the attacker calls the safebox's function `name` of `source`. A `static` one is a helper if it is only
    /// ever called by name, unless the interface spells it out.
    pub fn enters(self, source: &Source, name: Name) -> bool {
        // A macro can paste its name into a table.
        let is_called = || {
            source
                .words()
                .functions(Word::Plain(name))
                .any(|it| source.function_around(it).is_some_and(|it| name != *it.name))
        };
        let is_reached = || source.takes_address(name) || !is_called();
        !self.is_outward
            && self.compartment.exports(&name)
            && (source.exports(name)
                || self.compartment.names(&name)
                || (source.name.ends_with(".c") && is_reached()))
    }

    /// Whether the file is the attacker's, the system's, or a header that declares the interface.
    pub fn is_foreign(self, source: &Source) -> bool {
        !source.is_in_project
            || !self.is_victims(source)
            || (!source.name.ends_with(".c") && source.mentioned().any(|it| self.compartment.exports(&it)))
    }

    /// Whether such a file defines the struct, so that it is not the victim's alone.
    pub fn knows_record(self, unit: &Unit, record: &Record) -> bool {
        let is_foreign = |name| unit.spellings(name).first().is_some_and(|it| self.is_foreign(it.0));
        is_foreign(record.key) || unit.typedefs_of(record).into_iter().any(is_foreign)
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
