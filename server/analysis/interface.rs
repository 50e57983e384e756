//! Where the victim's code meets the interface. Shared by all crashes of one attack.

use std::sync::{Arc, Mutex, OnceLock};

use dashmap::DashMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::attack::Attack;
use super::cached::{self, Cached};
use super::exiting::{self, Exiting};
use super::layered;
use crate::c::{
    ExprId, ExprKind, Function, Name, Path, Point, Program, Record, Root, Source, Step, Type, Unit, Word,
    shared_prefix, wasm2c,
};
use crate::checks::Contracts;
use crate::checks::proof::{Indexes, Project};
use crate::finding::Crash;
use crate::policy::layer::Contract;
use crate::policy::{Policy, Standing, Stated};
use crate::sync::lock;
use crate::text::Span;

/// The most functions off the stack that are parsed in search of one value.
const MOST_FUNCTIONS: usize = 8;

/// The interface function that a call reaches through a pointer, by the address of the parsed function and the call.
pub type PointerCalls = FxHashMap<(usize, ExprId), Name>;

/// What tells one crossing from the others of its function. `call_marks` computes it.
#[derive(Clone, Default)]
pub struct CallMark {
    /// `None` for the only call of its entry, and for a function's own parameters.
    pub among_calls: Option<String>,
    /// How many calls of the same callee precede it, by which version 1 of baselines tells calls apart.
    pub position: usize,
    /// Another file has a function of the same name with such a crossing.
    pub has_namesake: bool,
}

/// The marks of one function's crossings, by the call. `None` stands for the function's parameters.
pub type CallMarks = FxHashMap<Option<ExprId>, CallMark>;

/// What a dispatch table tells of a function in it.
#[derive(Clone, Default)]
pub struct Listed {
    /// The table's field, or else its name. A contract for that name is one for the function.
    pub slot: Option<Name>,
    /// What its signature there gives.
    pub given: Option<Contract>,
}

pub struct Interface<'a> {
    pub program: &'a Program,
    pub policy: &'a Policy,
    pub attack: Attack<'a>,
    pub contracts: Contracts<'a>,
    indexes: Indexes,
    definitions: DashMap<(Name, Name), Option<Arc<Function>>, FxBuildHasher>,
    /// A field's name, and the interface function that the compartment stores in it.
    hooks: OnceLock<Vec<(Name, Name)>>,
    entries: OnceLock<Vec<Name>>,
    cached: OnceLock<Cached>,
    exiting: OnceLock<Exiting>,
    callers: DashMap<Name, Arc<[Caller]>, FxBuildHasher>,
    ancestries: DashMap<Name, Arc<Ancestry>, FxBuildHasher>,
    /// By the address of the parsed function.
    reentries: DashMap<usize, Arc<[ExprId]>, FxBuildHasher>,
    /// Only static analysis looks for these, and sets them before it follows any value.
    pub pointer_calls: OnceLock<PointerCalls>,
    /// The same, for the addresses of the parsed functions that a macro heads or a dispatch table lists.
    pub listed: OnceLock<FxHashMap<usize, Listed>>,
    /// The functions that may hold a crossing and could not be parsed: the file, the name and its place.
    unparsed: Mutex<Vec<(Name, Name, Span)>>,
    /// The cache of `call_marks`, by the address of the parsed function.
    pub marks: DashMap<usize, Arc<OnceLock<CallMarks>>>,
}

/// A function of the victim's that seems to call some name. It is not parsed yet.
struct Caller {
    source: Arc<Source>,
    name: Span,
    span: Span,
}

/// A function, and all of the victim's that seem to lead to it.
struct Ancestry {
    names: FxHashSet<Name>,
    /// The address of one of them is taken.
    is_pointed_to: bool,
}

impl<'a> Interface<'a> {
    pub fn new(program: &'a Program, policy: &'a Policy, attack: Attack<'a>) -> Self {
        let (contracts, indexes, definitions) =
            (Contracts::new(program, policy), Indexes::default(), DashMap::default());
        let (hooks, entries, cached, callers, ancestries, reentries, pointer_calls, listed, unparsed, marks) =
            Default::default();
        Self {
            program,
            policy,
            attack,
            contracts,
            indexes,
            definitions,
            hooks,
            entries,
            cached,
            exiting: OnceLock::new(),
            callers,
            ancestries,
            reentries,
            pointer_calls,
            listed,
            unparsed,
            marks,
        }
    }

