//! Accounts for every crossing that the raw files show: it was analysed, or it was left out for a reason.
//!
//! `sites` finds the crossings of one file that static analysis did not reach, with `hidden` for those that the file
//! does not spell. `problems` words the reasons. `bypasses` finds those that go past a boundary layer.

mod bypasses;
mod hidden;
mod problems;
mod sites;

use std::collections::BTreeSet;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use self::hidden::Hidden;
use self::sites::Sites;
use super::attack::Attack;
use super::interface::Interface;
use super::spellings::Spellings;
use super::taint::crossing::Crossing;
use crate::c::{Name, Program, Source};
use crate::finding::{Coverage, LeftOut, Reason};
use crate::init::is_standard_header;
use crate::paths::{self, base_name};
use crate::policy::Policy;

/// `crossings` are those that a whole static analysis of `program` came to.
pub fn coverage(program: &Program, policy: &Policy, crossings: &[Crossing]) -> Coverage {
    let foreign = program.other_files(|file| paths::dialect(file).is_some() || is_ungenerated(program, file));
    let files = Vec::from_iter(program.summed_up().chain(program.cpp().all()).chain(foreign));
    let (mut left_out, mut analysed) = (Vec::new(), BTreeSet::new());
    let outside_headers = program.outside_headers(is_standard_header);
    let elsewhere = program.compiled_elsewhere(&outside_headers);
    let is_left_out = |source: &Source| on_purpose(policy, &source.name, || source.is_test()).is_some();
    for attack in Attack::all(policy) {
        let interface = Interface::new(program, policy, attack);
        let victims = Vec::from_iter(files.iter().copied().filter(|it| attack.is_victims(it)));
        let with_macros =
            files.iter().copied().filter(|it| !it.name.ends_with(".c") || attack.is_victims(it));
        let with_macros = Vec::from_iter(with_macros.chain(&outside_headers));
        let entries = interface.entries_in(files.iter().copied().chain(&outside_headers));
        let names = Vec::from_iter(entries.iter().copied().chain(hidden::stems(&entries)));
        let spellings = Spellings::new(attack.compartment, &names, &victims, &with_macros);
        let headers = with_macros.iter().copied().filter(|it| !it.is_in_project || !attack.is_victims(it));
        let headers = Vec::from_iter(headers.filter(|it| paths::is_c_header(&it.name)));
        let cpp = program.cpp().all().filter(|it| attack.is_victims(it) && !is_left_out(it));
        let hidden = Hidden::new(&interface, &headers, cpp.collect());
        let mut by_file: FxHashMap<Name, Vec<&Crossing>> = FxHashMap::default();
        for crossing in crossings.iter().filter(|it| it.is_of(attack)) {
            by_file.entry(crossing.file).or_default().push(crossing);
        }
        left_out.par_extend(victims.par_iter().flat_map_iter(|&source| {
            let crossings = by_file.get(&source.name).map_or(&[][..], Vec::as_slice);
            let sites = Sites {
                interface: &interface,
                spellings: &spellings,
                entries: &entries,
                hidden: &hidden,
                source,
                crossings,
            };
            sites.left_out(on_purpose(policy, &source.name, || source.is_test()))
        }));
        let is_read = |it: &&Arc<Source>| {
            program.source(&it.name).is_some() && it.text_refusal().is_none() && !is_left_out(it)
        };
        analysed.extend(victims.into_iter().filter(is_read).map(|it| it.name));
        left_out.extend(unlisted(program, policy, attack));
        left_out.par_extend(elsewhere.par_iter().filter_map(|(file, it)| outside(policy, attack, file, it)));
    }
    let place = |it: &LeftOut| (it.file.clone(), it.span.map(|span| span.start), it.compartment.clone());
    left_out.sort_by_cached_key(|it| (place(it), it.reason));
    left_out.dedup_by_key(|it| place(it));

    let is_crossed = |name: &str| crossings.iter().any(|it| it.compartment == name);
    let uncrossed = policy.compartments.iter().filter(|it| !is_crossed(&it.name));
    Coverage {
        files: analysed.len(),
        crossings: crossings.iter().filter(|it| it.is_parsed).count(),
        entries: crossings.iter().map(|it| it.entry.as_str()).collect(),
        uncrossed: uncrossed.filter_map(|it| problems::uncrossed(program, it, &left_out)).collect(),
        problems: problems::unread(program, &left_out),
        bypasses: Attack::all(policy)
            .flat_map(|it| bypasses::bypasses(program, policy, it, crossings))
            .collect(),
        left_out,
        has_misspelt_interface: false,
    }
}

/// Why the policy leaves the file out, if it does.
fn on_purpose(policy: &Policy, file: &str, is_test: impl FnOnce() -> bool) -> Option<Reason> {
    if policy.analysis.excludes(file) {
        Some(Reason::Excluded)
    } else {
        (!policy.analysis.tests && is_test()).then_some(Reason::Test)
    }
}

/// The folders that cannot be listed, and would hold the victim's code.
fn unlisted(program: &Program, policy: &Policy, attack: Attack) -> Vec<LeftOut> {
    let left_out = |(folder, _): &(String, String)| {
        let any_file = format!("{folder}/*.c");
        let any_file = any_file.trim_start_matches('/');
        let reason = on_purpose(policy, any_file, || paths::is_test(any_file, || false));
        (attack.compartment.holds_source(any_file) != attack.is_outward)
            .then(|| LeftOut::whole(folder, reason.unwrap_or(Reason::Unreadable), attack.compartment))
    };
    program.unlisted_folders().iter().filter_map(left_out).collect()
}

/// A file that the build compiles and the project lacks, if it is the victim's and names the interface.
fn outside(policy: &Policy, attack: Attack, file: &str, source: &Source) -> Option<LeftOut> {
    let compartment = attack.compartment;
    let defines_entry = source.defined().any(|it| compartment.exports(&it) && source.exports(it));
    let calls_entry = || source.mentioned().any(|it| compartment.exports(&it) && !source.defines(it));
    let has_crossing = match attack.is_outward {
        true => !defines_entry && !compartment.holds_source(file) && calls_entry(),
        false => defines_entry,
    };
    let reason = on_purpose(policy, file, || paths::is_test(file, || source.defines("main".into())));
    has_crossing.then(|| LeftOut::whole(file, reason.unwrap_or(Reason::Outside), compartment))
}

/// Whether `file` is a grammar or the like whose C is not in the project.
fn is_ungenerated(program: &Program, file: &str) -> bool {
    paths::generator_stem(file).is_some_and(|stem| {
        let named =
            [format!("{stem}.c"), format!("{stem}.tab.c"), format!("lex.{stem}.c"), format!("{stem}.yy.c")];
        let fixed = match base_name(file).strip_prefix(stem) {
            Some(".y") => Some("y.tab.c"),
            Some(".l") => Some("lex.yy.c"),
            _ => None,
        };
        named.iter().map(String::as_str).chain(fixed).all(|it| program.namesakes(it).next().is_none())
    })
}
