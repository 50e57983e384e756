//! One project's state, for both front ends. Each stage is kept until a change makes it stale.

mod background;
mod job;
mod placing;
mod reading;
mod rules;
mod search;
mod snapshot;
mod statics;
mod suppress;
#[cfg(test)]
mod tests;
mod unread;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::job::Wake;
use self::placing::Placing;
use self::reading::Reading;
use self::rules::{IdlePatterns, Rules};
use self::search::Search;
pub use self::snapshot::Snapshot;
use self::statics::Statics;
use crate::c::{Program, Settings};
use crate::evidence::Paths;
use crate::finding::{Crash, Evidence};
use crate::paths::relative;
use crate::policy::{self, Policy};
use crate::text::Text;
use crate::verify::record;
use crate::{analysis, paths};

/// All paths are absolute.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub root: PathBuf,
    pub policy: PathBuf,
    /// Read besides those that the policy names.
    pub findings: Vec<PathBuf>,
}

/// The nearest folder, at or above `start`, that holds a policy.
pub fn find_root(start: &Path) -> Option<PathBuf> {
    start.ancestors().find(|folder| folder.join(policy::FILE_NAME).is_file()).map(Path::to_path_buf)
}

#[derive(Default)]
pub struct Workspace {
    options: Options,
    /// The one kind of evidence that is looked at.
    only: Option<Evidence>,
    unsaved_policy: Option<Text>,
    unsaved_sources: FxHashMap<String, Text>,
    /// The last policy that had no mistake.
    policy: Option<Arc<Policy>>,
    // The stages. `None` is stale.
    rules: Option<Rules>,
    program: Option<(Settings, Program)>,
    search: Option<Search>,
    reading: Reading,
    idle_patterns: Option<IdlePatterns>,
    statics: Statics,
    placing: Placing,
    /// The origins of the only crashes that are analysed, while a patch for them is tried out.
    focus: Option<FxHashSet<String>>,
    is_fork: bool,
    snapshot: Option<Arc<Snapshot>>,
}

impl Workspace {
    /// Cheap: nothing is read before the first snapshot.
    pub fn new(options: Options) -> Self {
        Self { options, ..Self::default() }
    }

    /// A copy in which changes can be tried out. It shares what has been read and parsed.
    pub fn fork(&self) -> Self {
        Self {
            unsaved_policy: self.unsaved_policy.clone(),
            unsaved_sources: self.unsaved_sources.clone(),
            policy: self.policy.clone(),
            program: self.program.clone(),
            reading: self.reading.fork(),
            only: self.only,
            statics: self.statics.fork(),
            focus: self.focus.clone(),
            is_fork: true,
            ..Self::new(self.options.clone())
        }
    }

    /// A fork that has every file as it is on disk.
    pub fn saved(&self) -> Self {
        let (mut fork, root) = (self.fork(), &self.options.root);
        self.unsaved_sources.keys().for_each(|file| fork.set_text(&root.join(file), None));
        fork.set_text(&self.options.policy, None);
        fork
    }

    /// Analyses only the crashes with these origins. `None` goes back to all of them.
    pub fn set_focus(&mut self, origins: Option<FxHashSet<String>>) {
        (self.focus, self.snapshot) = (origins, None);
    }

    /// The crashes of the reports that were last read.
    pub fn crashes(&self) -> &[Crash] {
        &self.reading.reports.crashes
    }

    /// Adds crashes that no report on disk holds yet.
    pub fn add_crashes(&mut self, crashes: &[Crash]) {
        if !crashes.is_empty() {
            Arc::make_mut(&mut self.reading.reports).crashes.extend_from_slice(crashes);
            self.snapshot = None;
        }
    }

    /// The texts that stand in for files on disk, by their paths from the root.
    pub fn unsaved_sources(&self) -> impl Iterator<Item = (&String, &Text)> {
        self.unsaved_sources.iter()
    }

    /// Leaves the other kind of evidence out, and saves its cost.
    pub fn only(self, only: Option<Evidence>) -> Self {
        Self { only, ..self }
    }

