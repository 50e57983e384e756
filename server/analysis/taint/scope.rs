//! One attack's view of the program: the victim's functions, and which of their calls are crossings.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dashmap::DashMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::body::Body;
use super::dispatch::Dispatch;
use super::fact::{Fact, Outcome};
use super::limits::{LIMITS, Limits};
use super::walk::walk;
use crate::analysis::interface::Interface;
use crate::c::{ExprId, Function, Name, Point, Root, Source, Word, shared_prefix};
use crate::init::is_standard_header;
use crate::policy::Policy;
use crate::text::Span;

/// Fewer functions than this are not worth handing to other threads.
const FEW_READERS: usize = 2;

/// How much of the program a run analyses. The default is all of it.
#[derive(Default)]
pub struct Extent<'a> {
    /// If set, only the functions in these spans of these files are read.
    pub focus: Option<&'a [(Name, Span)]>,
    /// The boundaries in the focus whose values are not followed, because no edit concerns them.
    pub spared: FxHashSet<(Name, Span)>,
    /// Whether to leave out the values and uses that would take long to follow or to prove.
    pub is_hasty: bool,
    /// Once this flag is set, the run stops early, and its findings must be thrown away.
    pub is_cancelled: Option<&'a AtomicBool>,
}

impl Extent<'_> {
    pub(super) fn holds(&self, file: Name, offset: u32) -> bool {
        let is_in = |(own, span): &(Name, Span)| *own == file && span.start <= offset && offset < span.end;
        self.focus.is_none_or(|focus| focus.iter().any(is_in))
    }

    pub(super) fn is_cancelled(&self) -> bool {
        self.is_cancelled.is_some_and(|flag| flag.load(Ordering::Relaxed))
    }
}

/// Indexed functions, by the address of the parsed function, which each keeps alive.
pub type Bodies = DashMap<usize, Arc<Body>, FxBuildHasher>;

/// What the analysis of one attack direction caches for its next run.
#[derive(Clone, Default)]
pub struct Kept {
    /// A function that no edit has touched keeps its summaries.
    pub bodies: Bodies,
    /// The interface functions that the project names.
    pub entries: Option<Vec<Name>>,
    /// The headers from outside the project, whose macros can call those functions.
    pub outside_headers: Option<Arc<[Arc<Source>]>>,
}

/// A function that may spell some word: its file, and the offset of its name there.
type Reader = (Arc<Source>, u32);

pub struct Scope<'a> {
    pub policy: &'a Policy,
    pub interface: &'a Interface<'a>,
    pub extent: &'a Extent<'a>,
    pub bodies: Bodies,
    pub dispatch: Dispatch,
    pub outside_headers: Arc<[Arc<Source>]>,
    earlier: Kept,
    /// The victim's files that this run analyses.
    files: Vec<Arc<Source>>,
    /// The files whose macros can hide a word: the victim's `.c` files and all of the project's headers.
    with_macros: Vec<Arc<Source>>,
    readers: DashMap<Word, Arc<[Reader]>, FxBuildHasher>,
}

impl<'a> Scope<'a> {
    pub fn new(policy: &'a Policy, interface: &'a Interface<'a>, extent: &'a Extent, earlier: Kept) -> Self {
        let victims = interface.program.summed_up().filter(|it| interface.attack.is_victims(it));
        let is_wanted = |source: &&Arc<Source>| {
            extent.focus.is_none_or(|focus| focus.iter().any(|(file, _)| *file == source.name))
                && (policy.analysis.tests || !source.is_test())
        };
        let files: Vec<_> = victims.filter(is_wanted).cloned().collect();
        let headers = interface.program.summed_up().filter(|it| !it.name.ends_with(".c"));
        let with_macros: Vec<_> =
            headers.chain(files.iter().filter(|it| it.name.ends_with(".c"))).cloned().collect();
        let outside_headers = match &earlier.outside_headers {
            // The search reads much, so an edit's first findings do not wait for it.
            known if extent.focus.is_some() => known.clone().unwrap_or_default(),
            _ => interface.program.outside_headers(is_standard_header).into(),
        };
        with_macros.par_iter().with_min_len(16).for_each(|source| _ = source.words());
        Self {
            policy,
            interface,
            extent,
            with_macros,
            outside_headers,
            bodies: Bodies::default(),
            dispatch: Dispatch::default(),
            earlier,
            files,
            readers: DashMap::default(),
        }
    }

    /// The victim's files that this run analyses.
    pub fn files(&self) -> &[Arc<Source>] {
        &self.files
    }

