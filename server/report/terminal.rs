//! Compiler-style text for findings and problems.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use annotate_snippets::{Element, Group, Level, Origin, Renderer};

use super::escape::printable;
use super::excerpt::excerpt;
use super::expressions::{by_expression, other_ways};
use super::{count, join, sentences};
use crate::finding::{Confidence, Coverage, Evidence, Finding, Gap, Place, Problem, Severity, Status};
use crate::text::{Span, Text};

pub struct Terminal<'a> {
    pub root: &'a Path,
    /// The working directory, from which paths are given.
    pub here: &'a Path,
    /// The text that a file's spans refer to.
    pub text: &'a dyn Fn(&Path) -> Option<Text>,
    pub colour: bool,
}

impl Terminal<'_> {
    pub fn problem(&self, problem: &Problem) -> String {
        let level = if problem.severity == Severity::Error { Level::ERROR } else { Level::WARNING };
        let group = level.primary_title(printable(&problem.message));
        let group = group.element(self.source(&problem.file, problem.span, None));
        self.render(group.elements(problem.remedy.iter().map(|remedy| fact("help", remedy))))
    }

    /// What is left open, worst first, and a summary. `all` adds what is unproved, suppressed or dismissed.
    pub fn findings(&self, findings: &[Finding], coverage: Option<&Coverage>, all: bool) -> String {
        let is_listed =
            |it: &&Finding| all || (it.fails() && (it.status != Status::Unproved || it.lacks_flow()));
        let mut listed: Vec<_> = findings.iter().filter(is_listed).collect();
        listed.sort_by_key(|finding| {
            let worst = finding.capabilities.iter().min();
            let is_doubtful = finding.confidence == Confidence::Low;
            (
                finding.status,
                finding.evidence,
                is_doubtful,
                worst.is_none(),
                worst,
                Reverse((finding.confidence, finding.origins.len())),
            )
        });
        let (mut excerpts, mut lines) = (String::new(), String::new());
        for group in by_expression(listed, |it| it) {
            let finding = group[0];
            match &finding.site {
                Some(site) if finding.status != Status::Dismissed => excerpts += &self.finding(&group, site),
                _ => {
                    let word = if finding.status == Status::Dismissed { "dismissed" } else { "not placed" };
                    let reason = finding.reason.as_deref().unwrap_or_default();
                    for origin in &finding.origins {
                        let origin = self.path(Path::new(origin));
                        lines += &(printable(&format!("{word}: {origin} ({}): {reason}", finding.id)) + "\n");
                    }
                }
            }
        }
        let gap = if lines.is_empty() { "" } else { "\n" };
        let coverage = coverage.map(|it| self.coverage(it, all)).unwrap_or_default();
        excerpts + &lines + gap + &coverage + &summary(findings, all)
    }

    /// `group` are the findings of one expression, of which the first is shown.
    fn finding(&self, group: &[&Finding], site: &Place) -> String {
        let finding = group[0];
        let is_open = finding.status.needs_guard() && !finding.lacks_flow();
        let label = format!("`{}` {}", site.function, sentences::site_action(finding, site));
        let id = format!("{} ({}, {} confidence)", finding.id, sentences::basis(finding), finding.confidence);
        let mitigation = finding.is_decoy() && finding.status == Status::Open;
        let facts = [
            ("impact", sentences::impact(finding).filter(|_| is_open)),
            (
                "check",
                sentences::check(&Finding {
                    gap: finding.gap.filter(|&it| finding.is_leak() || it == Gap::Overrun),
                    ..finding.clone()
                })
                .filter(|_| is_open),
            ),
            ("mitigation", mitigation.then(|| format!("civguard contain --id {}", finding.id))),
            (
                "moved",
                finding
                    .moved_from
                    .map(|it| format!("from line {it} of the report, where the source has changed")),
            ),
            ("also", self.further(finding)),
            ("id", Some(id)),
            ("also from", other_ways(&group[1..])),
        ];
        let group =
            level(finding).primary_title(sentences::headline(finding)).element(self.place(site, &label));
        self.render(group.elements(facts.into_iter().filter_map(|(label, text)| Some(fact(label, &text?)))))
    }

    /// "src/main.c:12, src/log.c:40 and 3 more"
    fn further(&self, finding: &Finding) -> Option<String> {
        let mut lines: Vec<_> = finding.uses.iter().map(|place| self.line(place)).collect();
        lines.dedup();
        let more = lines.split_off(lines.len().min(3)).len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        (!lines.is_empty()).then(|| join(lines) + &more)
    }

    /// "src/main.c:12"
    pub(super) fn line(&self, place: &Place) -> String {
        format!("{}:{}", self.path(Path::new(&place.file)), place.line)
    }

    pub(super) fn place(&self, place: &Place, label: &str) -> Element<'static> {
        self.source(Path::new(&place.file), Some(place.span), Some(label).filter(|label| !label.is_empty()))
    }

    fn source(&self, file: &Path, span: Option<Span>, label: Option<&str>) -> Element<'static> {
        match span.and_then(|span| Some((span, (self.text)(file)?))) {
            Some((span, text)) => excerpt(self.path(file), &text, span, label).into(),
            None => Origin::path(self.path(file)).into(),
        }
    }

    /// A path that leads to `file` from the working directory, so that terminals and editors can follow it.
    pub(super) fn path(&self, file: &Path) -> String {
        let file = self.root.join(file);
        let mut starts =
            self.here.ancestors().enumerate().take_while(|(up, it)| *up == 0 || it.starts_with(self.root));
        let near = starts.find_map(|(up, start)| {
            Some(PathBuf::from("../".repeat(up)).join(file.strip_prefix(start).ok()?))
        });
        let path = near.unwrap_or(file);
        if path.as_os_str().is_empty() { ".".into() } else { printable(&path.to_string_lossy()) }
    }

    pub(super) fn render(&self, group: Group) -> String {
        let renderer = if self.colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group]) + "\n\n"
    }
}

