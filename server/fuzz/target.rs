//! One compartment's interface as it stands in the binaries: whose each function is, and what is hooked.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use rustc_hash::{FxHashMap, FxHashSet};

use super::binaries::{Binaries, Binary};
use super::code::{self, References};
use super::convention::stack_words;
use super::types::dwarf::{self, Function, Variable};
use super::types::{Records, Signature, headers};
use super::wasm2c;
use super::wire::{self, Code, LinearMemory, MapModule, Patch, PatchKind, Side};
use crate::analysis::modules;
use crate::c::wasm2c::{is_lifecycle, module_prefix};
use crate::c::{Program, library};
use crate::policy::{Compartment, Model, Policy};

/// The prefix of every function in the oracles' header.
const GUARD_PREFIX: &str = "civguard_";

/// The oracles' functions that return 0 to refuse the pointer that is their first argument.
pub const POINTER_CHECKS: [&str; 7] = [
    "civguard_array",
    "civguard_string",
    "civguard_vector",
    "civguard_owned_array",
    "civguard_owned_string",
    "civguard_owned_vector",
    "civguard_owned_copy",
];
/// Those that refuse any other value, the primitive of ownership, and the stop.
const OTHER_HOOKS: [&str; 7] = [
    library::REFUSED,
    "civguard_in_domain",
    "civguard_handle",
    "civguard_same",
    "civguard_look_up",
    "civguard_owned",
    library::STOP,
];

pub struct Hook {
    pub name: String,
    pub side: Side,
    pub signature: Option<Signature>,
    /// The policy's `interface` names the function. Any other hooked function is a callback.
    pub is_listed: bool,
}

#[derive(Default)]
struct Module {
    side: Option<Side>,
    /// Sorted by address.
    functions: Vec<Function>,
    /// The start addresses of the functions that were compiled with civguard's flags.
    padded: FxHashSet<u64>,
    references: References,
    variables: Vec<Variable>,
    /// Of the variables that lie in this binary.
    addresses: FxHashMap<String, u64>,
    patches: Vec<Patch>,
    /// The offsets of the canary's data and code, or 0.
    canary: [u64; 2],
}

#[derive(Default)]
pub struct Target {
    pub hooks: FxHashMap<u64, Hook>,
    pub records: Records,
    /// The encoded map of modules and hooks that the shim reads.
    pub map: Vec<u8>,
    /// The interface functions that a workload could reach.
    pub expected: BTreeSet<String>,
    /// The interface functions that cannot be attacked, each with the reason.
    pub unhooked: BTreeMap<String, &'static str>,
    /// What one side calls by name on the other, though it is not in the interface.
    pub bypasses: BTreeSet<String>,
    pub protects_memory: bool,
    pub is_wasm2c: bool,
    /// The compartment is a module with no thread of its own, which cannot change a value between two fetches.
    pub is_only_called: bool,
    pub memory: LinearMemory,
    modules: Vec<Module>,
    names: FxHashMap<u64, String>,
}

impl Target {
    pub fn new(
        binaries: &Binaries,
        policy: &Policy,
        compartment: &Compartment,
        program: &Program,
    ) -> Result<Self> {
        let mut target = Self {
            protects_memory: compartment.protects_memory(),
            is_only_called: modules::is_only_called(program, compartment),
            ..Self::default()
        };
        let mut declared = FxHashMap::default();
        for binary in &binaries.list {
            let module = Module::read(binaries, binary, compartment, &mut target.records, &mut declared);
            target
                .modules
                .push(module.with_context(|| format!("cannot read {}", binary.loaded.path.display()))?);
        }
        // If `sources` and `libraries` match no code, the compartment consists of its interface functions.
        if !target.functions().any(|it| it.side == Side::Compartment) {
            let all = target.modules.iter_mut().flat_map(|module| &mut module.functions);
            all.filter(|it| compartment.exports(&it.name)).for_each(|it| it.side = Side::Compartment);
        }
        if compartment.is_wasm2c() {
            target.adopt_module(compartment);
        }
        target.names = target.functions().map(|it| (wire::id(&it.name), it.name.clone())).collect();
        target.survey(compartment);
        target.hook_definitions(policy, compartment);
        target.hook_calls(compartment, program, &declared);
        for name in &target.expected {
            match target.hooks.get(&wire::id(name)) {
                None => {
                    target.unhooked.insert(name.clone(), "it is prebuilt, and called only through a pointer")
                }
                Some(Hook { signature: None, .. }) => target
                    .unhooked
                    .insert(name.clone(), "neither debug information nor a header gives its type"),
                Some(_) => None,
            };
        }
        target.expected.retain(|name| !target.unhooked.contains_key(name));
        let modules = binaries.list.iter().zip(&target.modules).map(|(binary, module)| MapModule {
            key: binary.loaded.key,
            side: module.side,
            ranges: module
                .functions
                .iter()
                .map(|it| [it.code.start, it.code.end, it.side as u64, wire::id(&it.name)])
                .collect(),
            patches: &module.patches,
            canary: module.canary,
        });
        target.map = wire::map(&modules.collect::<Vec<_>>());
        Ok(target)
    }

