//! `civguard.findings`: every finding with its locations, and the model that is set.

use serde_json::{Value, json};

use super::pages::Pages;
use super::view::{Analysis, View};
use super::wording;
use crate::finding::{Finding, Place};
use crate::llm::{Llm, Settings};
use crate::report;

pub fn all(view: &View) -> Value {
    let llm = Llm::chosen();
    let project = |analysis: &Analysis| {
        let pages = Pages::of(&analysis.snapshot.root);
        json!({
            "root": view.uris.of(&analysis.snapshot.root),
            "policy": view.uris.of(&analysis.policy),
            "findings": Vec::from_iter(analysis.snapshot.findings.iter().map(|it| entry(view, analysis, &pages, it))),
        })
    };
    json!({
        "version": 1,
        "model": llm.as_ref().ok().map(|it| json!({"provider": it.provider, "name": it.name, "baseUrl": it.address()})),
        "modelProblem": llm.as_ref().err().map(|it| wording::for_editor(view.abilities, it)),
        "modelOrigin": Settings::read().ok().and_then(|it| it.origin()),
        "projects": Vec::from_iter(view.analyses.iter().map(|it| project(it))),
    })
}

fn entry(view: &View, analysis: &Analysis, pages: &Pages, finding: &Finding) -> Value {
    let location = |place: &Place| view.location(analysis, place);
    let mut entry = json!(finding);
    entry["message"] = json!(report::headline(finding));
    entry["page"] = json!(pages.last_result(&finding.id));
    entry["locations"] = json!({
        "site": finding.site.as_ref().and_then(location),
        "boundary": finding.boundary.as_ref().and_then(location),
        "uses": Vec::from_iter(finding.uses.iter().filter_map(location)),
    });
    entry
}
