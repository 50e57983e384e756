//! Verdicts, one to a file. Each holds only for its crashes, and while all that its proof used stays as it is.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::{Tree, risk, surroundings};
use crate::c::{Function, Program, Source, StmtKind, TokenKind};
use crate::disk;
use crate::finding::{Crash, Finding, Problem, Status, Verdict};
use crate::policy::Policy;
use crate::repair;
use crate::runner::digest;
use crate::text::Span;

/// Relative to the root.
pub const FOLDER: &str = ".civguard/verdicts";
const VERSION: u32 = 2;
/// How many definitions deep a guard's conditions are followed.
const MOST_DEPTH: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub id: String,
    verdict: Verdict,
    risk: Option<String>,
    crashes: BTreeSet<String>,
    code: BTreeSet<Code>,
    /// The digests that `surroundings` gives. Version 1 has neither.
    #[serde(default)]
    definitions: Option<String>,
    #[serde(default)]
    build: Option<String>,
    /// The policy's `build`, until the record is saved.
    #[serde(skip)]
    command: String,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Code {
    file: String,
    function: String,
    digest: String,
}

/// A digest of the crash's plan, error and stack. It changes if another crash is stored under the same name.
pub fn crash_key(crash: &Crash) -> String {
    let frames = crash
        .stack
        .iter()
        .map(|it| format!("{} {}", it.function.as_deref().unwrap_or_default(), it.line.unwrap_or_default()));
    digest(crash.injection.iter().map(|it| it.plan.to_string()).chain(crash.error.clone()).chain(frames))
}

impl Record {
    /// `states` are the finding before and after the patch. `functions` are further ones that the patch changed.
    pub fn new(
        Tree { program, policy, .. }: &Tree,
        states: &[&Finding],
        functions: &[(String, String)],
        crashes: &[Crash],
        (verdict, risk): (Verdict, Option<String>),
    ) -> Self {
        let places = states.iter().flat_map(|it| {
            it.places().chain(&it.boundary).chain(it.path.iter().filter_map(|step| step.place.as_ref()))
        });
        let all = places.map(|it| (it.file.clone(), it.function.clone())).chain(functions.iter().cloned());
        let code = BTreeSet::from_iter(all).into_iter().filter_map(|(file, function)| {
            Some(Code { digest: fingerprint(program, &file, &function)?, file, function })
        });
        let own = crashes.iter().filter(|crash| states[0].origins.contains(&crash.origin));
        let (id, crashes) = (states[0].id.clone(), own.map(crash_key).collect());
        let record = Self {
            version: VERSION,
            id,
            verdict,
            risk,
            crashes,
            code: code.collect(),
            definitions: None,
            build: None,
            command: policy.run.build.clone().unwrap_or_default(),
        };
        Self { definitions: Some(record.definitions_in(program, policy)), ..record }
    }

    fn definitions_in(&self, program: &Program, policy: &Policy) -> String {
        let function =
            |it: &Code| program.function(program.source(&it.file)?, it.function.as_str().into(), None);
        surroundings::definitions(program, policy, self.code.iter().filter_map(function).collect())
    }

    fn build_in(&self, root: &Path, command: &str) -> String {
        surroundings::build_files(root, command, self.code.iter().map(|it| it.file.as_str()))
    }

    /// Takes the place of the earlier verdicts on its crashes. One that proves nothing only removes them.
    ///
    /// `saved` is the project on disk, where an editor's text was judged. The saved code's verdict then stays,
    /// and a failed experiment removes only a verdict on the same code.
    pub fn save(&self, root: &Path, saved: Option<&Tree>) -> Result<()> {
        let record = Self { build: Some(self.build_in(root, &self.command)), ..self.clone() };
        let mut is_known = false;
        for (name, old) in files(root) {
            let Some(old) = old.ok().filter(|old| old.crashes.is_subset(&self.crashes)) else { continue };
            let has_same_code = (&old.code, &old.definitions) == (&self.code, &self.definitions);
            let is_spared = saved.is_some_and(|saved| {
                old.holds((root, &saved.program, &saved.policy))
                    || !(self.verdict.is_proven() || has_same_code)
            });
            is_known |= is_spared && has_same_code && old.crashes == self.crashes;
            if !is_spared {
                fs::remove_file(root.join(&name)).with_context(|| format!("cannot remove {name}"))?;
            }
        }
        let Some(first) = self.crashes.first().filter(|_| self.verdict.is_proven() && !is_known) else {
            return Ok(());
        };
        let [usual, second] = ["", "-2"].map(|end| format!("{FOLDER}/{}-{}{end}.json", self.id, &first[..4]));
        let is_taken = saved.is_some() && root.join(&usual).exists();
        write(root, if is_taken { &second } else { &usual }, &record)
    }

    /// Whether the source that the verdict rests on is as it was when the gates ran.
    pub fn is_about(&self, program: &Program, policy: &Policy) -> bool {
        self.code.iter().all(|it| fingerprint(program, &it.file, &it.function).as_ref() == Some(&it.digest))
            && self.definitions.as_ref().is_none_or(|it| *it == self.definitions_in(program, policy))
    }

    fn holds(&self, (root, program, policy): (&Path, &Program, &Policy)) -> bool {
        !self.code.is_empty()
            && self.verdict.is_proven()
            && self.is_about(program, policy)
            && self
                .build
                .as_ref()
                .is_none_or(|it| *it == self.build_in(root, policy.run.build.as_deref().unwrap_or_default()))
    }
}