    /// Notes that the function `name` at `span` may hold a crossing, and could not be parsed.
    pub fn note_unparsed(&self, source: &Source, name: Name, span: Span) {
        lock(&self.unparsed).push((source.name, name, span));
    }

    /// Notes that the function whose name starts at `offset` may hold a crossing, and could not be parsed.
    pub fn note_unparsed_at(&self, source: &Source, offset: u32) {
        if let Some(function) = source.function_around(offset) {
            self.note_unparsed(source, Name::from(&function.name), function.name_span);
        }
    }

    pub fn unparsed(&self) -> Vec<(Name, Name, Span)> {
        lock(&self.unparsed).clone()
    }

    /// The policy's contracts for the entry `name`. With no `call`, that is `function` itself.
    pub fn stated_for(
        &self,
        function: &Function,
        call: Option<ExprId>,
        name: Name,
    ) -> impl Iterator<Item = &'a Stated> + use<'a> {
        let (policy, slot) = (self.policy, self.listing(function, call).and_then(|it| it.slot));
        policy.contracts.iter().filter(move |it| it.is_of(&name) || slot.is_some_and(|own| it.is_of(&own)))
    }

    fn listing(&self, function: &Function, call: Option<ExprId>) -> Option<&Listed> {
        self.listed.get().filter(|_| call.is_none())?.get(&address(function))
    }

    /// The attacker's interface functions that `call` may reach, by name, through a table of hooks or through a pointer.
    pub fn entries_at(&self, function: &Function, call: ExprId) -> Vec<Name> {
        let ExprKind::Call { mut callee, .. } = function[call].kind else { return Vec::new() };
        if !self.attack.is_outward {
            return Vec::new();
        }
        if let Some(name) = function.callee(call) {
            // A header may rename the function, and the policy name either spelling.
            let exports = |name: &str| self.attack.compartment.exports(name);
            let is_entry = exports(&name) || (function[callee].is_spelled && exports(&function.text(callee)));
            let is_own = || {
                function.source.defines(name)
                    && function.unit.compiles(name)
                    && self.is_received(name, None).is_none()
            };
            return if is_entry && !is_own() { vec![name] } else { Vec::new() };
        }
        if let Some(&entry) = self.pointer_calls.get().and_then(|it| it.get(&(address(function), call))) {
            return vec![entry];
        }
        while let ExprKind::Deref(inner) | ExprKind::Cast(_, inner) = function[callee].kind {
            callee = inner;
        }
        let ExprKind::Member { field, .. } = function[callee].kind else { return Vec::new() };
        self.hooks().iter().filter(|(hook, _)| *hook == field).map(|(_, entry)| *entry).collect()
    }

    /// The function that a call of `name` in `caller` reaches, on either side, if the project has its source.
    pub fn definition(&self, name: Name, caller: &Function) -> Option<Arc<Function>> {
        let key = (caller.source.name, name);
        if let Some(known) = self.definitions.get(&key) {
            return known.clone();
        }
        let definition = self.program.definition(name, caller);
        self.definitions.entry(key).or_insert(definition).clone()
    }