    pub fn functions(&self) -> impl Iterator<Item = &Function> {
        self.modules.iter().flat_map(|module| &module.functions)
    }

    /// Each declaration of a global variable, with its address in the first binary that holds it, as the loader chooses.
    pub fn variables(&self) -> impl Iterator<Item = (&Variable, Code)> {
        self.modules.iter().flat_map(|module| &module.variables).filter_map(|variable| {
            let mut modules = self.modules.iter().enumerate();
            modules.find_map(|(module, it)| {
                Some((variable, Code { module, offset: *it.addresses.get(&variable.name)? }))
            })
        })
    }

    /// Whether some guard can stop the program.
    pub fn has_stops(&self) -> bool {
        self.hooks.contains_key(&wire::id(library::STOP))
    }

    /// Whether one binary has functions of both sides.
    pub fn is_linked_in(&self) -> bool {
        let has = |module: &Module, side| module.functions.iter().any(|it| it.side == side);
        self.modules.iter().any(|it| has(it, Side::Host) && has(it, Side::Compartment))
    }

    pub fn function_at(&self, code: Code) -> Option<&Function> {
        self.modules.get(code.module)?.function_at(code.offset)
    }

    /// The functions that call this one by name, in its own binary.
    pub fn callers_of(&self, name: &str) -> Vec<&Function> {
        let mut callers = Vec::new();
        for module in &self.modules {
            for callee in module.functions.iter().filter(|it| it.name == name) {
                let calls = module.references.calls.iter().filter(|it| it.1 == callee.code.start);
                callers.extend(calls.filter_map(|it| module.function_at(it.0)));
            }
        }
        callers
    }

    /// `None` for code that serves whoever calls it.
    pub fn side_at(&self, code: Code) -> Option<Side> {
        let side = self.function_at(code).map(|it| it.side).or(self.modules.get(code.module)?.side);
        side.filter(|side| matches!(side, Side::Host | Side::Compartment))
    }

    pub fn name(&self, id: u64) -> Option<&String> {
        self.names.get(&id)
    }

    /// Whether civguard's flags have reached any code of `side`.
    pub fn is_instrumented(&self, side: Side) -> bool {
        self.modules.iter().any(|module| module.instrumented().any(|it| it.side == side))
    }

    /// All of a file that defines a wasm2c module's exports is the module's, wherever the build has written it.
    fn adopt_module(&mut self, compartment: &Compartment) {
        let exports = Vec::from_iter(self.functions().filter(|it| compartment.exports(&it.name)));
        let memory = exports.iter().find_map(|it| wasm2c::memory(it.signature.as_ref()?, &self.records));
        let units = FxHashSet::from_iter(exports.iter().map(|it| it.unit.clone()));
        (self.is_wasm2c, self.memory) = (true, memory.unwrap_or_default());
        let all = self.modules.iter_mut().flat_map(|module| &mut module.functions);
        all.filter(|it| units.contains(&it.unit)).for_each(|it| it.side = Side::Compartment);
    }

