//! The layer of a module, which the host enters through hooks and lends its own structs. `docs/layer.md` describes it.
//!
//! `source` reads what the module's code does, `structs` lists what it is lent, and `frees` what of that may not last. `infer`
//! makes contracts of those, and `code` the C that enforces them. This file finds the host's side, and edits it.

mod code;
mod frees;
mod infer;
mod source;
mod structs;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use self::source::ModuleSource;
use self::structs::Struct;
use super::edits;
use crate::analysis::modules::{self, HOOK, IMPORT, MOST_ARGUMENTS};
use crate::analysis::{self, Attack, layered};
use crate::c::{ExprId, ExprKind, Function, Program, Source};
use crate::finding::Edit;
use crate::paths::is_c_unit;
use crate::policy::{Compartment, Policy};
use crate::repair::{edit, sign_of_generation};

/// What the one file that holds the layer's tables defines before it includes the layer.
const HOME: &str = "#define CIVGUARD_HOME";

type Call = (Arc<Function>, ExprId);

pub struct Module {
    source: ModuleSource,
    /// The host's calls through a pointer that can reach the module.
    hooks: Vec<Call>,
    /// The host's functions that have the first line of an import, or are to get it. By name.
    imports: BTreeMap<String, Arc<Function>>,
    home: Arc<Source>,
    structs: Vec<Struct>,
}