    /// The type of what the attacker can write through an argument of `call`, if that is a crossing.
    pub fn written(&self, function: &Function, call: ExprId, argument: usize) -> Option<Type> {
        let unit = &function.unit;
        let passed = function.uncast(function.arguments(call)[argument]);
        let target = unit.pointee(&function.type_of(passed))?;
        // A module reaches nothing of the host's, and its instance is the runtime's.
        let entry =
            *self.entries_at(function, call).first().filter(|_| !self.attack.compartment.is_wasm2c())?;
        if self.is_trusted(function, Some(call), Some(argument)) {
            return None;
        } else if self.is_received(entry, Some(argument)).is_some() {
            return Some(target);
        }
        let declared = function.signature(call).and_then(|it| unit.pointee(it.parameters.get(argument)?));
        let is_context = declared.as_ref().is_none_or(|it| unit.resolve(it) == Type::Void)
            && (passes_function(function, call)
                || unit.record(&target).is_some_and(|it| !self.is_filled(function, call, passed, &it)));
        let is_constant = matches!(declared, Some(Type::Const(_))) || matches!(target, Type::Const(_));
        // Bytes do no harm as they are, but the victim can take them for a number, a struct or a string.
        ((unit.is_integer(&target) || can_do_harm(unit, &target)) && !is_constant && !is_context)
            .then_some(target)
    }

    /// Whether a struct that goes through a `void *` is there to be filled. Otherwise it is the victim's context,
    /// which the attacker only keeps and hands back.
    fn is_filled(&self, function: &Function, call: ExprId, passed: ExprId, record: &Record) -> bool {
        let unit = &function.unit;
        let size =
            unit.pointee(&function.type_of(passed)).and_then(|it| unit.layout(&it)).map(|it| it.size.into());
        let is_size = |&it: &ExprId| {
            size.is_some() && function.constant(it) == size && function.text(it).contains("sizeof")
        };
        let has_callback =
            || function.calls().any(|it| self.is_crossing(function, it) && passes_function(function, it));
        function.arguments(call).iter().any(is_size)
            || self.attack.knows_record(unit, record)
            || (is_blank_local(function, passed) && !has_callback())
    }

    /// Whether a call of `name` can run code of the victim's: its own function, or the attacker's, which can call back.
    pub fn may_run_victim(&self, name: Name) -> bool {
        self.may_call_back(name) || self.program.files_defining(name).next().is_some()
    }

    /// The calls of `function` during which code of the victim's can run.
    pub fn reentries(&self, function: &Function) -> Arc<[ExprId]> {
        let known = self.reentries.get(&address(function)).map(|it| it.clone());
        known.unwrap_or_else(|| {
            let may_run = |&call: &ExprId| {
                function.callee(call).is_none_or(|it| self.may_run_victim(it)) || function.passes_code(call)
            };
            let calls = function.calls().filter(may_run).collect();
            self.reentries.entry(address(function)).or_insert(calls).clone()
        })
    }

    /// A function that only takes in a message runs no code of the attacker's.
    fn may_call_back(&self, name: Name) -> bool {
        self.attack.compartment.exports(&name) && self.is_received(name, None).is_none()
    }

    /// Whether a file that has not been read yet may define the function.
    pub fn is_unread(&self, name: Name, caller: &Function) -> bool {
        let program = self.program;
        program.is_confined()
            && caller.unit.object(name).is_none_or(|it| it.declared_in.is_in_project)
            && program.files_defining(name).next().is_none()
    }

    pub fn cached(&self) -> &Cached {
        self.cached.get_or_init(|| cached::find(self.program, self.attack))
    }

    /// Every interface function that the project names.
    pub fn entries(&self) -> &[Name] {
        self.entries.get_or_init(|| self.entries_in(self.program.summed_up()))
    }

