//! The project's C files, and the way from a name or a place to a parsed function.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use dashmap::DashMap;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::Settings;
use super::files::{Files, can_include, shared_prefix};
use super::function::Function;
use super::include::Include;
use super::name::Name;
use super::preprocess::{Build, Context, Environment, Headers};
use super::source::Source;
use super::syntax;
use super::unit::Unit;
use crate::paths::{is_c, is_c_header, is_c_unit};
use crate::text::{Span, Text};

/// Up to this many files keep their texts and outlines after the lexical pass. A larger project needs few of them again.
const FEW_FILES: usize = 300;

/// Parsed on demand. A clone is cheap, and shares all that has been parsed.
#[derive(Clone)]
pub struct Program {
    files: Arc<Files>,
    headers: Arc<Headers>,
    units: Arc<DashMap<UnitKey, Arc<Parsed>>>,
    layers: Arc<DashMap<LayerKey, Arc<OnceLock<Arc<Unit>>>>>,
    /// The files that are C only because others include them. It is set once every file has its summary.
    included: Arc<OnceLock<Vec<Arc<Source>>>>,
    /// Where it is set, a search of the project looks at no other files.
    searched: Option<Arc<[Arc<Source>]>>,
}

/// A file and, where some branch had to be forced, the start of that branch.
type UnitKey = (Name, Option<u32>);
/// The flags, and the headers that a file starts with.
type LayerKey = (Build, Vec<Name>);
/// Filled by the first thread that asks, while the others wait.
type Slot = Arc<OnceLock<Option<Arc<Function>>>>;

#[derive(Default)]
struct Parsed {
    unit: OnceLock<Arc<Unit>>,
    functions: DashMap<(usize, Name), Slot>,
    /// The functions that macros write, each with its item.
    written: OnceLock<Vec<(usize, Name)>>,
}

/// A function that a macro writes.
pub struct Written {
    pub name: Name,
    /// The item with the macro's call.
    pub item: Span,
    /// `None` if it cannot be parsed.
    pub function: Option<Arc<Function>>,
}

impl Unit {
    /// Whether `name` is a macro at the end of the translation unit.
    pub fn is_macro(&self, name: Name) -> bool {
        self.environment.is_macro(name)
    }
}

impl Program {
    /// Lists the C sources and headers under `root`, and reads none of them yet.
    pub fn new(root: &Path, settings: &Settings) -> Self {
        Self {
            files: Arc::new(Files::new(root, &settings.report_folders)),
            headers: Arc::new(Headers::new(root, settings)),
            units: Arc::default(),
            layers: Arc::default(),
            included: Arc::default(),
            searched: None,
        }
    }