    /// Fills in `expected` and `bypasses`.
    fn survey(&mut self, compartment: &Compartment) {
        let globals = self.functions().filter(|it| !it.is_static && it.side != Side::Guard);
        let globals: FxHashMap<&str, Side> = globals.map(|it| (it.name.as_str(), it.side)).collect();
        let mut crossing: BTreeSet<(&str, bool)> = BTreeSet::new();
        for module in &self.modules {
            for &(at, target) in &module.references.calls {
                if let Some((caller, callee)) = module.function_at(at).zip(module.function_at(target))
                    && caller.side != callee.side
                    && callee.side != Side::Guard
                {
                    crossing.insert((&callee.name, callee.side == Side::Compartment));
                }
            }
            let has_host = module.functions.iter().any(|it| it.side == Side::Host);
            for (name, _) in module.references.imports.iter().filter(|_| has_host) {
                let is_inside = globals.get(name.as_str()) == Some(&Side::Compartment);
                crossing.extend(is_inside.then_some((name.as_str(), true)));
            }
        }
        let into_compartment = || crossing.iter().filter(|it| it.1).map(|it| it.0);
        let mut expected: BTreeSet<&str> = into_compartment().collect();
        // Nothing links to a module, and a safebox has to bear any call.
        let is_all_expected = expected.is_empty() || compartment.model != Model::Sandbox;
        for module in &self.modules {
            let is_expected = |it: &&Function| {
                it.side == Side::Compartment
                    && (module.references.taken.contains(&it.code.start)
                        || (is_all_expected && !it.is_static))
            };
            expected.extend(module.functions.iter().filter(is_expected).map(|it| it.name.as_str()));
        }
        let bypasses = into_compartment().filter(|it| {
            !(compartment.exports(it) || compartment.leaves_out(it) || (self.is_wasm2c && is_lifecycle(it)))
        });
        (self.bypasses, self.expected) = (
            bypasses.map(String::from).collect(),
            expected.into_iter().filter(|name| compartment.exports(name)).map(String::from).collect(),
        );
    }

    /// Hooks the interface, the guards, and each function that a pointer can lead to.
    fn hook_definitions(&mut self, policy: &Policy, compartment: &Compartment) {
        let taken_names: FxHashSet<String> =
            self.modules.iter().flat_map(|module| module.references.taken_names.iter().cloned()).collect();
        for module in &mut self.modules {
            let mut patches = Vec::new();
            // A function of the host's is a callback whatever its name.
            let is_left_out = |it: &&Function| it.side != Side::Host && compartment.leaves_out(&it.name);
            for function in module.instrumented().filter(|it| !is_left_out(it)) {
                let Function { name, signature, .. } = function;
                let is_validator = policy.fix.validators.iter().any(|it| it.function == *name);
                let side = if is_validator { Side::Guard } else { function.side };
                let is_named = !function.is_static
                    && (compartment.exports(name)
                        || taken_names.contains(name)
                        || (function.side == Side::Host
                            && compartment.is_wasm2c()
                            && module_prefix(name).is_some()));
                if is_validator
                    || POINTER_CHECKS.iter().chain(&OTHER_HOOKS).any(|it| it == name)
                    || is_named
                    || (module.references.taken.contains(&function.code.start)
                        && !function.name.starts_with(GUARD_PREFIX))
                {
                    let stack_words = stack_words(signature.as_ref(), &self.records);
                    let (kind, offset) = (PatchKind::Padding, function.code.start);
                    patches.push(Patch { kind, offset, function: name.clone(), side, stack_words });
                    let is_listed = side == Side::Compartment && compartment.exports(name);
                    let hook = Hook { name: name.clone(), side, signature: signature.clone(), is_listed };
                    self.hooks.entry(wire::id(name)).or_insert(hook);
                }
            }
            module.patches = patches;
        }
    }