    /// Lets snapshots come before a large project's analysis, or a long reading of reports, is complete.
    pub fn in_background(self, wake: Wake) -> Self {
        Self {
            reading: Reading::in_background(wake.clone()),
            placing: Placing::in_background(wake.clone()),
            statics: Statics::in_background(wake),
            ..self
        }
    }

    /// Takes in what the background has finished. Returns whether there was any.
    pub fn catch_up(&mut self) -> bool {
        let has_news = self.statics.has_news() || self.placing.has_news() || self.reading.has_news();
        self.snapshot.take_if(|_| has_news);
        has_news
    }

    /// An editor's unsaved text of a source file or of the policy. `None` goes back to the disk.
    pub fn set_text(&mut self, path: &Path, text: Option<Text>) {
        if path == self.options.policy {
            if text.is_none() || self.rules.as_ref().is_none_or(|rules| rules.text != text) {
                (self.rules, self.snapshot) = (None, None);
            }
            self.unsaved_policy = text;
        } else if let Some(file) = relative(&self.options.root, path) {
            match &text {
                Some(text) => self.unsaved_sources.insert(file.clone(), text.clone()),
                None => self.unsaved_sources.remove(&file),
            };
            let is_starting = self.is_starting();
            self.snapshot.take_if(|_| is_starting);
            self.update_source(&file, text);
        }
    }

    /// Something was created, changed or removed at `path`. Returns whether that can matter.
    pub fn changed_on_disk(&mut self, path: &Path) -> bool {
        let verdicts = self.options.root.join(record::FOLDER);
        let mut matters = path.starts_with(&verdicts) || verdicts.starts_with(path);
        // It can be a profile, also one that could not be read.
        let is_toml = path.starts_with(&self.options.root)
            && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        let has_profile = || self.policy.as_ref().is_none_or(|it| !it.profiles.is_empty());
        if (self.options.policy.starts_with(path) && self.unsaved_policy.is_none())
            || (is_toml && path != self.options.policy && has_profile())
        {
            self.rules = None;
            matters = true;
        }
        let file = relative(&self.options.root, path).filter(|file| self.is_source(file));
        if let Some(file) = file {
            if !self.unsaved_sources.contains_key(&file) {
                self.update_source(&file, None);
                matters = true;
            }
        } else {
            if self.search.as_ref().is_some_and(|search| search.covers(path)) {
                self.search = None;
                self.reading.outdate();
                matters = true;
            }
            let mut expected = self.policy.iter().flat_map(|policy| &policy.expected_paths);
            if expected.any(|(expected, _)| self.options.root.join(expected).starts_with(path)) {
                self.idle_patterns = None;
                matters = true;
            }
            if self.shapes_program(path) {
                (self.program, self.rules) = (None, None);
                matters = true;
            }
        }
        if matters {
            self.snapshot = None;
        }
        // Before the stages are there, nothing tells what they will depend on.
        matters || self.snapshot.is_none()
    }

    /// Redoes what the changes so far call for.
    pub fn snapshot(&mut self) -> Arc<Snapshot> {
        let snapshot = self.snapshot.take().unwrap_or_else(|| Arc::new(self.compute()));
        self.snapshot.insert(snapshot).clone()
    }

    /// Whether some stage has yet to give its first results.
    fn is_starting(&self) -> bool {
        self.statics.is_starting() || self.reading.is_put_off() || self.placing.is_starting()
    }

    fn is_source(&self, file: &str) -> bool {
        paths::is_c(file)
            || paths::is_cpp(file)
            || self.program.as_ref().is_some_and(|(_, it)| it.is_source(file))
    }

    fn lists(&self, file: &str) -> bool {
        self.program.as_ref().is_some_and(|(_, program)| program.files().any(|listed| listed == file))
    }

    fn update_source(&mut self, file: &str, text: Option<Text>) {
        let was_listed = self.lists(file);
        if let Some((_, program)) = &mut self.program {
            if text.is_some() && was_listed && program.text(file) == text {
                return;
            }
            program.set_text(file, text);
        }
        // The patterns are judged again when a file comes or goes, and not at each keystroke.
        if self.lists(file) != was_listed || paths::is_layer(file) {
            self.rules = None;
        }
        self.snapshot = None;
    }