    /// The interface functions that `sources` name, sorted.
    pub fn entries_in<'s>(&self, sources: impl Iterator<Item = &'s Arc<Source>>) -> Vec<Name> {
        let names = FxHashSet::from_iter(sources.flat_map(|it| it.mentioned().chain(it.defined())));
        let mut entries = Vec::from_iter(names.into_iter().filter(|it| self.attack.compartment.exports(it)));
        entries.sort_unstable();
        entries
    }

    /// The fields through which the victim calls the compartment.
    pub fn hook_fields(&self) -> impl Iterator<Item = Name> {
        self.hooks().iter().map(|(field, _)| *field)
    }

    /// The interface function that the compartment stores in a field of this name.
    pub fn hooked_to(&self, field: &str) -> Option<Name> {
        self.hooks().iter().find(|it| it.0 == field).map(|it| it.1)
    }

    /// Finds `.field = entry` and `->field = entry` in the compartment's own files.
    fn hooks(&self) -> &[(Name, Name)] {
        self.hooks.get_or_init(|| {
            let compartment = self.attack.compartment;
            let own = self.program.summed_up().filter(|source| compartment.holds_source(&source.name));
            let own = own.filter(|source| source.defined().any(|name| compartment.exports(&name)));
            own.flat_map(|source| source.hooks())
                .filter(|(_, entry)| compartment.exports(entry))
                .copied()
                .collect()
        })
    }

    /// The victim's functions that call one of `names` and also spell `word`, the nearest to `near` first.
    pub fn callers(&self, names: &[Name], word: &str, near: &str) -> Vec<Arc<Function>> {
        let hooks = self.hooks().iter().filter(|(_, entry)| names.contains(entry)).map(|(hook, _)| hook);
        let lists: Vec<_> = names.iter().chain(hooks).map(|&name| self.callers_of(name)).collect();
        let mut callers: Vec<&Caller> = lists.iter().flat_map(|list| list.iter()).collect();
        callers.retain(|caller| spells(&caller.source, caller.span, word));
        callers.sort_by_key(|it| {
            (std::cmp::Reverse(shared_prefix(&it.source.name, near)), it.source.name, it.name)
        });
        callers.dedup_by_key(|caller| (caller.source.name, caller.name));
        let parse = |caller: &&Caller| self.program.function_at(&caller.source, caller.name.start);
        callers.iter().take(MOST_FUNCTIONS).filter_map(parse).collect()
    }

    /// Whether the address of the function `name` of `source` seems to be taken in a function that calls an entry.
    pub fn is_handed_over(&self, source: &Source, name: Name) -> bool {
        let hands_over = |it: &Caller| it.source.takes_address(name) && spells(&it.source, it.span, &name);
        self.attack.is_outward
            && source.defines(name)
            && self.entries().iter().any(|&entry| self.callers_of(entry).iter().any(hands_over))
    }

    /// Such functions that spell `word`, in the files that call an entry, the nearest to `near` first.
    pub fn callbacks_spelling(&self, word: &str, near: &str) -> Vec<Arc<Function>> {
        let files = self.entries().iter().flat_map(|&it| self.program.files_mentioning(it));
        let mut files = Vec::from_iter(files.filter(|it| self.attack.is_victims(it)));
        files.sort_by_key(|it| (std::cmp::Reverse(shared_prefix(&it.name, near)), it.name));
        files.dedup_by_key(|it| it.name);
        let own = files.into_iter().flat_map(|source| source.functions().map(move |it| (source, it)));
        let found = own.filter(|(source, it)| {
            let name = Name::from(&it.name);
            source.takes_address(name) && spells(source, it.span, word) && self.is_handed_over(source, name)
        });
        found
            .take(MOST_FUNCTIONS)
            .filter_map(|(source, it)| self.program.function_at(source, it.name_span.start))
            .collect()
    }

    /// For a crash with no frame of the victim's: where the types of its altered calls can be looked up.
    pub fn units_declaring(&self, crash: &Crash) -> Vec<Arc<Unit>> {
        let altered = crash.crossings.iter().rfind(|crossing| !crossing.alterations.is_empty());
        let files =
            altered.into_iter().flat_map(|it| self.program.files_mentioning(Name::from(&it.function)));
        files.take(2).map(|source| self.program.unit_of(source)).collect()
    }

    fn ancestry(&self, name: Name) -> Arc<Ancestry> {
        if let Some(known) = self.ancestries.get(&name) {
            return known.clone();
        }
        let (mut names, mut pending) = (FxHashSet::from_iter([name]), vec![name]);
        while let Some(callee) = pending.pop() {
            let callers = self.callers_of(callee);
            let found = callers.iter().map(|it| Name::from(&it.source.slice(it.name)));
            pending.extend(found.filter(|&it| names.insert(it)));
        }
        let is_taken = |&name: &Name| self.program.files_mentioning(name).any(|it| it.takes_address(name));
        let ancestry = Arc::new(Ancestry { is_pointed_to: names.iter().any(is_taken), names });
        self.ancestries.insert(name, ancestry.clone());
        ancestry
    }

    fn callers_of(&self, name: Name) -> Arc<[Caller]> {
        if let Some(known) = self.callers.get(&name) {
            return known.clone();
        }
        let files = self.program.files_mentioning(name).filter(|source| self.attack.is_victims(source));
        let callers: Arc<[Caller]> = files
            .flat_map(|source| {
                let all = source.functions().map(|it| Caller {
                    source: source.clone(),
                    name: it.name_span,
                    span: it.span,
                });
                all.filter(|caller| spells(source, caller.span, &name))
            })
            .collect();
        self.callers.insert(name, callers.clone());
        callers
    }
}

