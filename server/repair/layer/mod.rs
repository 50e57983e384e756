//! Generates a compartment's boundary layer. `docs/layer.md` describes it.
//!
//! `survey` finds the calls and callbacks of the host, each with its `prototype`. `infer` gives them contracts, which join
//! those that the layer's header has already. `wrapper` writes C for each, with the tests that `condition` makes of its
//! clauses. `files` lays that out and reads it back, and `edits` has the host's sources use it. `leftovers` finds the older
//! guards that it may replace, and `proposal` lets a model fill in a contract. For a compartment that is entered through
//! hooks, `module` takes the place of `survey`, `infer` and `wrapper`.

mod condition;
mod edits;
mod files;
mod infer;
mod leftovers;
mod module;
mod proposal;
mod prototype;
mod survey;
mod wrapper;

use std::collections::BTreeSet;

pub use self::files::read;
use self::files::{Header, Names};
pub use self::leftovers::Leftover;
use self::module::Module;
use self::survey::Survey;
use super::draft::Draft;
use super::{edit, header};
use crate::analysis::modules;
use crate::c::Program;
use crate::finding::{FileChange, Finding};
use crate::policy::layer::{Clause, Contract, Rule, Subject};
use crate::policy::{Compartment, Isolation, Model, Policy};
use crate::text::Span;

/// The layer that a program is to have. Its new contracts can still be weakened.
pub struct Generator<'a> {
    program: &'a Program,
    compartment: &'a Compartment,
    /// For a module, it has only the files.
    survey: Survey,
    module: Option<Module>,
    names: Names,
    header: Header,
    /// The checks that the header did not have, by function. The user's own are never weakened.
    inferred: BTreeSet<(String, Subject)>,
}

/// What a build of the project has shown.
pub struct BuildFacts<'a> {
    /// Other files are read and changed only if they include the layer already.
    pub compiles: &'a dyn Fn(&str) -> bool,
    /// The library lies in one binary with the host.
    pub is_linked_in: bool,
}

/// Why the compartment can have no layer, as a sentence.
pub fn obstacle(policy: &Policy, compartment: &Compartment) -> Option<String> {
    let name = &compartment.name;
    match (&compartment.isolation, compartment.model) {
        (_, Model::Safebox) => Some(format!("`{name}` is a safebox, and a layer guards only a host.")),
        (Some(isolation), _) if *isolation != Isolation::Tracker => Some(format!(
            "`{name}` has the isolation `{isolation}`, which its guards ask in place of a layer's tracker."
        )),
        _ if policy.fix.on_failure.is_some() => Some(
            "The policy's `on_failure` is code for the host's own functions, which a wrapper cannot run."
                .into(),
        ),
        _ => None,
    }
}

impl<'a> Generator<'a> {
    /// The error is a sentence.
    pub fn new(
        (program, policy): (&'a Program, &'a Policy),
        compartment: &'a Compartment,
        findings: &[Finding],
        build: Option<&BuildFacts>,
    ) -> Result<Self, String> {
        obstacle(policy, compartment).map_or(Ok(()), Err)?;
        let is_wanted = |file: &str| build.is_none_or(|it| (it.compiles)(file));
        let may_be_linked_in = || program.files().any(|it| compartment.holds_source(it));
        let is_linked_in = build.map_or_else(may_be_linked_in, |it| it.is_linked_in);
        let module = match modules::is_module(program, compartment) {
            true if build.is_some() && is_linked_in => {
                return Err(format!(
                    "`{}` is linked into the program, and a layer knows a module only by a binary of its own.",
                    compartment.name
                ));
            }
            true => Some(Module::new((program, policy), compartment, &is_wanted)?),
            false => None,
        };
        let survey = match &module {
            Some(module) => Survey::of_files(module.files()),
            None => Survey::new(program, policy, compartment, &is_wanted),
        };
        survey.unwrappable.clone().map_or(Ok(()), Err)?;
        if module.is_none() && survey.functions.is_empty() {
            return Err(format!(
                "No function of `{}` is called by name and declared in a header.",
                compartment.name
            ));
        }
        let names = Names::new(program, policy, compartment, &survey);
        let header = program.text(&names.header).map(|it| Header::read(&it)).transpose();
        let mut header = header
            .map_err(|it| format!("{}:{}: {}.", names.header, it.line, it.message))?
            .unwrap_or_default();
        let own =
            Vec::from_iter(findings.iter().filter(|it| it.attacker.as_ref() == Some(&compartment.name)));
        let contracts = match &module {
            Some(module) => module.contracts(program, &own),
            None => infer::contracts(program, compartment, &survey, &own, &header.contracts, is_linked_in),
        };
        if module.is_some() && !contracts.iter().chain(&header.contracts).any(Contract::is_struct) {
            return Err(format!(
                "Each struct that `{}` is lent may be rewritten or freed while it runs.",
                compartment.name
            ));
        }
        let mut inferred = BTreeSet::new();
        for new in contracts {
            let contract = header.entry(&new);
            if contract.parameters.len() != new.parameters.len() {
                let (header, function, count) = (&names.header, &new.function, new.parameters.len());
                return Err(format!(
                    "{header}: `{function}` has {count} parameters now. Correct or remove its line."
                ));
            }
            inferred.extend(add_missing(contract, new).into_iter().map(|it| (contract.function.clone(), it)));
        }
        Ok(Self { program, compartment, survey, module, names, header, inferred })
    }