    /// A prebuilt function has no padding, so the host's calls of it are diverted.
    fn hook_calls(
        &mut self,
        compartment: &Compartment,
        program: &Program,
        declared: &FxHashMap<String, Signature>,
    ) {
        let padded: FxHashSet<u64> = self.hooks.keys().copied().collect();
        for module in self.modules.iter_mut().filter(|module| module.side == Some(Side::Either)) {
            let imports =
                module.references.imports.iter().map(|(name, slot)| (PatchKind::Import, *slot, name));
            let calls = module.references.calls.iter().filter_map(|&(at, target)| {
                let callee = module.function_at(target).filter(|it| it.side == Side::Compartment)?;
                matches!(module.function_at(at)?.side, Side::Host | Side::Wrapper).then_some((
                    PatchKind::Call,
                    at,
                    &callee.name,
                ))
            });
            let mut patches = Vec::new();
            for (kind, offset, name) in imports.chain(calls) {
                if !compartment.exports(name) || padded.contains(&wire::id(name)) {
                    continue;
                }
                let side = Side::Compartment;
                let hook = self.hooks.entry(wire::id(name)).or_insert_with(|| {
                    let from_headers = || headers::signature(program, name, &mut self.records);
                    let signature = declared.get(name).cloned().or_else(from_headers);
                    Hook { name: name.clone(), side, signature, is_listed: true }
                });
                let stack_words = stack_words(hook.signature.as_ref(), &self.records);
                patches.push(Patch { kind, offset, function: name.clone(), side, stack_words });
            }
            module.patches.extend(patches);
        }
    }
}

impl Module {
    /// `declared` gets the signatures of the interface functions that the debug information has.
    fn read(
        binaries: &Binaries,
        binary: &Binary,
        compartment: &Compartment,
        records: &mut Records,
        declared: &mut FxHashMap<String, Signature>,
    ) -> Result<Self> {
        let names = [binary.loaded.name.as_str(), &binary.loaded.path.to_string_lossy()];
        let is_library = names.iter().any(|name| compartment.holds_library(name));
        let data = fs::read(&binary.file)?;
        let file = object::File::parse(&*data)?;
        let mut globals = code::global_functions(&file);
        globals.retain(|(name, _)| compartment.exports(name));
        let side_of = |unit: &Path| {
            let is_inside =
                is_library || binaries.relative(unit).is_some_and(|it| compartment.holds_source(&it));
            let is_runtime = unit.iter().any(|part| part == "libsanitizer" || part == "compiler-rt");
            (!is_runtime).then_some(if is_inside { Side::Compartment } else { Side::Host })
        };
        let (mut functions, variables) =
            if binary.is_own { dwarf::read(&file, &side_of, records)? } else { Default::default() };
        let addresses = if binary.is_own { code::variables(&file) } else { FxHashMap::default() };
        for function in &mut functions {
            if function.name.starts_with(library::WRAPPER_PREFIX) {
                function.side = Side::Wrapper;
            } else if function.name.starts_with(GUARD_PREFIX) {
                function.side = Side::Guard;
            } else if let Some(signature) =
                function.signature.as_ref().filter(|_| compartment.exports(&function.name))
            {
                declared.insert(function.name.clone(), signature.clone());
            }
        }
        functions.retain(|function| !function.code.is_empty());
        let codes: Vec<_> =
            functions.iter().map(|it| it.code.clone()).filter(|it| code::is_padded(&file, it)).collect();
        let padded: FxHashSet<u64> = codes.iter().map(|code| code.start).collect();
        // What the build did not compile is the compartment's if it is in the interface, and else nobody's.
        functions.retain(|function| padded.contains(&function.code.start));
        globals.retain(|(_, code)| !padded.contains(&code.start));
        let side = match padded.is_empty() {
            _ if is_library => Some(Side::Compartment),
            true => (!globals.is_empty()).then_some(Side::Compartment),
            false => Some(Side::Either),
        };
        functions.extend(globals.into_iter().map(|(name, code)| {
            let (side, unit) = (Side::Compartment, Path::new("").into());
            Function { name, code, line: 0, is_static: false, side, unit, signature: None }
        }));
        functions.sort_by_key(|function| function.code.start);
        functions.dedup_by_key(|function| function.code.start);
        let canary = ["civguard_canary", "civguard_canary_code"].map(|it| code::address_of(&file, it));
        let starts = functions.iter().map(|function| function.code.start).collect();
        let references =
            if codes.is_empty() { References::default() } else { code::references(&file, &codes, &starts) };
        Ok(Self { side, functions, padded, references, variables, addresses, patches: Vec::new(), canary })
    }

    fn function_at(&self, offset: u64) -> Option<&Function> {
        let before = &self.functions[..self.functions.partition_point(|it| it.code.start <= offset)];
        before.last().filter(|function| function.code.contains(&offset))
    }

    fn instrumented(&self) -> impl Iterator<Item = &Function> {
        self.functions.iter().filter(|function| self.padded.contains(&function.code.start))
    }
}