impl Project for Interface<'_> {
    fn contracts(&self) -> &Contracts<'_> {
        &self.contracts
    }

    fn indexes(&self) -> &Indexes {
        &self.indexes
    }

    fn is_crossing(&self, function: &Function, call: ExprId) -> bool {
        !self.entries_at(function, call).is_empty()
    }

    fn is_attacker(&self, function: &Function, expr: ExprId) -> bool {
        let name = match function[expr].kind {
            ExprKind::Global(name) => Some(name),
            _ => function.callee(expr),
        };
        self.attack.compartment.isolation.is_some()
            && name.is_some_and(|it| it == self.attack.compartment.owner())
            && self.attack.isolation(self.program).is_some()
    }

    fn contract(&self, function: &Function, call: Option<ExprId>) -> Option<&Contract> {
        let name = call.map_or(Some(function.name), |it| function.callee(it))?;
        let layer = self.attack.compartment.layer.as_ref().filter(|_| self.attack.is_outward);
        let enforced = layer.and_then(|layer| match call {
            Some(call) => {
                layered::wrapper(layer, (&function.source, &function.unit), function[call].span.start, name)
            }
            None => layered::callback(layer, function),
        });
        enforced
            .or_else(|| self.stated_for(function, call, name).find_map(|it| it.given.as_ref()))
            .or_else(|| self.listing(function, call)?.given.as_ref())
    }

    fn is_trusted(&self, function: &Function, call: Option<ExprId>, parameter: Option<usize>) -> bool {
        self.standing(function, call, parameter) == Some(Standing::Trusted)
    }

    fn protects_memory(&self) -> bool {
        self.attack.compartment.protects_memory()
    }

    fn protects_availability(&self) -> bool {
        self.attack.compartment.protects_availability()
    }

    fn is_on_platform(&self) -> bool {
        self.attack.compartment.is_on_platform()
    }

    fn is_wasm2c(&self) -> bool {
        self.attack.compartment.is_wasm2c()
    }

    fn memory_field(&self, function: &Function, expr: ExprId) -> Option<Name> {
        self.is_wasm2c().then(|| cached::memory_field(self.cached(), function, expr))?
    }

    fn caches_memory(&self) -> bool {
        !self.cached().is_empty()
    }

    fn is_written(&self, function: &Function, call: ExprId, argument: usize) -> bool {
        self.written(function, call, argument).is_some()
    }

    fn is_entry(&self, function: &Function) -> bool {
        self.listed.get().is_some_and(|it| it.contains_key(&address(function)))
            || self.attack.enters(&function.source, function.name)
            || (self.is_wasm2c() && wasm2c::module_prefix(&function.name).is_some())
    }

    fn callee(&self, function: &Function, call: ExprId) -> Option<Arc<Function>> {
        self.definition(function.callee(call)?, function).filter(|it| self.attack.is_victims(&it.source))
    }

    fn calls_of(&self, function: &Function) -> Vec<(Arc<Function>, ExprId)> {
        let (name, source) = (function.name, &function.source);
        let is_private = source.name.ends_with(".c") && !source.exports(name);
        let callers = if is_private {
            self.spelling(function, Word::Plain(name))
        } else {
            self.callers(&[name], &name, &source.name)
        };
        let is_this =
            |caller: &Function| self.definition(name, caller).is_some_and(|it| it.source.name == source.name);
        let callers = callers.iter().filter(|it| !it.source.is_test() && it.name != name && is_this(it));
        callers
            .flat_map(|own| {
                own.calls().filter(|&it| own.callee(it) == Some(name)).map(|it| (own.clone(), it))
            })
            .collect()
    }

    fn spelling(&self, function: &Function, word: Word) -> Vec<Arc<Function>> {
        let starts = function.source.words().functions(word).take(MOST_FUNCTIONS);
        starts.filter_map(|start| self.program.function_at(&function.source, start)).collect()
    }

    fn may_run(&self, function: &Function, call: ExprId, other: &Function) -> bool {
        let ancestry = self.ancestry(other.name);
        let is_by_pointer = |name: Name| self.may_call_back(name) || function.passes_code(call);
        match function.callee(call) {
            Some(name) if ancestry.names.contains(&name) => true,
            name => ancestry.is_pointed_to && name.is_none_or(is_by_pointer),
        }
    }

    fn leads_to(&self, function: &Function, name: Name, other: &Function) -> bool {
        let names = &self.ancestry(other.name).names;
        // An ancestry lacks the functions that macros write.
        let calls_one =
            |own: Arc<Function>| own.calls().any(|it| own.callee(it).is_some_and(|it| names.contains(&it)));
        names.contains(&name) || self.definition(name, function).is_some_and(calls_one)
    }

    fn runs_at_exit(&self, function: &Function) -> bool {
        let all = self.exiting.get_or_init(|| exiting::find(self.program, self.attack));
        all.contains(&(function.source.name, function.name))
    }

    fn never_returns(&self, function: &Function, call: ExprId) -> bool {
        let Some(name) = function.callee(call) else { return false };
        match self.definition(name, function) {
            _ if self.policy.fix.stop_function() == Some(&name) => true,
            Some(it) => !it.has_errors && !it.graph().connects(Point::ENTRY, Point::EXIT, |_| false),
            // A warning that comes later is better than one that is taken back.
            None => self.is_unread(name, function) && self.contracts.stated(function, call).is_none(),
        }
    }
}

