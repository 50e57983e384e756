//! SARIF 2.1.0, within the stricter rules of GitHub's code scanning.

use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};
use url::Url;

use super::escape::printable;
use super::{CLASSES, class_doc, pretty, sentences};
use crate::finding::{Class, Coverage, Evidence, Finding, Place, Problem, Severity, Status, Step};

const ROOT: &str = "%SRCROOT%";
const UNCLASSIFIED: &str = "unclassified";
/// GitHub shows no more locations of a result than this, and rejects the whole file at ten times as many.
const MOST_LOCATIONS: usize = 100;

/// Code-scanning services refuse a result that has no location, so a crash that could not be placed
/// is a notification, as are `problems`. Dismissed crashes and closed findings are left out. So are
/// suppressed ones, since GitHub ignores SARIF's `suppressions` and would open an alert for each.
pub fn sarif(root: &Path, findings: &[Finding], problems: &[Problem], coverage: Option<&Coverage>) -> String {
    let roots = &Roots::of(root);
    let findings = findings
        .iter()
        .filter(|finding| !matches!(finding.status, Status::Dismissed | Status::Closed | Status::Suppressed));
    let results: Vec<_> =
        findings.clone().filter_map(|it| Some(result(roots, it, it.site.as_ref()?))).collect();
    let unplaced = findings.filter(|finding| finding.site.is_none()).map(|finding| {
        let properties = json!({ "id": finding.id, "origins": finding.origins });
        json!({ "level": "warning", "message": message(&sentences::headline(finding)), "properties": properties })
    });
    let notifications: Vec<_> =
        problems.iter().map(|problem| notification(roots, problem)).chain(unplaced).collect();
    pretty(&json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": { "name": "civguard", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules() } },
            "columnKind": "unicodeCodePoints",
            "newlineSequences": ["\r\n", "\n", "\r"],
            "originalUriBaseIds": { ROOT: { "uri": Url::from_directory_path(&roots.repository).map(String::from).unwrap_or_default() } },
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
    let rule = |class: Option<Class>| {
        let id = rule_id(class);
        let doc =
            class.map_or(unclassified, |it| class_doc(it).split_once('\n').unwrap_or_default().1.trim());
        let opening = doc.lines().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
        json!({
            "id": id,
            "shortDescription": { "text": format!("Compartment interface vulnerability: {id}") },
            "fullDescription": { "text": opening },
            "help": { "text": braces(doc), "markdown": braces(doc) },
            "defaultConfiguration": { "level": "error" },
            "properties": { "tags": ["security"], "security-severity": security_severity(class) },
        })
    };
    CLASSES.map(Some).into_iter().chain([None]).map(rule).collect()
}

fn rule_id(class: Option<Class>) -> String {
    class.map_or(UNCLASSIFIED.into(), |class| class.to_string())
}

/// GitHub ranks alerts by this: "high" from 7.0, and "medium" from 4.0. An attacker who chooses an address
/// reaches further than one who chooses an offset or a handle.
fn security_severity(class: Option<Class>) -> &'static str {
    match class {
        Some(Class::Pointer | Class::Structured) => "8.0",
        Some(Class::Scalar | Class::Handle) => "7.0",
        None => "5.0",
    }
}

fn result(roots: &Roots, finding: &Finding, site: &Place) -> Value {
    let text = format!(
        "{}. `{}` {}.",
        sentences::headline(finding),
        site.function,
        sentences::site_action(finding, site)
    );
    let mut result = json!({
        "ruleId": rule_id(finding.class),
        "ruleIndex": CLASSES.iter().position(|&class| Some(class) == finding.class).unwrap_or(CLASSES.len()),
        "level": match finding.evidence {
            _ if finding.status == Status::Narrowed && finding.is_left_open() => "warning",
            _ if matches!(finding.status, Status::Unproved | Status::Guarded | Status::Narrowed) => "note",
            Evidence::Fuzzer => "error",
            Evidence::Static => "warning",
        },
        "message": message(&text),
        "locations": [location(roots, &site.function, site)],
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
    });
    if let Some(is_known) = finding.in_baseline {
        result["baselineState"] = if is_known { "unchanged" } else { "new" }.into();
    }
    let steps = finding.path.iter().enumerate().map(|(index, step)| {
        let mut location =
            location(roots, &step.function, nearest_place(&finding.path, index).unwrap_or(site));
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
    let related = related.take(MOST_LOCATIONS - 1).enumerate().map(|(id, (place, text))| {
        let mut location = location(roots, &place.function, place);
        (location["id"], location["message"]) = (id.into(), message(text));
        location
    });
    result["relatedLocations"] = related.collect();
    result
}

/// Each step needs a physical location. One in a function without source is shown where the value was last
/// in the project's code, or else where it first arrives there.
fn nearest_place(path: &[Step], index: usize) -> Option<&Place> {
    let (before, after) = path.split_at(index + 1);
    before.iter().rev().chain(after).find_map(|step| step.place.as_ref())
}

fn location(roots: &Roots, function: &str, place: &Place) -> Value {
    json!({
        "logicalLocations": [{ "name": function, "kind": "function" }],
        "physicalLocation": {
            "artifactLocation": roots.artifact(Path::new(&place.file)),
            "region": {
                "startLine": place.line,
                "startColumn": place.column,
                "endLine": place.end_line,
                "endColumn": place.end_column,
            },
        },
    })
}

fn notification(roots: &Roots, problem: &Problem) -> Value {
    let artifact = roots.artifact(&problem.file);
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

/// GitHub looks a path up from the root of the repository, whatever base it names, and follows no link.
struct Roots<'a> {
    /// The project's root as the findings know it, and without links.
    given: &'a Path,
    project: PathBuf,
    /// The project's root, if it is in no repository.
    repository: PathBuf,
}

impl<'a> Roots<'a> {
    fn of(given: &'a Path) -> Self {
        let project = given.canonicalize().unwrap_or_else(|_| given.into());
        // In a worktree or a submodule, `.git` is a file.
        let repository =
            project.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&project).into();
        Self { given, project, repository }
    }

    /// `file` is absolute, or relative to the project's root.
    fn artifact(&self, file: &Path) -> Value {
        let named = self.project.join(file.strip_prefix(self.given).unwrap_or(file));
        let path = named.canonicalize().ok().filter(|it| it.starts_with(&self.repository)).unwrap_or(named);
        match path.strip_prefix(&self.repository) {
            Ok(file) if path != self.repository => json!({ "uri": uri(file), "uriBaseId": ROOT }),
            _ => json!({ "uri": Url::from_file_path(&path).map(String::from).unwrap_or_default() }),
        }
    }
}

/// The URI reference for a relative path.
fn uri(path: &Path) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let parts = path.iter().map(|part| percent_encode(part.as_encoded_bytes(), RESERVED).to_string());
    parts.collect::<Vec<_>>().join("/")
}