    /// Whether the layer would check anything.
    pub fn has_checks(&self) -> bool {
        let clauses = self.header.contracts.iter().flat_map(|it| &it.clauses);
        clauses
            .into_iter()
            .any(|it| it.rule == Rule::LentStream || !(it.rule.is_loan() || it.rule == Rule::Unchecked))
    }

    /// The files that differ from the program's.
    pub fn changes(&self) -> Result<Vec<FileChange>, String> {
        let (mut draft, names) = (Draft::new(self.program), &self.names);
        let code = match &self.module {
            Some(module) => module.code(self.program, self.compartment, &self.header.contracts),
            None => wrapper::layer(self.compartment, &self.survey, &self.header.contracts),
        };
        let code = code.map_err(|fault| format!("{}: {fault}.", names.header))?;
        let refusal = |it| format!("{it:?}");
        for (file, text) in files::write(self.compartment, names, &self.header, &code, self.module.is_some())
        {
            let old = draft.text(&file).unwrap_or_default();
            if !files::is_same(&old, text.as_bytes()) {
                draft
                    .edit(&file, vec![edit::replace(Span::new(0, old.len()), &text)], true)
                    .map_err(refusal)?;
            }
        }
        header::provide(&mut draft, &names.oracles, [true, true], true).map_err(refusal)?;
        let mut edits = edits::all(&self.survey, &names.header);
        self.module.iter().for_each(|it| it.add_edits(self.compartment, &names.header, &mut edits));
        for (file, edits) in edits {
            draft.edit(&file, edits, true).map_err(refusal)?;
        }
        Ok(draft.finish())
    }

    /// Weakens the inferred check whose refusal `output` reports, or else all those of the `functions` that have refused.
    /// Returns whether there was one.
    pub fn weaken(&mut self, output: &[u8], functions: &[String]) -> bool {
        let is_reported = |contract: &Contract, clause: &Clause| {
            memchr::memmem::find(output, wrapper::message(self.compartment, contract, clause).as_bytes())
                .is_some()
        };
        let all = self.header.contracts.iter().flat_map(|it| it.checks().map(move |own| (it, own)));
        let all = Vec::from_iter(
            all.filter(|(it, own)| self.inferred.contains(&(it.function.clone(), own.subject.clone()))),
        );
        let has_report = all.iter().any(|it| is_reported(it.0, it.1));
        let is_blamed = |contract: &Contract, clause| match has_report {
            true => is_reported(contract, clause),
            false => functions
                .iter()
                .any(|it| [&contract.function, &wrapper::name(&contract.function)].contains(&it)),
        };
        let blamed = Vec::from_iter(
            all.into_iter()
                .filter(|it| is_blamed(it.0, it.1))
                .map(|it| (it.0.function.clone(), it.1.clone())),
        );
        for contract in &mut self.header.contracts {
            let function = contract.function.clone();
            let is_own = |it: &&mut Clause| blamed.iter().any(|own| own.0 == function && own.1 == **it);
            for clause in Vec::from_iter(contract.clauses.iter_mut().filter(is_own)) {
                match clause.rule {
                    Rule::Context { is_own: true } => clause.rule = Rule::Context { is_own: false },
                    _ if clause.rule.is_of_pointer() && !clause.or_null => clause.or_null = true,
                    _ => *clause = Clause::new(clause.subject.clone(), Rule::Unchecked),
                }
            }
        }
        !blamed.is_empty()
    }

    /// Hands over the library's own strings in place of the copies that were inferred. Returns whether there were any.
    pub fn share_strings(&mut self) -> bool {
        let mut has_changed = false;
        for contract in &mut self.header.contracts {
            for clause in contract.clauses.iter_mut().filter(|it| it.is_copied()) {
                if self.inferred.contains(&(contract.function.clone(), clause.subject.clone())) {
                    (clause.is_shared, has_changed) = (true, true);
                }
            }
        }
        has_changed
    }
}

/// Adds what `new` says of the values on which `contract` is silent, and returns those that are now checked.
fn add_missing(contract: &mut Contract, new: Contract) -> Vec<Subject> {
    let is_known = |new: &Clause| {
        let is_alike = |it: &Clause| it.rule.is_loan() == new.rule.is_loan() || it.rule == Rule::Unchecked;
        contract.clauses.iter().any(|it| it.subject == new.subject && is_alike(it))
    };
    let added = Vec::from_iter(new.clauses.into_iter().filter(|it| !is_known(it)));
    let checked = Vec::from_iter(added.iter().filter(|it| !it.rule.is_loan()).map(|it| it.subject.clone()));
    // A failure that the user has removed stays away.
    contract.fails =
        contract.fails.or(new.fails.filter(|_| contract.checks().next().is_none() && !checked.is_empty()));
    contract.parameters = new.parameters;
    contract.clauses.extend(added);
    checked
}