    /// Whether a change at `path`, which is no source file, alters which sources there are or how they are read.
    fn shapes_program(&self, path: &Path) -> bool {
        let Some((settings, program)) = &self.program else { return false };
        if settings.compile_commands.as_deref() == Some(path) {
            return true;
        }
        let Some(name) = relative(&self.options.root, path) else {
            return has_c_extension(path)
                && settings.include_dirs.iter().any(|folder| path.starts_with(folder));
        };
        if path.ends_with("compile_commands.json") {
            return true;
        }
        // A folder that is moved is reported alone, without the files in it.
        if path.is_dir() {
            let is_known = name.is_empty() || program.files().any(|file| Path::new(file).starts_with(&name));
            !is_known && ignore::Walk::new(path).flatten().any(|entry| has_c_extension(entry.path()))
        } else {
            program.files().any(|file| Path::new(file).starts_with(&name))
        }
    }

    /// The program as `policy` has it compiled.
    fn program(&mut self, policy: &Policy) -> Program {
        let root = &self.options.root;
        let listed = policy.findings.paths.iter().map(|it| root.join(&it.base));
        let settings = Settings {
            report_folders: listed.chain(self.options.findings.iter().cloned()).collect(),
            include_dirs: policy.c.include_dirs.iter().map(|folder| root.join(folder)).collect(),
            defines: policy.c.defines.clone(),
            compile_commands: policy.c.compile_commands.as_ref().map(|file| root.join(file)),
            opaque_macros: policy.opaque_macros(),
        };
        self.program.take_if(|(kept, _)| *kept != settings);
        let (_, program) = self.program.get_or_insert_with(|| {
            let mut program = Program::new(root, &settings);
            for (file, text) in &self.unsaved_sources {
                program.set_text(file, Some(text.clone()));
            }
            (settings, program)
        });
        program.clone()
    }

    /// Reads the policy, and puts it in force if it has no mistake.
    fn read_rules(&mut self) -> Rules {
        let (mut rules, mut policy) = Rules::read(&self.options, self.unsaved_policy.clone());
        if rules.text.is_none() {
            self.policy = None;
            self.reading.update(&self.options.root, Paths::default());
            return rules;
        }
        if policy.compartments.len() > 1 {
            let kept = self.policy.clone().filter(|_| !rules.errors.is_empty());
            let program = self.program(kept.as_deref().unwrap_or(&policy));
            rules.check_overlaps(&self.options.policy, &policy, &program);
        }
        if rules.errors.is_empty() {
            let program = self.program(&policy);
            rules.find_layers(&self.options.root, &mut policy, &program);
            self.policy = Some(Arc::new(policy));
            (self.search, self.idle_patterns) = (None, None);
            self.placing.forget();
            self.statics.forget();
        }
        rules
    }