fn level(finding: &Finding) -> Level<'static> {
    match (finding.status, finding.evidence) {
        (Status::Open, Evidence::Fuzzer) => Level::ERROR,
        (Status::Open, Evidence::Static) | (Status::Contained, _) => Level::WARNING,
        _ => Level::NOTE,
    }
}

fn fact(label: &'static str, text: &str) -> Element<'static> {
    Level::NOTE.with_name(label).message(printable(text)).into()
}

fn summary(findings: &[Finding], all: bool) -> String {
    let crashes = |keep: &dyn Fn(&Finding) -> bool| {
        findings.iter().filter(|it| keep(it)).map(|it| it.origins.len()).sum()
    };
    let placed = |status| findings.iter().filter(|it| it.status == status && it.site.is_some()).count();
    let (open, suppressed) = (placed(Status::Open), placed(Status::Suppressed));
    let dismissed = crashes(&|it| it.status == Status::Dismissed);
    let unplaced = crashes(&|it| it.status != Status::Dismissed && it.site.is_none());

    let flowless = crashes(&Finding::lacks_flow);
    let unproved = findings.iter().filter(|it| it.status == Status::Unproved && !it.lacks_flow()).count();
    let statics = findings
        .iter()
        .filter(|it| it.status == Status::Open && it.evidence == Evidence::Static && it.site.is_some())
        .count();
    let is_enough = findings.iter().all(|it| it.status != Status::Narrowed || !it.is_left_open());
    let narrowed = if is_enough { "narrowed" } else { "narrowed and still open" };
    let known = findings.iter().filter(|it| it.is_left_open() && !it.fails()).count();

    let others = [
        (unproved, format!("{unproved} unproved")),
        (known, format!("{known} in the baseline")),
        (placed(Status::Contained), format!("{} contained and still open", placed(Status::Contained))),
        (placed(Status::Guarded), format!("{} guarded and not yet verified", placed(Status::Guarded))),
        (placed(Status::Narrowed), format!("{} {narrowed}", placed(Status::Narrowed))),
        (placed(Status::Closed), format!("{} closed", placed(Status::Closed))),
        (suppressed, format!("{suppressed} suppressed")),
        (flowless, count(flowless, "crash", "crashes") + " with no flow from the interface"),
        (unplaced, count(unplaced, "crash", "crashes") + " not placed"),
        (dismissed, count(dismissed, "crash", "crashes") + " dismissed"),
    ];
    let others = others.into_iter().filter(|&(number, _)| number > 0).map(|(_, text)| text);
    let share = if statics > 0 { format!(" ({statics} from static analysis)") } else { String::new() };
    let counts = join([count(open, "open finding", "open findings") + &share].into_iter().chain(others));
    let mut out = format!("{} read: {counts}.\n", count(crashes(&|_| true), "crash", "crashes"));
    if open > 0 {
        out += "`civguard explain --id ID` tells a finding's story, and `civguard fix --id ID` writes its guard.\n";
    }
    if !all && unproved > 0 {
        out += "An unproved value may be safe, and fails the check until it is suppressed or in the baseline. `--all` lists those.\n";
    }
    if !all && suppressed + dismissed + known > 0 {
        out += "`--all` also lists what is suppressed, dismissed or in the baseline.\n";
    }
    out
}