    /// The attacker's interface functions that the project names. With a focus, only the files in it are searched
    /// again, since no other file can have gained a call.
    pub fn entries(&self) -> Vec<Name> {
        match self.earlier.entries.as_ref().filter(|_| self.extent.focus.is_some()) {
            _ if !self.interface.attack.is_outward => Vec::new(),
            Some(known) => [&known[..], &self.interface.entries_in(self.files.iter())].concat(),
            None => {
                self.interface.entries_in(self.interface.program.summed_up().chain(&*self.outside_headers))
            }
        }
    }

    /// Whether `fact` is about a global variable that the functions in focus only test and set.
    pub fn is_idle(&self, body: &Body, fact: &Fact) -> bool {
        let (Some(_), root @ Root::Global(name)) = (self.extent.focus, fact.path.root) else { return false };
        let readers = || self.nearest_readers(Word::Plain(name), &body.function.source, false, &LIMITS[0]).0;
        !body.relies_on(root) && !readers().iter().any(|reader| reader.relies_on(root))
    }

    pub fn body(&self, function: &Arc<Function>) -> Arc<Body> {
        let key = Arc::as_ptr(function) as usize;
        if let Some(known) = self.bodies.get(&key) {
            return known.clone();
        }
        let earlier = self.earlier.bodies.get(&key).map(|it| it.clone());
        let body = earlier.unwrap_or_else(|| Arc::new(Body::new(function.clone())));
        self.bodies.entry(key).or_insert(body).clone()
    }

    /// The outcomes of `fact` from `start` on, computed once for each function.
    pub fn summary(&self, body: &Body, start: Point, fact: &Fact) -> Arc<[Outcome]> {
        let key = (start, fact.clone());
        if let Some(known) = body.summaries.get(&key) {
            return known.clone();
        }
        let outcomes = walk(self.interface, body, start, fact).into();
        body.summaries.entry(key).or_insert(outcomes).clone()
    }

    /// The victim's functions that may spell `word`, themselves or through macros. None is parsed for this.
    pub fn readers(&self, word: Word) -> Arc<[Reader]> {
        if let Some(known) = self.readers.get(&word) {
            return known.clone();
        }
        let (mut words, mut pending) = (FxHashSet::from_iter([word]), vec![word]);
        while let Some(word) = pending.pop() {
            let macros = self.with_macros.iter().flat_map(|source| source.words().macros(word));
            pending.extend(macros.map(Word::Plain).filter(|&it| words.insert(it)));
        }
        let mut readers: Vec<Reader> = Vec::new();
        for source in &self.files {
            let mut starts: Vec<u32> =
                words.iter().flat_map(|&word| source.words().functions(word)).collect();
            starts.retain(|&start| self.extent.holds(source.name, start));
            starts.sort_unstable();
            starts.dedup();
            readers.extend(starts.into_iter().map(|start| (source.clone(), start)));
        }
        self.readers.entry(word).or_insert(readers.into()).clone()
    }

    /// The functions that may spell `word` whose paths are nearest to `near`, and whether those are all that do.
    /// With `is_private`, the word names something `static`, so only `near` itself is searched.
    pub fn nearest_readers(
        &self,
        word: Word,
        near: &Source,
        is_private: bool,
        limits: &Limits,
    ) -> (Vec<Arc<Body>>, bool) {
        let all = self.readers(word);
        let mut readers: Vec<&Reader> =
            all.iter().filter(|(source, _)| !is_private || source.name == near.name).collect();
        readers.sort_by_cached_key(|(source, _)| Reverse(shared_prefix(&source.name, &near.name)));
        let most = if let Word::Field(_) = word { limits.field_readers } else { limits.functions };
        let parse = |(source, start): &&Reader| {
            self.interface.program.function_at(source, *start).map(|function| self.body(&function))
        };
        let bodies: Vec<_> = match readers.len() {
            ..FEW_READERS => readers.iter().filter_map(parse).collect(),
            _ => readers.par_iter().take(most).filter_map(parse).collect(),
        };
        if readers.len() > most {
            tracing::debug!(?word, readers = readers.len(), most, "left out the furthest readers");
        }
        // One that cannot be parsed is left out too.
        let is_all = bodies.len() == readers.len();
        (bodies, is_all)
    }

    /// The interface function that `call` reaches, if it is a crossing.
    pub fn entry_at(&self, function: &Function, call: ExprId) -> Option<Name> {
        self.interface.entries_at(function, call).first().copied()
    }

    /// Whether `name`, in `caller`, is a function of the project's that lies outside the focus.
    pub fn is_out_of_focus(&self, name: Name, caller: &Function) -> bool {
        let is_held = |source: &Arc<Source>| {
            source.functions_named(name).any(|it| self.extent.holds(source.name, it.name_span.start))
        };
        self.extent.focus.is_some()
            && !self.files.iter().any(is_held)
            && (self.interface.is_unread(name, caller)
                || self.interface.program.files_defining(name).next().is_some())
    }
}