    /// Relative to the root.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.files.all().map(|source| source.name.as_str())
    }

    pub fn source(&self, file: &str) -> Option<&Arc<Source>> {
        self.files.c_source(file)
    }

    /// Whether the file's text can matter.
    pub fn is_source(&self, file: &str) -> bool {
        self.files.is_source(file)
    }

    /// The files that are not read as C or C++, and whose names pass `is_wanted`.
    pub fn other_files(&self, is_wanted: impl Fn(&str) -> bool) -> impl Iterator<Item = &Arc<Source>> {
        self.files.others(is_wanted).filter(|it| self.source(&it.name).is_none())
    }

    /// The folders whose files are not known, each with the reason.
    pub fn unlisted_folders(&self) -> &[(String, String)] {
        &self.files.unlisted
    }

    /// The source files that are not the project's, and that the compilation database lists or that are among
    /// `included`. Each has its path from the root.
    pub fn compiled_elsewhere(&self, included: &[Arc<Source>]) -> Vec<(String, Arc<Source>)> {
        self.headers.compiled_elsewhere(&self.files, included)
    }

    /// What the project's files include from outside it, and one file with the macros of all compiler options.
    /// An `#include` line that many files have is looked up from the first alone, so that this needs no file's text.
    pub fn outside_headers(&self, is_skipped: fn(&str) -> bool) -> Vec<Arc<Source>> {
        let (mut seen, mut lines) = (FxHashSet::default(), Vec::new());
        for source in self.summed_up().chain(self.cpp().all()) {
            let new = source.summary().include_lines.iter().filter(|&&it| seen.insert(it));
            lines.push((source, Vec::from_iter(new.filter_map(|it| Include::of(it.as_bytes())))));
        }
        let lines = lines.par_iter().filter(|(_, includes)| !includes.is_empty());
        let found =
            lines.flat_map_iter(|(source, includes)| self.headers.resolve(&self.files, source, includes));
        let outside = found.filter_map(|(name, it)| it.filter(|it| !it.is_in_project && !is_skipped(&name)));
        let first = outside.chain([self.headers.all_options().clone()]).collect();
        self.with_includes(first, |name, header| header.is_in_project || is_skipped(name))
    }

    /// `pending`, and all that those files include in any branch. `is_skipped` gets a header as it is spelled and found.
    pub fn with_includes(
        &self,
        mut pending: Vec<Arc<Source>>,
        is_skipped: impl Fn(&str, &Source) -> bool + Sync,
    ) -> Vec<Arc<Source>> {
        let (mut seen, mut all) = (FxHashSet::default(), Vec::new());
        while !pending.is_empty() {
            pending.retain(|source| seen.insert(source.name));
            let includes = pending.par_iter().flat_map_iter(|source| self.includes(source));
            let next = includes.filter_map(|(name, it)| it.filter(|it| !is_skipped(&name, it))).collect();
            all.extend(std::mem::replace(&mut pending, next));
        }
        all
    }

    /// The files whose base name is that of `path`, in any letter case.
    pub fn namesakes(&self, path: &str) -> impl Iterator<Item = &Arc<Source>> + use<'_> {
        self.files.namesakes(path)
    }

    pub fn cpp(&self) -> &super::cpp::CppFiles {
        &self.files.cpp
    }

    pub fn text(&self, file: &str) -> Option<Text> {
        self.c_or_cpp(file)?.shared_text().cloned()
    }

    fn c_or_cpp(&self, file: &str) -> Option<&Arc<Source>> {
        self.is_source(file).then(|| self.files.get(file)).flatten().or_else(|| self.cpp().get(file))
    }

    /// Replaces or adds a file's text. `None` goes back to what the disk now holds.
    pub fn set_text(&mut self, file: &str, text: Option<Text>) {
        if !self.is_source(file) {
            return;
        }
        let files = Arc::make_mut(&mut self.files);
        let is_new = if text.is_some() || files.root.join(file).is_file() {
            files.insert(file, text)
        } else {
            files.remove(file);
            false
        };
        // A new header can change what any `#include` finds.
        let is_unaffected = |unit: &OnceLock<Arc<Unit>>| {
            !is_new && unit.get().is_some_and(|unit| unit.sources().all(|source| source.name != file))
        };
        let kept = self.units.iter().filter(|entry| is_unaffected(&entry.value().unit));
        self.units = Arc::new(kept.map(|entry| (*entry.key(), entry.value().clone())).collect());
        let kept = self.layers.iter().filter(|entry| is_unaffected(entry.value()));
        self.layers = Arc::new(kept.map(|entry| (entry.key().clone(), entry.value().clone())).collect());
        self.included = Arc::default();
    }

    /// A clone that keeps nothing alive that was parsed.
    pub fn unparsed(&self) -> Self {
        Self { units: Arc::default(), layers: Arc::default(), ..self.clone() }
    }

    /// A clone whose searches read only `sources` and the project's headers that they include.
    pub fn confined_to(&self, sources: &[&Arc<Source>]) -> Self {
        let units = Vec::from_iter(sources.iter().map(|source| self.unit_of(source)));
        let read = units.iter().flat_map(|unit| unit.sources()).filter(|it| it.is_in_project);
        let by_name = BTreeMap::from_iter(read.map(|it| (it.name, it.clone())));
        Self { searched: Some(by_name.into_values().collect()), ..self.clone() }
    }

    pub fn is_confined(&self) -> bool {
        self.searched.is_some()
    }

    /// Whether nothing has changed since one was cloned from the other.
    pub fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.files, &other.files)
    }

    /// The files that are new, or have been given a text, since `earlier` was cloned from this.
    pub fn changed_since<'a>(&'a self, earlier: &Self) -> impl Iterator<Item = &'a Arc<Source>> {
        self.files
            .all()
            .filter(|source| !earlier.source(&source.name).is_some_and(|it| Arc::ptr_eq(it, source)))
    }

    pub fn comments(&self, file: &str) -> Vec<Span> {
        self.c_or_cpp(file).map(|source| source.comments(source.whole()).collect()).unwrap_or_default()
    }

    /// Every name that some file declares, defines or calls as a function.
    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        let summaries = self.summed_up().map(|source| source.summary());
        summaries
            .flat_map(|summary| summary.mentioned.iter().chain(&summary.defined))
            .map(|name| name.as_str())
    }

    /// The files that were needed and had to be left out, each with the reason.
    pub fn refused(&self) -> Vec<(PathBuf, String)> {
        let sources = self.files.all().filter_map(|it| Some((it.path.clone(), it.refusal()?)));
        let units = self.units.iter().filter_map(|it| it.unit.get().cloned());
        let cut = units.filter_map(|it| Some((it.main().source.path.clone(), it.environment.refusal()?)));
        sources.chain(BTreeMap::from_iter(cut)).chain(self.headers.refusal()).collect()
    }

    /// The files whose names are not UTF-8, and so are not those on disk.
    pub fn misnamed(&self) -> impl Iterator<Item = &Arc<Source>> {
        self.files.all().filter(|it| it.name.contains('%') && it.path.to_str().is_none())
    }

    /// The files that a search looks at, after one lexical pass over them.
    pub fn summed_up(&self) -> impl Iterator<Item = &Arc<Source>> {
        let all = self.searched.is_none().then(|| self.sum_up_all());
        all.into_iter().flatten().chain(self.searched.as_deref().unwrap_or_default())
    }

    fn sum_up_all(&self) -> impl Iterator<Item = &Arc<Source>> {
        // Threads of its own, since a pool's worker that waits here could be handed a task that waits here too.
        let included = self.included.get_or_init(|| {
            let missing: Vec<_> = self.files.all().filter(|source| !source.has_summary()).collect();
            let next = AtomicUsize::new(0);
            let work = || {
                while let Some(source) = missing.get(next.fetch_add(1, Ordering::Relaxed)) {
                    if missing.len() <= FEW_FILES {
                        source.shared_text();
                    }
                    source.summary();
                }
            };
            std::thread::scope(|scope| {
                for _ in 1..rayon::current_num_threads().min(missing.len()) {
                    scope.spawn(work);
                }
                work();
            });
            self.find_included()
        });
        self.files.all().chain(included)
    }

    fn find_included(&self) -> Vec<Arc<Source>> {
        let (mut pending, mut seen, mut found) =
            (Vec::from_iter(self.files.all()), BTreeSet::new(), BTreeMap::new());
        while let Some(source) = pending.pop() {
            // `<memory>` is not the project's script of that name.
            let fragments =
                source.summary().fragments.iter().filter(|it| it.is_quoted || it.name.contains('.'));
            for include in fragments.filter(|it| !is_c(&it.name) && seen.insert(&it.name)) {
                let files = self.files.include(&include.name);
                pending.extend(files.filter(|&it| found.insert(it.name, it.clone()).is_none()));
            }
        }
        found.into_values().collect()
    }

    /// The first file that includes `source` other than as a header: under another ending, or inside a function.
    pub fn includer(&self, source: &Source) -> Option<&Arc<Source>> {
        let includes =
            |it: &Source| it.summary().fragments.iter().any(|it| can_include(&it.name, &source.name));
        self.sum_up_all().find(|it| it.name != source.name && includes(it))
    }

    pub fn files_defining(&self, name: Name) -> impl Iterator<Item = &Arc<Source>> {
        self.summed_up().filter(move |source| source.summary().defined.contains(&name))
    }

    /// The files that call, declare or define the function.
    pub fn files_mentioning(&self, name: Name) -> impl Iterator<Item = &Arc<Source>> {
        self.summed_up().filter(move |source| source.summary().mentioned.contains(&name))
    }

    /// The function that a call of `name` in `caller` reaches, if its source is in the project.
    pub fn definition(&self, name: Name, caller: &Function) -> Option<Arc<Function>> {
        let own = caller.unit.sources().filter(|source| source.is_in_project && source.defines(name));
        if let Some(source) = own.last() {
            return self.function(source, name, None);
        }
        // The project's own `strlen` or `getopt` is there for systems that lack one.
        if caller.unit.object(name).is_some_and(|object| !object.declared_in.is_in_project) {
            return None;
        }
        match self.exporter(name, &caller.source) {
            Some(source) => self.function(source, name, None),
            None => self.written_functions(&caller.source, |own, _| own == name).pop()?.function,
        }
    }

    /// Of the files that define the function, and not as `static`, the nearest to `near`.
    pub fn exporter(&self, name: Name, near: &Source) -> Option<&Arc<Source>> {
        let files = self.files_defining(name).filter(|source| source.exports(name));
        files.min_by_key(|source| std::cmp::Reverse(shared_prefix(&source.name, &near.name)))
    }

    /// The functions that macros write at the file scope of `source`, and that `is_wanted` takes by name and item.
    pub fn written_functions(
        &self,
        source: &Arc<Source>,
        is_wanted: impl Fn(Name, Span) -> bool,
    ) -> Vec<Written> {
        let (parsed, unit) = self.unit(source, None);
        let all = parsed.written.get_or_init(|| syntax::written_functions(&unit)).iter();
        let all = all.map(|&(index, name)| (index, name, source.outline().items[index].span));
        let parse =
            |(index, name, item)| Written { name, item, function: self.parse(source, index, name, None) };
        all.filter(|&(_, name, item)| is_wanted(name, item)).map(parse).collect()
    }

    /// The function called `name` in `source`. Of several, in the branches of a conditional, it takes
    /// the one that holds the offset `focus`, or else the one that is compiled.
    pub fn function(&self, source: &Arc<Source>, name: Name, focus: Option<u32>) -> Option<Arc<Function>> {
        let outline = source.outline();
        let focused = focus.and_then(|offset| outline.item_at(offset));
        let named: Vec<usize> = source.functions_named(name).map(|it| it.item).collect();
        let is_active =
            |&item: &usize| self.unit(source, None).1.main().is_active(outline.items[item].span.end - 1);
        let chosen = focused.filter(|item| named.contains(item)).or(named.iter().copied().find(is_active));
        match chosen.or(named.first().copied()) {
            Some(item) => self.parse(source, item, name, focus),
            // A macro may write the function, or give it another name in the binary.
            None => focused.and_then(|it| self.parse(source, it, name, focus)).or_else(|| {
                let unit = self.unit_of(source);
                let mut renamed =
                    source.functions().filter(|it| unit.environment.is_macro(Name::from(&it.name)));
                renamed.find_map(|it| self.parse(source, it.item, name, None))
            }),
        }
    }

    /// Each header that `source` includes in any branch, as it is spelled and as it is found.
    pub fn includes(&self, source: &Source) -> Vec<(String, Option<Arc<Source>>)> {
        self.headers.resolve(&self.files, source, source.includes())
    }

    /// The file as the compiler would see it.
    pub fn unit_of(&self, source: &Arc<Source>) -> Arc<Unit> {
        self.unit(source, None).1
    }

    /// The function whose text holds `offset`.
    pub fn function_at(&self, source: &Arc<Source>, offset: u32) -> Option<Arc<Function>> {
        let item = source.outline().item_at(offset)?;
        let name = source.slice(source.outline().items[item].function?);
        self.parse(source, item, Name::from(&name), Some(offset))
    }

    fn parse(
        &self,
        source: &Arc<Source>,
        item: usize,
        name: Name,
        focus: Option<u32>,
    ) -> Option<Arc<Function>> {
        let parse_forcing = |offset: Option<u32>| {
            let (parsed, unit) = self.unit(source, offset);
            let slot = parsed.functions.entry((item, name)).or_default().clone();
            slot.get_or_init(|| syntax::function(&unit, item, name).map(Arc::new)).clone()
        };
        let head = source.outline().items[item];
        let head = head.function.map_or(head.span.end - 1, |name| name.start);
        let function =
            parse_forcing(Some(head).filter(|&head| !self.unit(source, None).1.main().is_active(head)))?;
        let is_dropped = |&at: &u32| function.dropped.iter().any(|span| span.start <= at && at < span.end);
        focus.filter(is_dropped).and_then(|offset| parse_forcing(Some(offset))).or(Some(function))
    }

    fn unit(&self, source: &Arc<Source>, forced: Option<u32>) -> (Arc<Parsed>, Arc<Unit>) {
        let forced = forced.and_then(|offset| source.outline().branch_around(offset));
        let parsed = self.units.entry((source.name, forced)).or_default().clone();
        let unit = parsed.unit.get_or_init(|| Arc::new(self.new_unit(source, forced))).clone();
        (parsed, unit)
    }

    fn new_unit(&self, source: &Arc<Source>, forced: Option<u32>) -> Unit {
        let build = self.headers.build(source);
        let context = Context { headers: &self.headers, files: &self.files, build: &build };
        // A fragment relies on the macros and declarations of the file that includes it.
        if !is_c_unit(&source.name)
            && !is_c_header(&source.name)
            && self.source(&source.name).is_some()
            && let Some(includer) = self.includer(source).filter(|it| is_c_unit(&it.name))
        {
            let base = self.unit_of(includer);
            return Unit::new(
                Environment::above(base.environment.clone(), context, source, forced, None),
                Some(base),
            );
        }
        let layer = |headers: &[Name], new: &dyn Fn() -> Unit| {
            let slot = self.layers.entry((build.clone(), headers.to_vec())).or_default().clone();
            slot.get_or_init(|| Arc::new(new())).clone()
        };
        let mut headers = Vec::new();
        let mut base = layer(&headers, &|| Unit::new(Environment::predefined(context), None));
        let lowest = base.environment.clone();
        let mut share = |header: &Arc<Source>| {
            headers.push(header.name);
            let read = || Environment::above(base.environment.clone(), context, header, None, None);
            base = layer(&headers, &|| Unit::new(read(), Some(base.clone())));
            base.environment.clone()
        };
        let environment = Environment::above(lowest, context, source, forced, Some(&mut share));
        Unit::new(environment, Some(base))
    }
}
