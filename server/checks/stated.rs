//! Turns the `[[contract]]` tables of a policy into contracts.

use anyhow::Result;

use super::contract::{Access, Contract};
use super::profile::Entry;
use crate::policy::{Located, Mistake, Policy, Stated};

fn entry(stated: &Stated, is_wanted: impl Fn(&Located) -> bool) -> Entry {
    let texts =
        |all: &[Located]| Vec::from_iter(all.iter().filter(|it| is_wanted(it)).map(|it| it.0.clone()));
    Entry {
        parameters: stated.parameters.clone(),
        requires: texts(&stated.requires),
        nullable: texts(&stated.nullable),
        ensures: texts(&stated.ensures),
        proves: texts(&stated.proves),
        result: texts(stated.result.as_slice()).pop(),
        ..Entry::default()
    }
}

pub fn contract(stated: &Stated) -> Result<Contract> {
    let access = stated.access.map(|parameter| Access {
        parameter,
        read: stated.read.clone(),
        write: stated.write.clone(),
    });
    Ok(Contract { success: stated.succeeds, access, ..entry(stated, |_| true).contract()? })
}

/// One for each clause that cannot be read.
pub fn mistakes(policy: &Policy) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for stated in &policy.contracts {
        let lists = [&stated.requires, &stated.nullable, &stated.ensures, &stated.proves];
        for clause in lists.into_iter().flatten().chain(&stated.result) {
            let remedy = "write a clause such as `readable(p, n)`, and name each value in `parameters`";
            let error = entry(stated, |it| std::ptr::eq(it, clause)).contract().err();
            mistakes.extend(error.map(|it| Mistake::new(clause.1, format!("{it:#}"), remedy)));
        }
        if let Some((_, span)) =
            stated.ensures.iter().chain(&stated.result).next().filter(|_| !stated.proves.is_empty())
        {
            mistakes.push(Mistake::new(
                *span,
                "a check has no effect and no other result",
                "keep `proves`, or the others",
            ));
        }
    }
    mistakes
}

/// All that a proof can take from the policy's word. A policy that says nothing gives nothing.
pub fn digest_parts(policy: &Policy) -> Vec<String> {
    let contracts = policy.contracts.iter().map(|it| {
        format!("{:?} {:?} {:?} {:?} {:?}", it.patterns(), contract(it).ok(), it.receives, it.given, it.trust)
    });
    let trusts =
        policy.compartments.iter().filter(|it| !it.trust.is_empty()).map(|it| format!("{:?}", it.trust));
    let signs = policy
        .fix
        .validators
        .iter()
        .filter(|it| it.succeeds != Default::default())
        .map(|it| format!("{} {:?}", it.function, it.succeeds));
    contracts.chain(trusts).chain(signs).collect()
}