impl Module {
    /// Only the files that are wanted, or have the layer already, are read as the host's. The error is a sentence.
    pub fn new(
        (program, policy): (&Program, &Policy),
        compartment: &Compartment,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Result<Self, String> {
        let (attack, name) = (Attack { compartment, is_outward: true }, &compartment.name);
        let is_module = |it: &&Compartment| modules::is_module(program, it);
        if let Some(first) = policy.compartments.iter().find(is_module).filter(|it| it.name != *name) {
            return Err(format!(
                "A program has one layer for modules, which is that of `{}`. Name all their files in its `sources`.",
                first.name
            ));
        }
        let spells = |source: &Source, word: &str| analysis::spells_in(source.text(), word);
        let is_hosts = |source: &&Arc<Source>| {
            is_c_unit(&source.name)
                && attack.is_victims(source)
                && !policy.analysis.excludes(&source.name)
                && !source.is_test()
                && sign_of_generation(source).is_none()
                && (spells(source, IMPORT) || spells(source, HOOK) || is_wanted(&source.name))
        };
        let hosts = Vec::from_iter(program.summed_up().filter(is_hosts));
        let is_hosts = |function: &Function| hosts.iter().any(|it| it.name == function.source.name);

        let runners: Vec<_> =
            hosts.par_iter().flat_map_iter(|it| modules::runners(program, compartment, it)).collect();
        let inside = runners.iter().flat_map(|own| modules::pointer_calls(own).map(|it| (own.clone(), it)));
        let direct = analysis::hook_calls(program, policy, attack).into_iter();
        let mut hooks = Vec::from_iter(
            direct.filter(|(own, it)| is_hosts(own) && own.callee(*it).is_none()).chain(inside),
        );
        let is_bare = |(own, it): &mut Call| {
            !modules::is_wrapped(compartment, own, *it) && wrapping(own, *it).is_none()
        };
        let bare = Vec::from_iter(hooks.extract_if(.., is_bare));
        hooks.sort_by_key(|(own, it)| (own.source.name.as_str(), own[*it].span, own.name.as_str()));
        hooks.dedup_by_key(|(own, it)| (own.source.name, own[*it].span, own.name));

        let is_runner = |name| hooks.iter().any(|it| it.0.name == name);
        let mut source = ModuleSource::read(program, compartment, &is_hosts, is_wanted, &is_runner)?;
        hooks.iter().for_each(|(own, it)| source.note_hook(own, *it));
        let mut imports = source.imports();
        for source in hosts.iter().filter(|it| spells(it, IMPORT)) {
            let all = source.defined().filter_map(|it| program.function(source, it, None));
            imports.extend(all.filter(|it| modules::is_marked(it)).map(|it| (it.name.to_string(), it)));
        }

        // The file that runs the most hooks is the likeliest to be in every build.
        let files = hooks.chunk_by(|a, b| a.0.source.name == b.0.source.name);
        let mut files = Vec::from_iter(files.map(|it| (&it[0].0.source, it.len())));
        files.sort_by_key(|&(source, count)| Reverse((is_home(source), count)));
        let mut homes =
            files.into_iter().map(|it| (it.0.clone(), structs::lent(program, compartment, it.0, &source)));
        let (home, structs) = homes.find(|it| !it.1.is_empty()).ok_or(format!(
            "No call of the `hooks` of `{name}` was found that can be wrapped, and that lends it a struct."
        ))?;
        let place = |(function, call): &Call| {
            format!("{}:{}", function.source.name, function.source.lines().line(function[*call].span.start))
        };
        if let Some(call) = source.unseen_call(&structs) {
            return Err(format!(
                "The call at {} may run the host's code unseen, whose changes the layer would take for the module's.",
                place(call)
            ));
        }
        let lends = |(function, call): &&Call| {
            let mut keys = function.arguments(*call).iter().filter_map(|&it| source::target_of(function, it));
            keys.any(|key| structs.iter().any(|it| it.key == key)) && source.has_entry_for(function, *call)
        };
        if let Some(call) = bare.iter().find(lends) {
            return Err(format!(
                "The hook's call at {} cannot be wrapped. Write it outside any macro, with its function and its structs in variables.",
                place(call)
            ));
        }
        Ok(Self { source, hooks, imports, home, structs })
    }

    /// The files that are to include the layer, each with the offset by which it has to.
    pub fn files(&self) -> BTreeMap<String, (Arc<Source>, u32)> {
        let mut files = BTreeMap::new();
        for Function { source, span, .. } in
            self.hooks.iter().map(|it| &*it.0).chain(self.imports.values().map(|it| &**it))
        {
            let first = &mut files.entry(source.name.to_string()).or_insert((source.clone(), span.start)).1;
            *first = span.start.min(*first);
        }
        files
    }

    /// Adds to `all`, which has the lines that include the layer at `header`.
    pub fn add_edits(&self, compartment: &Compartment, header: &str, all: &mut BTreeMap<String, Vec<Edit>>) {
        let mut add =
            |source: &Source, edits: Vec<Edit>| all.entry(source.name.to_string()).or_default().extend(edits);
        for (function, call) in self.hooks.iter().filter(|it| !modules::is_wrapped(compartment, &it.0, it.1))
        {
            add(&function.source, wrapping(function, *call).unwrap_or_default());
        }
        for (name, function) in self.imports.iter().filter(|it| !modules::is_marked(it.1)) {
            add(&function.source, vec![edits::first_line(function, &format!("{IMPORT}({name});"))]);
        }
        if !is_home(&self.home) {
            edits::before_include(
                &self.home,
                header,
                HOME,
                all.entry(self.home.name.to_string()).or_default(),
            );
        }
    }
}

fn is_home(source: &Source) -> bool {
    source.directives(source.whole()).any(|it| it.1.starts_with(HOME.as_bytes()))
}

/// Whether the first line of an import can go into `function`.
fn can_be_marked(function: &Function) -> bool {
    let opening = function.source.text().get(function[function.body].span.start as usize);
    opening == Some(&b'{') && function.source.defines(function.name) && layered::marked_as(function).is_none()
}

/// Turns `f(a, b)` into `CIVGUARD_HOOK(f, (a, b))`. That evaluates `f` and the pointers to structs twice, so those may
/// have no effect. Braces would split an argument.
fn wrapping(function: &Function, call: ExprId) -> Option<Vec<Edit>> {
    let (span, arguments) = (function[call].span, function.arguments(call));
    let has_effect = function.ast.exprs().filter(|it| it.0 != call).any(|(id, it)| {
        let Some(part) = function.ancestors(id).find(|&it| function[it].parent == Some(call)) else {
            return false;
        };
        let is_repeated = !arguments.contains(&part)
            || source::record_behind(&function.unit, &function.type_of(part)).is_some();
        match it.kind {
            ExprKind::Call { .. } | ExprKind::Assign { .. } | ExprKind::Step { .. } => is_repeated,
            ExprKind::List(_) | ExprKind::Block(_) => true,
            _ => false,
        }
    });
    let words = Vec::from_iter(function.source.lexemes(span));
    let (mut depth, has_directive) = (0, function.source.directives(span).next().is_some());
    let opening = words.iter().rfind(|it| {
        depth += i32::from(it.1 == b")") - i32::from(it.1 == b"(");
        depth == 0
    })?;
    let is_plain = function[call].is_spelled && opening.1 == b"(" && opening.0.span.start > span.start;
    (is_plain && !has_effect && !has_directive && arguments.len() <= MOST_ARGUMENTS).then(|| {
        let opening = opening.0.span.start;
        vec![
            edit::insert(span.start, &format!("{HOOK}(")),
            edit::insert(opening, ", "),
            edit::insert(span.end, ")"),
        ]
    })
}
