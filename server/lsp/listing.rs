//! `civguard.findings`: every finding with its locations, and the model that is set.

use serde_json::{Value, json};

use super::view::{Analysis, View};
use crate::finding::{Finding, Place};
use crate::llm::Llm;
use crate::report;

pub fn all(view: &View) -> Value {
    let llm = Llm::chosen();
    let project = |analysis: &Analysis| {
        json!({
            "root": view.uris.of(&analysis.snapshot.root),
            "policy": view.uris.of(&analysis.policy),
            "findings": Vec::from_iter(analysis.snapshot.findings.iter().map(|it| entry(view, analysis, it))),
        })
    };
    json!({
        "version": 1,
        "model": llm.as_ref().ok().map(|it| json!({"provider": it.provider, "name": it.name, "baseUrl": it.address()})),
        "modelProblem": llm.as_ref().err(),
        "projects": Vec::from_iter(view.analyses.iter().map(|it| project(it))),
    })
}

fn entry(view: &View, analysis: &Analysis, finding: &Finding) -> Value {
    let location = |place: &Place| view.location(analysis, place);
    let mut entry = json!(finding);
    entry["message"] = json!(report::headline(finding));
    entry["locations"] = json!({
        "site": finding.site.as_ref().and_then(location),
        "boundary": finding.boundary.as_ref().and_then(location),
        "uses": Vec::from_iter(finding.uses.iter().filter_map(location)),
    });
    entry
}
