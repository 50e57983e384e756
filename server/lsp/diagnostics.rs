//! Findings and problems as diagnostics.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use tower_lsp::lsp_types::{
    CodeDescription, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, NumberOrString, Range, Url,
};

use super::view::{Analysis, View};
use super::{SOURCE, class_docs, wording};
use crate::finding::{Evidence, Finding, Place, Problem, Role, Severity, Status};
use crate::report;

/// How many crashes without a site are named in their summary.
const NAMED_CRASHES: usize = 5;

/// One document's diagnostics. Those of findings are many, and are made only when their turn comes.
#[derive(Default)]
pub struct Pending<'a> {
    /// Each finding with the name that its project has for the document.
    findings: Vec<(&'a Analysis, &'a Finding, &'a str)>,
    others: Vec<Diagnostic>,
}

impl Pending<'_> {
    pub fn make(self, view: &View) -> Vec<Diagnostic> {
        let made =
            self.findings.into_iter().flat_map(|(analysis, it, file)| of_finding(view, analysis, it, file));
        let mut all = Vec::from_iter(made.chain(self.others));
        // An analysis that finds the same in another order then has nothing to publish.
        all.sort_by_key(|it| (it.range.start, it.range.end));
        all
    }
}

pub fn by_document(view: &View) -> BTreeMap<Url, Pending<'_>> {
    let (mut all, mut others) = (BTreeMap::<Url, Pending>::new(), Vec::new());
    for analysis in view.analyses.iter().map(|it| &**it) {
        let mut by_file = BTreeMap::<&str, Vec<_>>::new();
        for finding in analysis.findings() {
            for file in BTreeSet::from_iter(marked(finding).map(|place| place.file.as_str())) {
                by_file.entry(file).or_default().push((analysis, finding, file));
            }
        }
        for (file, findings) in by_file {
            if let Some(uri) = view.uris.of(&analysis.snapshot.root.join(file)) {
                all.entry(uri).or_default().findings.extend(findings);
            }
        }
        others.extend(analysis.snapshot.problems.iter().filter_map(|it| of_problem(view, analysis, it)));
        others.extend(view.uris.of(&analysis.policy).zip(of_unplaced(analysis)));
    }
    // Without these, a failed analysis would look like a clean project.
    for failure in &view.failures {
        let diagnostic = bare(Range::default(), DiagnosticSeverity::ERROR, failure.message.clone());
        others.extend(view.uris.of(&failure.policy).zip(Some(diagnostic)));
    }
    for (uri, diagnostic) in others {
        all.entry(uri).or_default().others.push(diagnostic);
    }
    all
}

/// The site and each further use. A whole struct that is shared is marked once, where that happens.
fn marked(finding: &Finding) -> impl Iterator<Item = &Place> {
    let is_wide = finding.site.as_ref().is_some_and(|site| site.role == Role::Presence);
    finding.places().take(if is_wide || finding.status == Status::Narrowed { 1 } else { usize::MAX })
}

/// One diagnostic for each place in `file` at which the finding is marked.
pub fn of_finding(view: &View, analysis: &Analysis, finding: &Finding, file: &str) -> Vec<Diagnostic> {
    let severity = match finding.status {
        Status::Guarded | Status::Unproved => DiagnosticSeverity::HINT,
        Status::Narrowed if finding.is_left_open() => DiagnosticSeverity::WARNING,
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
    let first_step = LazyCell::new(|| Vec::from_iter(path(view, analysis, finding).take(1)));
    let at = |(index, place): (usize, &Place)| {
        // The path leads to the site. A further use shares only its first step.
        let steps = if index == 0 { path(view, analysis, finding).collect() } else { first_step.clone() };
        let range = view.location(analysis, place)?.range;
        Some(Diagnostic { range, related_information: Some(steps), ..diagnostic.clone() })
    };
    marked(finding).enumerate().filter(|(_, place)| place.file == file).filter_map(at).collect()
}

fn path(
    view: &View,
    analysis: &Analysis,
    finding: &Finding,
) -> impl Iterator<Item = DiagnosticRelatedInformation> {
    finding.path.iter().filter_map(|step| {
        // Related information needs a location, also for a function whose source is elsewhere.
        let place = step.place.as_ref().or(finding.boundary.as_ref()).or(finding.site.as_ref())?;
        let message = report::printable(&format!("{}: `{}` {}", step.role, step.function, step.action));
        Some(DiagnosticRelatedInformation { location: view.location(analysis, place)?, message })
    })
}

fn of_problem(view: &View, analysis: &Analysis, problem: &Problem) -> Option<(Url, Diagnostic)> {
    let path = analysis.snapshot.root.join(&problem.file);
    let severity = match problem.severity {
        Severity::Error => DiagnosticSeverity::ERROR,
        Severity::Warning => DiagnosticSeverity::WARNING,
    };
    let message = match &problem.remedy {
        Some(remedy) => format!("{}\n{}", problem.message, wording::for_editor(view.abilities, remedy)),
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
        message += &format!("\nAnd {} more.", crashes.len() - NAMED_CRASHES);
    }
    Some(bare(Range::default(), DiagnosticSeverity::INFORMATION, message))
}

fn bare(range: Range, severity: DiagnosticSeverity, message: String) -> Diagnostic {
    Diagnostic { range, severity: Some(severity), source: Some(SOURCE.into()), message, ..Default::default() }
}
