//! Findings and problems as diagnostics.

use std::collections::BTreeSet;

use serde_json::json;
use tower_lsp::lsp_types::{
    CodeDescription, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, NumberOrString,
    Range, Url,
};

use super::view::{Analysis, View};
use super::{SOURCE, class_docs};
use crate::finding::{Evidence, Finding, Problem, Role, Severity, Status};
use crate::report;

/// How many crashes without a site are named in their summary.
const NAMED_CRASHES: usize = 5;

pub fn all(view: &View) -> Vec<(Url, Diagnostic)> {
    let mut all = Vec::new();
    for analysis in &view.analyses {
        all.extend(analysis.findings().flat_map(|finding| of_finding(view, analysis, finding)));
        all.extend(
            analysis.snapshot.problems.iter().filter_map(|problem| of_problem(view, analysis, problem)),
        );
        all.extend(view.uris.of(&analysis.policy).zip(of_unplaced(analysis)));
    }
    // Without these, a failed analysis would look like a clean project.
    for failure in &view.failures {
        let diagnostic = bare(Range::default(), DiagnosticSeverity::ERROR, failure.message.clone());
        all.extend(view.uris.of(&failure.policy).zip(Some(diagnostic)));
    }
    all
}

/// One diagnostic for the site, and one for each further use.
pub fn of_finding(view: &View, analysis: &Analysis, finding: &Finding) -> Vec<(Url, Diagnostic)> {
    let severity = match finding.status {
        Status::Guarded => DiagnosticSeverity::HINT,
        Status::Narrowed => DiagnosticSeverity::INFORMATION,
        Status::Contained => DiagnosticSeverity::WARNING,
        _ if finding.evidence == Evidence::Static => DiagnosticSeverity::WARNING,
        _ => DiagnosticSeverity::ERROR,
    };
    let diagnostic = Diagnostic {
        code: finding.class.map(|class| NumberOrString::String(class.to_string())),
        code_description: finding.class.and_then(class_docs::link).map(|href| CodeDescription { href }),
        data: Some(json!({"id": finding.id})),
        ..bare(Range::default(), severity, report::headline(finding))
    };
    // A whole struct that is shared is marked once, where that happens.
    let is_wide = finding.site.as_ref().is_some_and(|site| site.role == Role::Presence);
    let places =
        finding.places().take(if is_wide || finding.status == Status::Narrowed { 1 } else { usize::MAX });
    let mut steps = path(view, analysis, finding);
    let locations = places.filter_map(|place| view.location(analysis, place));
    let at = |at: Location| {
        let related_information = Some(steps.clone());
        // The path leads to the site. A further use shares only its first step.
        steps.truncate(1);
        (at.uri, Diagnostic { range: at.range, related_information, ..diagnostic.clone() })
    };
    locations.map(at).collect()
}

fn path(view: &View, analysis: &Analysis, finding: &Finding) -> Vec<DiagnosticRelatedInformation> {
    let steps = finding.path.iter().filter_map(|step| {
        // Related information needs a location, also for a function whose source is elsewhere.
        let place = step.place.as_ref().or(finding.boundary.as_ref()).or(finding.site.as_ref())?;
        let message = report::printable(&format!("{}: `{}` {}", step.role, step.function, step.action));
        Some(DiagnosticRelatedInformation { location: view.location(analysis, place)?, message })
    });
    steps.collect()
}

fn of_problem(view: &View, analysis: &Analysis, problem: &Problem) -> Option<(Url, Diagnostic)> {
    let path = analysis.snapshot.root.join(&problem.file);
    let severity = match problem.severity {
        Severity::Error => DiagnosticSeverity::ERROR,
        Severity::Warning => DiagnosticSeverity::WARNING,
    };
    let message = match &problem.remedy {
        Some(remedy) => format!("{}\n{remedy}", problem.message),
        None => problem.message.clone(),
    };
    // An editor cannot open a folder, or a file that is missing, to show what is wrong with it.
    if path != analysis.policy && problem.span.is_none() && !path.is_file() {
        let shown = path.strip_prefix(&analysis.snapshot.root).unwrap_or(&path).display();
        let diagnostic = bare(Range::default(), severity, format!("{shown}: {message}"));
        return Some((view.uris.of(&analysis.policy)?, diagnostic));
    }
    let range = problem.span.and_then(|span| Some(view.positions(analysis, &path)?.range(span)));
    Some((view.uris.of(&path)?, bare(range.unwrap_or_default(), severity, message)))
}

/// Sums up the crashes that have no place in the source.
fn of_unplaced(analysis: &Analysis) -> Option<Diagnostic> {
    let unplaced = analysis.findings().filter(|finding| finding.site.is_none());
    let crashes = BTreeSet::from_iter(
        unplaced.flat_map(|finding| finding.origins.iter().map(|origin| (origin, finding.reason.as_deref()))),
    );
    let mut message = match crashes.len() {
        0 => return None,
        1 => "1 crash has no site in this project.".to_owned(),
        count => format!("{count} crashes have no site in this project."),
    };
    for (origin, reason) in crashes.iter().take(NAMED_CRASHES) {
        message += &reason.map_or_else(|| format!("\n{origin}"), |reason| format!("\n{origin}: {reason}"));
    }
    if crashes.len() > NAMED_CRASHES {
        message += "\n`civguard check` lists them all.";
    }
    Some(bare(Range::default(), DiagnosticSeverity::INFORMATION, message))
}

fn bare(range: Range, severity: DiagnosticSeverity, message: String) -> Diagnostic {
    Diagnostic { range, severity: Some(severity), source: Some(SOURCE.into()), message, ..Default::default() }
}