pub(super) fn write(root: &Path, file: &str, value: &impl Serialize) -> Result<()> {
    disk::write_inside(root, file, &(serde_json::to_string_pretty(value)? + "\n"))
}

fn files(root: &Path) -> Vec<(String, Result<Record>)> {
    let folder = root
        .join(FOLDER)
        .canonicalize()
        .ok()
        .filter(|it| root.canonicalize().is_ok_and(|root| it.starts_with(root)));
    let entries = folder.into_iter().flat_map(fs::read_dir).flatten().flatten();
    let names = entries.filter(|it| it.path().is_file()).filter_map(|it| it.file_name().into_string().ok());
    let read = |name: String| {
        let name = format!("{FOLDER}/{name}");
        let record = || {
            let record: Record = serde_json::from_slice(&disk::read(&root.join(&name))?)?;
            ensure!(record.version <= VERSION, "it is of a later version");
            Ok(record)
        };
        (name.clone(), record())
    };
    BTreeSet::from_iter(names.filter(|it| it.ends_with(".json"))).into_iter().map(read).collect()
}

pub fn read(root: &Path) -> (Vec<Record>, Vec<Problem>) {
    let (mut records, mut problems) = (Vec::new(), Vec::new());
    for (name, record) in files(root) {
        match record {
            Ok(record) => records.push(record),
            Err(error) => problems.push(Problem::warning(
                root.join(name),
                format!("this verdict cannot be read: {error}"),
                "remove it, and run `civguard verify --all`",
            )),
        }
    }
    (records, problems)
}

/// Closes or narrows each finding all of whose crashes have a verdict that still holds, and whose value has no static gap.
pub fn apply(
    records: &[Record],
    project @ (_, program, policy): (&Path, &Program, &Policy),
    crashes: &[Crash],
    findings: &mut [Finding],
) {
    let records: Vec<_> = records.iter().filter(|it| it.holds(project)).collect();
    for finding in findings
        .iter_mut()
        .filter(|it| it.status.is_pending() && it.static_gap.is_none() && !records.is_empty())
    {
        let covering = crashes.iter().filter(|it| finding.origins.contains(&it.origin)).map(|crash| {
            let key = crash_key(crash);
            // A `narrowed` verdict also covers later crashes of the kind that it admits: mapped but wrong values.
            let has_foretold = |it: &Record| {
                it.id == finding.id
                    && it.verdict == Verdict::Narrowed
                    && super::is_mapped_but_wrong(crash, program, policy)
            };
            records.iter().find(|it| it.crashes.contains(&key) || has_foretold(it))
        });
        let weakest =
            covering.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max_by_key(|it| it.verdict));
        if let Some(record) = weakest {
            // An earlier version called a value closed whose check only stops crashes.
            let layer = finding.compartment(policy).and_then(|it| it.0.layer.as_ref());
            let checks_streams = layer.is_some_and(|it| it.checks_streams());
            finding.reason = record.risk.clone().or_else(|| risk::of_source(finding, checks_streams));
            let is_closed = record.verdict == Verdict::Closed && finding.reason.is_none();
            finding.status = if is_closed { Status::Closed } else { Status::Narrowed };
        }
    }
}

/// A digest of the function's tokens, and of the project's macros, types and functions that its conditions name.
fn fingerprint(program: &Program, file: &str, name: &str) -> Option<String> {
    // C++ is not parsed, so all of its file counts.
    if let Some(source) = program.cpp().get(file) {
        return Some(digest(source.lexemes(source.whole()).map(|(_, text)| text.replace("\r", ""))));
    }
    let function = program.function(program.source(file)?, name.into(), None)?;
    let conditions = function.ast.stmts().filter_map(|(_, it)| match it.kind {
        StmtKind::If { condition, .. } => Some((&*function.source, function[condition].span)),
        _ => None,
    });
    let header = function.unit.sources().filter(|it| it.is_in_project && repair::has_oracles(it.text()));
    let mut parts: Vec<(&Source, Span)> = header.map(|it| (&**it, it.whole())).collect();
    parts.push((&function.source, function.span));
    let (mut seen, mut pending) = (BTreeSet::new(), Vec::from_iter(conditions));
    for _ in 0..MOST_DEPTH {
        let words = pending.iter().flat_map(|(source, span)| source.lexemes(*span));
        let words = words
            .filter(|(it, _)| it.kind == TokenKind::Word)
            .map(|(_, text)| String::from_utf8_lossy(text).into_owned());
        let words: Vec<_> = words.filter(|word| seen.insert(word.clone())).collect();
        pending = words.iter().flat_map(|word| definitions(&function, word)).collect();
        parts.extend(&pending);
    }
    let tokens = parts.iter().flat_map(|(source, span)| source.lexemes(*span));
    Some(digest(tokens.map(|(_, text)| text.iter().copied().filter(|it| *it != b'\r').collect::<Vec<_>>())))
}

/// What the function's own file, or a header of the project, says `word` is.
fn definitions<'a>(function: &'a Function, word: &str) -> Vec<(&'a Source, Span)> {
    let spellings = function.unit.spellings(word.into()).into_iter().filter(|(it, _)| it.is_in_project);
    let bodies = function.source.functions_named(word.into()).map(|it| (&function.source, it.span));
    spellings.chain(bodies).map(|(source, span)| (&**source, span)).collect()
}
