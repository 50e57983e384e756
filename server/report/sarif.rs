//! SARIF 2.1.0.

use std::path::Path;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use url::Url;

use super::escape::printable;
use super::{CLASSES, class_doc, pretty, sentences};
use crate::finding::{Coverage, Evidence, Finding, Place, Problem, Severity, Status};

const ROOT: &str = "%SRCROOT%";
const UNCLASSIFIED: &str = "unclassified";

/// Code-scanning services refuse a result that has no location, so a crash that could not be placed
/// is a notification, as are `problems`. Dismissed crashes and closed findings are left out.
pub fn sarif(root: &Path, findings: &[Finding], problems: &[Problem], coverage: Option<&Coverage>) -> String {
    let findings =
        findings.iter().filter(|finding| !matches!(finding.status, Status::Dismissed | Status::Closed));
    let results: Vec<_> = findings.clone().filter_map(|it| Some(result(it, it.site.as_ref()?))).collect();
    let unplaced = findings.filter(|finding| finding.site.is_none()).map(|finding| {
        let properties = json!({ "id": finding.id, "origins": finding.origins });
        json!({ "level": "warning", "message": message(&sentences::headline(finding)), "properties": properties })
    });
    let notifications: Vec<_> =
        problems.iter().map(|problem| notification(root, problem)).chain(unplaced).collect();
    pretty(&json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "civguard", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules() } },
            "columnKind": "unicodeCodePoints",
            "newlineSequences": ["\r\n", "\n", "\r"],
            "originalUriBaseIds": { ROOT: { "uri": Url::from_directory_path(root).map(String::from).unwrap_or_default() } },
            "invocations": [{
                "executionSuccessful": problems.iter().all(|problem| problem.severity != Severity::Error)
                    && coverage.is_none_or(Coverage::is_complete),
                "toolExecutionNotifications": notifications,
            }],
            "results": results,
            "properties": { "coverage": super::coverage::value(coverage) },
        }],
    }))
}

fn rules() -> Vec<Value> {
    let unclassified =
        "A sanitizer reported a crash, and the evidence does not tell what the attacker altered.";
    let docs = CLASSES
        .map(|class| (class.to_string(), class_doc(class).split_once('\n').unwrap_or_default().1.trim()));
    let rule = |(id, doc): (String, &str)| {
        let opening = doc.lines().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
        json!({
            "id": id,
            "shortDescription": { "text": format!("Compartment interface vulnerability: {id}") },
            "fullDescription": { "text": opening },
            "help": { "text": braces(doc), "markdown": braces(doc) },
            "defaultConfiguration": { "level": "error" },
            "properties": { "tags": ["security"] },
        })
    };
    docs.into_iter().chain([(UNCLASSIFIED.into(), unclassified)]).map(rule).collect()
}

fn result(finding: &Finding, site: &Place) -> Value {
    let text = format!(
        "{}. `{}` {}.",
        sentences::headline(finding),
        site.function,
        sentences::site_action(finding, site)
    );
    let mut result = json!({
        "ruleId": finding.class.map_or(UNCLASSIFIED.into(), |class| class.to_string()),
        "ruleIndex": CLASSES.iter().position(|&class| Some(class) == finding.class).unwrap_or(CLASSES.len()),
        "level": match finding.evidence {
            _ if finding.status == Status::Narrowed && finding.is_left_open() => "warning",
            _ if matches!(finding.status, Status::Unproved | Status::Guarded | Status::Narrowed) => "note",
            Evidence::Fuzzer => "error",
            Evidence::Static => "warning",
        },
        "message": message(&text),
        "locations": [location(&site.function, Some(site))],
        "partialFingerprints": { "civguardId/v1": finding.id },
        "properties": {
            "evidence": finding.evidence,
            "status": finding.status,
            "confidence": finding.confidence,
            "entry": finding.entry,
            "attacker": finding.attacker,
            "victim": finding.victim,
            "capabilities": finding.capabilities,
            "cwe": finding.cwe,
            "origins": finding.origins,
        },
        // An empty list says "not suppressed", where a missing one says "unknown".
        "suppressions": [],
    });
    if finding.status == Status::Suppressed {
        result["suppressions"] = json!([{ "kind": "inSource", "justification": finding.reason }]);
    }
    if let Some(is_known) = finding.in_baseline {
        result["baselineState"] = if is_known { "unchanged" } else { "new" }.into();
    }
    let steps = finding.path.iter().map(|step| {
        let mut location = location(&step.function, step.place.as_ref());
        location["message"] = message(&format!("{}: `{}` {}", step.role, step.function, step.action));
        json!({ "location": location })
    });
    if !finding.path.is_empty() {
        result["codeFlows"] = json!([{ "threadFlows": [{ "locations": steps.collect::<Value>() }] }]);
    }
    let boundary =
        finding.boundary.iter().map(|place| (place, "The boundary, where the value is first held."));
    let related =
        boundary.chain(finding.uses.iter().map(|place| (place, "The same value reaches this place.")));
    let related = related.enumerate().map(|(id, (place, text))| {
        let mut location = location(&place.function, Some(place));
        (location["id"], location["message"]) = (id.into(), message(text));
        location
    });
    result["relatedLocations"] = related.collect();
    result
}

fn location(function: &str, place: Option<&Place>) -> Value {
    let mut location = json!({ "logicalLocations": [{ "name": function, "kind": "function" }] });
    if let Some(place) = place {
        location["physicalLocation"] = json!({
            "artifactLocation": { "uri": uri(Path::new(&place.file)), "uriBaseId": ROOT },
            "region": {
                "startLine": place.line,
                "startColumn": place.column,
                "endLine": place.end_line,
                "endColumn": place.end_column,
            },
        });
    }
    location
}

fn notification(root: &Path, problem: &Problem) -> Value {
    let artifact = match problem.file.strip_prefix(root) {
        Ok(file) => json!({ "uri": uri(file), "uriBaseId": ROOT }),
        Err(_) => json!({ "uri": Url::from_file_path(&problem.file).map(String::from).unwrap_or_default() }),
    };
    json!({
        "level": if problem.severity == Severity::Error { "error" } else { "warning" },
        "message": message(&problem.message),
        "locations": [{ "physicalLocation": { "artifactLocation": artifact } }],
    })
}

/// Even in SARIF's plain text, `[a](b)` is a link.
fn message(text: &str) -> Value {
    json!({ "text": braces(&printable(text)).replace("](", "] (") })
}

/// A single brace opens or closes a placeholder.
fn braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

/// The URI reference for a relative path.
fn uri(path: &Path) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let parts = path.iter().map(|part| percent_encode(part.as_encoded_bytes(), RESERVED).to_string());
    parts.collect::<Vec<_>>().join("/")
}