    fn compute(&mut self) -> Snapshot {
        let rules = self.rules.take().unwrap_or_else(|| self.read_rules());
        let mut snapshot =
            Snapshot::new(&self.options, rules.text.clone(), [&rules.errors[..], &rules.warnings].concat());
        let is_current = rules.errors.is_empty();
        self.rules = Some(rules);
        let Some(policy) = self.policy.clone() else { return snapshot };
        let program = self.program(&policy);

        let open: Vec<&str> = self.unsaved_sources.keys().map(String::as_str).collect();
        let (records, unreadable) = record::read(&self.options.root);
        // A verdict rests on static analysis, even where its findings are not asked for.
        let shows_statics = self.only != Some(Evidence::Fuzzer);
        let needs_statics = shows_statics || !records.is_empty() || (self.is_fork && self.focus.is_none());
        let statics = needs_statics.then(|| self.statics.findings(&program, &policy, &open));
        // A patch is tried out on its findings alone.
        let mut coverage = (!self.is_fork).then(|| self.statics.coverage(&program, &policy)).flatten();

        // A verdict or a suppression of a crash also covers the static findings that the crash confirms.
        let can_start_empty = || {
            let mut sites = statics.iter().flat_map(|(all, _)| all).flat_map(|it| &it.site);
            let mut seen = FxHashSet::default();
            records.is_empty()
                && !sites.any(|it| seen.insert(&it.file) && suppress::has_any(&program, &it.file))
        };
        let search = self.search.get_or_insert_with(|| Search::new(&self.options, &policy));
        let wanted = match self.only {
            Some(Evidence::Static) => Paths::default(),
            _ => search.paths.clone(),
        };
        let is_put_off = self.reading.put_off(&program, &wanted, can_start_empty);
        if !is_put_off && self.reading.update(&self.options.root, wanted) {
            self.idle_patterns = None;
        }
        let (reports, unfinished) = (&self.reading.reports, self.reading.unfinished(&self.options.policy));

        let is_placed;
        (snapshot.findings, is_placed) = match &self.focus {
            Some(origins) => {
                let is_wanted = |crash: &Crash| origins.contains(&crash.origin);
                (analysis::findings_among(&program, &policy, &reports.crashes, &is_wanted), true)
            }
            None if is_put_off => (Vec::new(), false),
            None => self.placing.findings(&program, &policy, reports, can_start_empty),
        };
        snapshot.lacks_crashes = is_put_off || self.placing.lacks_crashes();

        // The spans of these warnings are in the text of the policy in force. The open files do not wait for them.
        let is_starting = is_put_off || self.statics.is_starting() || self.placing.is_starting();
        let judges_policy = is_current && unfinished.is_none() && !is_starting;
        if judges_policy {
            let idle = self.idle_patterns.get_or_insert_with(|| {
                rules::idle_patterns(&self.options, &policy, &program, &reports.crashes, coverage.as_ref())
            });
            snapshot
                .problems
                .extend(idle.unused.iter().chain(&idle.misspelt).chain(&search.warnings).cloned());
            if let Some(coverage) = &mut coverage {
                coverage.has_misspelt_interface = !idle.misspelt.is_empty();
            }
            snapshot.problems.sort_by_key(|problem| problem.span);
        }
        snapshot.problems.extend(search.errors.iter().chain(&unfinished).chain(&reports.problems).cloned());
        snapshot.evidence_paths = if is_put_off { Vec::new() } else { search.watched() };
        let mut is_whole = self.only.is_none() && unfinished.is_none() && is_placed;
        if let Some(coverage) = &mut coverage {
            let is_crashed =
                |name: &str| unread::has_crash(&policy, name, &reports.crashes, &snapshot.findings);
            coverage.uncrossed.retain(|it| judges_policy && !is_crashed(&it.compartment));
        }
        if let Some((statics, is_complete)) = statics {
            is_whole &= is_complete;
            analysis::mark_gaps(&mut snapshot.findings, &statics);
            if shows_statics {
                snapshot.findings = analysis::confirm(snapshot.findings, statics);
            }
        }
        snapshot.findings.iter_mut().for_each(|it| it.note_isolation(&policy));
        let project = (&*self.options.root, &program, &*policy);
        record::apply(&records, project, &reports.crashes, &mut snapshot.findings);
        snapshot.problems.extend(unreadable);
        snapshot.evidence_paths.push(self.options.root.join(record::FOLDER));
        snapshot.findings.retain(|finding| self.only.is_none_or(|only| finding.evidence == only));
        let root = &self.options.root;
        snapshot.problems.extend(suppress::apply(root, &program, &mut snapshot.findings, is_whole));
        // A fix is tried out on the finding itself, which a mitigation leaves as it is.
        if !self.is_fork {
            crate::contain::mark(&program, &mut snapshot.findings);
        }
        snapshot.problems.extend(unread::problems(&self.options, &program, coverage.as_ref()));
        snapshot.coverage = coverage;
        snapshot.project = Some((policy, program));
        snapshot.origin = self.fork();
        snapshot
    }
}

pub fn has_c_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "c" || extension == "h")
}
