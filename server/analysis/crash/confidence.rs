//! How sure a crash's placement is, and the sentences that say why.

use std::sync::Arc;

use super::activation::Activations;
use super::link::Link;
use super::search::Candidate;
use super::stack::Stack;
use super::suspect::{Altered, Suspect};
use super::weights;
use crate::finding::Confidence;

pub fn confidence(
    stack: &Stack,
    suspects: &[Suspect],
    activations: &Activations,
    best: &Candidate,
    link: Option<&Link>,
    rivals: &[Candidate],
) -> (Confidence, Vec<String>) {
    let function = &activations[best.activation].function;
    let suspect = link.and_then(|link| link.suspect).map(|index| &suspects[index]);
    let is_alone = |suspect: &Suspect| suspects.iter().all(|other| other.order == suspect.order);
    let (mut confidence, basis) = match (link, suspect) {
        (_, Some(suspect)) if suspect.is_at_fault() => {
            (Confidence::High, "The altered value matches the fault, and flows to this use.")
        }
        (_, Some(suspect)) if is_alone(suspect) => {
            (Confidence::High, "The only value that was altered flows to this use.")
        }
        (_, Some(_)) => {
            (Confidence::Medium, "An altered value flows to this use, but could not be matched to the fault.")
        }
        (Some(_), None) => (
            Confidence::Medium,
            "The report does not say what was altered; the source shows this flow to the crash.",
        ),
        (None, _) => (
            Confidence::Low,
            "The statement fits the report, but its value could not be traced to what crossed the interface.",
        ),
    };
    let mut notes = vec![basis.to_owned()];
    let mut doubt = |most: Confidence, note: String| {
        confidence = confidence.min(most);
        notes.push(note);
    };
    if let Some(Altered::Field { record, steps, is_layout_same: false, .. }) = suspect.map(|it| &it.altered) {
        let why = if steps.is_empty() {
            "The log does not place the write within"
        } else {
            "The write may have hit a neighbouring field, given today's layout of"
        };
        doubt(Confidence::Medium, format!("{why} `{record}`."));
    }
    if let Some((_, crashed)) = stack.victims().next().filter(|(_, it)| !Arc::ptr_eq(it, function)) {
        let most = if best.fit < weights::POOR_FIT { Confidence::Low } else { Confidence::Medium };
        doubt(
            most,
            format!("The report names `{}`, but the use that fits is in `{}`.", crashed.name, function.name),
        );
    }
    let source = |it: &Candidate| it.link.as_ref().map(|link| (link.entry, link.carrier.clone()));
    if let Some(rival) = rivals.iter().find(|rival| rival.link.is_some() && source(rival) != source(best)) {
        let text = activations[rival.activation].function.text(rival.used.operand);
        doubt(Confidence::Medium, format!("`{text}` fits the report about as well."));
    }
    if function.has_errors {
        doubt(Confidence::Medium, format!("Parts of `{}` could not be parsed.", function.name));
    }
    if link.is_some_and(|link| link.origin.is_none()) {
        notes.push("The victim's source shows no call on the way, so the boundary is not known.".into());
    }
    (confidence, notes)
}