fn passes_function(function: &Function, call: ExprId) -> bool {
    function.arguments(call).iter().any(|&it| function.unit.signature(&function.type_of(it)).is_some())
}

/// Whether `pointer` is the address of an automatic variable in which the function stores nothing but zeros.
fn is_blank_local(function: &Function, pointer: ExprId) -> bool {
    let Some(Path { root: root @ Root::Local(var), steps }) = function.path(pointer) else { return false };
    let is_zero = |it: ExprId| function.constant(it) == Some(0);
    let is_stored = |id: ExprId| {
        matches!(function[id].kind, ExprKind::Assign { value, .. } if !is_zero(value))
            && function.path(id).is_some_and(|it| it.root == root)
    };
    steps[..] == [Step::Address]
        && !function[var].is_static
        && function[var].init.is_none_or(|it| function[it].kind.children().into_iter().all(is_zero))
        && !function.ast.exprs().any(|it| is_stored(it.0))
}

/// Bytes are the data that the program is there to handle, and are not followed.
pub fn can_do_harm(unit: &Unit, ty: &Type) -> bool {
    match unit.resolve(ty) {
        Type::Number(number) => number.bytes > 1 && !number.is_floating,
        Type::Array(element, _) => can_do_harm(unit, &element),
        Type::Record { .. } => unit.record(ty).is_some() && !unit.is_stream(ty),
        Type::Pointer(_) | Type::Enum { .. } => true,
        _ => false,
    }
}

/// Tells a parsed function from all others, for as long as the program keeps it.
pub fn address(function: &Function) -> usize {
    std::ptr::from_ref(function) as usize
}

/// Whether `word` stands in `span` as a whole word.
pub fn spells(source: &Source, span: Span, word: &str) -> bool {
    spells_in(&source.text()[span.range()], word)
}

pub fn spells_in(text: &[u8], word: &str) -> bool {
    let is_letter =
        |at: usize| text.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    word.is_empty()
        || memchr::memmem::find_iter(text, word)
            .any(|at| !is_letter(at.wrapping_sub(1)) && !is_letter(at + word.len()))
}
