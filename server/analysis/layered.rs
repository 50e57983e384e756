//! Which crossings go through a compartment's boundary layer.

use crate::c::{Function, Name, Source, Type, Unit};
use crate::finding::{Carrier, Class, Finding};
use crate::paths::base_name;
use crate::policy::Policy;
use crate::policy::layer::{Clause, Contract, Layer, Rule, Subject};
use crate::text::Span;

/// The macro that is a callback's first line.
pub const CALLBACK: &str = "CIVGUARD_CALLBACK";

/// Whether `source` includes the header at `file` before `offset`, and does not undefine `name` there.
pub fn includes_before(source: &Source, file: &str, offset: u32, name: &str) -> bool {
    let spells = |text: &[u8], word: &str| super::interface::spells_in(text, word);
    let directives = source.directives(Span { start: 0, end: offset });
    directives.fold(false, |is_in, (_, text)| {
        (is_in || (spells(text, "include") && spells(text, base_name(file))))
            && !(spells(text, "undef") && spells(text, name))
    })
}

/// The contract of the wrapper that a call of `entry` at `offset` reaches. A wrapper is defined only if its function has
/// been declared by then.
pub fn wrapper<'a>(
    layer: &'a Layer,
    (source, unit): (&Source, &Unit),
    offset: u32,
    entry: Name,
) -> Option<&'a Contract> {
    let contract = layer.contract(&entry, false)?;
    let (declaring, order) =
        (unit.object(entry)?.declared_in, Vec::from_iter(unit.sources().map(|it| it.name)));
    let included = order.iter().rposition(|it| *it == layer.header)?;
    (declaring.name != source.name
        && order[..included].contains(&declaring.name)
        && includes_before(source, &layer.header, offset, &entry))
    .then_some(contract)
}

/// The contract that the first line of `function` enforces.
pub fn callback<'a>(layer: &'a Layer, function: &Function) -> Option<&'a Contract> {
    let contract = layer.contract(marked_as(function)?.as_str(), true)?;
    let names = function.parameters.iter().map(|&it| function[it].name.as_str());
    let is_included = function.unit.sources().any(|it| it.name == layer.header);
    (is_included && names.eq(&contract.parameters)).then_some(contract)
}

/// The name in the line that marks `function` as a callback.
pub fn marked_as(function: &Function) -> Option<Name> {
    let mut words = function.source.lexemes(function[function.body].span).map(|it| it.1).skip(1);
    (words.next()? == CALLBACK.as_bytes() && words.next()? == b"(").then(|| words.next().map(Name::of))?
}

/// The layer that guards against the attacker of `finding`, and the contracts of its entry. Namesakes have a number.
fn contracts_of<'a>(policy: &'a Policy, finding: &Finding) -> Option<(&'a Layer, Vec<&'a Contract>)> {
    let layer =
        finding.compartment(policy).filter(|it| it.1)?.0.layer.as_ref().filter(|it| !it.is_modules)?;
    let entry = finding.entry.as_ref()?;
    let is_namesake = |it: &Contract| {
        it.is_callback
            && it.function.rsplit_once('_').is_some_and(|it| it.0 == entry && it.1.parse::<u32>().is_ok())
    };
    Some((layer, layer.contracts.iter().filter(|it| it.function == *entry || is_namesake(it)).collect()))
}

/// What a contract calls the value. A field is named by the parameter that leads to it, which a carrier does not tell.
pub fn subject_of(carrier: &Carrier) -> Option<Subject> {
    match carrier {
        Carrier::Result => Some(Subject::Result),
        Carrier::Argument { argument } => argument.checked_sub(1).map(Subject::Parameter),
        Carrier::OutParameter { argument } => argument.checked_sub(1).map(Subject::Target),
        Carrier::Field { .. } | Carrier::Memory => None,
    }
}

/// Whether the layer has a check for the value of `finding`. It may still not be enough.
pub fn has_check(policy: &Policy, finding: &Finding) -> bool {
    finding.loan_check(policy).is_some()
        || contracts_of(policy, finding).is_some_and(|(layer, own)| {
            let is_checked = |contract: &&Contract| {
                // What a parameter points to can also be checked with it, as a vector's strings are.
                let subject = finding.carrier.as_ref().and_then(subject_of).filter(|it| !it.is_indirect());
                subject.map_or(contract.checks().next().is_some(), |it| contract.is_checked(&it))
            };
            (layer.checks_streams() && finding.class == Some(Class::Handle)) || own.iter().any(is_checked)
        })
}

/// What the layer checks of that value itself, or of each string of the one vector that it can be in.
pub fn clause(policy: &Policy, finding: &Finding) -> Option<Clause> {
    let (own, carrier) = (contracts_of(policy, finding)?.1, finding.carrier.as_ref()?);
    let of = |contract: &Contract| match subject_of(carrier) {
        Some(subject) => contract.clause(&subject).cloned(),
        None => match Vec::from_iter(contract.checks())[..] {
            [only] if *carrier == Carrier::Memory && only.rule == Rule::Strings => {
                Some(Clause { rule: Rule::String, ..only.clone() })
            }
            _ => None,
        },
    };
    let mut clauses = own.into_iter().map(of);
    let first = clauses.next()??;
    clauses.all(|it| it.as_ref() == Some(&first)).then_some(first)
}

/// Whether a callback is to get that line. An allocator stays on the library's side, so that what it returns is the library's.
pub fn can_be_marked(function: &Function) -> bool {
    let (unit, body) = (&function.unit, &function[function.body]);
    let is_allocator = unit.pointee(&function.returns).is_some_and(|it| unit.resolve(&it) == Type::Void)
        && function.parameters.iter().any(|&it| unit.is_integer(&function[it].ty));
    !is_allocator
        && function.source.text().get(body.span.start as usize) == Some(&b'{')
        && function.source.defines(function.name)
}
