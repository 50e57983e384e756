//! The host's side of one interface: the functions that it calls, its callbacks, and the files that hold them.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use rustc_hash::FxHashSet;

use super::prototype::Prototype;
use crate::analysis::{self, Attack, Need, layered};
use crate::c::{Function, Name, Program, Source, TokenKind, Type};
use crate::paths::{is_c_unit, is_cpp_unit};
use crate::policy::{Compartment, Policy};
use crate::repair::sign_of_generation;
use crate::repair::syntax::{directive, track_conditional};
use crate::text::Span;

#[derive(Default)]
pub struct Survey {
    pub functions: BTreeMap<String, Called>,
    /// By the names of their contracts.
    pub callbacks: BTreeMap<String, Arc<Function>>,
    /// The files that are to include the layer, each with the offset by which it has to.
    pub files: BTreeMap<String, (Arc<Source>, u32)>,
    pub needs: Vec<Need>,
    /// The names of the fields that those files assign to.
    set_fields: OnceLock<FxHashSet<Vec<u8>>>,
    /// A function that can get no wrapper, and why. The tracker would not know that the library has control in it.
    pub unwrappable: Option<String>,
}

pub struct Called {
    pub prototype: Prototype,
    pub mentions: Vec<(Arc<Source>, u32)>,
}

impl Survey {
    pub fn new(
        program: &Program,
        policy: &Policy,
        compartment: &Compartment,
        is_wanted: &dyn Fn(&str) -> bool,
    ) -> Self {
        let attack = Attack { compartment, is_outward: true };
        let has_layer = |source: &Source| {
            compartment.layer.as_ref().is_some_and(|it| {
                layered::includes_before(source, &it.header, source.whole().end, layered::CALLBACK)
            })
        };
        let is_hosts = |source: &Source| {
            attack.is_victims(source)
                && (is_wanted(&source.name) || has_layer(source))
                // C++ is left out of static analysis because that cannot read it.
&& (!policy.analysis.excludes(&source.name) || is_cpp_unit(&source.name))
                && (policy.analysis.tests || !source.is_test())
                && sign_of_generation(source).is_none()
                && !source.declared_names().any(|it| {
                    compartment.exports(&it) && !source.name.ends_with(".c") && !is_cpp_unit(&source.name)
                })
        };
        let (mut needs, callbacks) = analysis::needs(program, policy, attack);
        needs.retain(|it| is_hosts(&it.function.source));
        let mut survey = Self::default();
        let units = program
            .summed_up()
            .chain(program.cpp().all())
            .filter(|it| is_c_unit(&it.name) || is_cpp_unit(&it.name));
        for source in units.filter(|it| it.may_spell(|word| compartment.exports(word)) && is_hosts(it)) {
            let mut is_tag = false;
            for (lexeme, text) in source.lexemes(source.whole()).filter(|it| it.0.kind == TokenKind::Word) {
                let is_name = !std::mem::replace(&mut is_tag, matches!(text, b"struct" | b"union" | b"enum"));
                if is_name && text.to_str().is_ok_and(|it| compartment.exports(it)) {
                    survey.add_call(program, attack, (source, lexeme.span.start), Name::of(text));
                }
            }
        }
        // A macro can hide a call, or rename its function.
        for (need, call) in needs.iter().filter_map(|it| Some((it, it.call?))) {
            if need.function.callee(call) == Some(need.entry) {
                survey.add_call(
                    program,
                    attack,
                    (&need.function.source, need.function[call].span.start),
                    need.entry,
                );
            }
        }
        if let Some((name, _)) = survey.functions.iter().find(|it| !it.1.can_be_wrapped()) {
            survey.unwrappable = Some(format!(
                "`{name}` is also the name of a field, or is used in a way that no macro can pass on."
            ));
        }
        let mut callbacks = [callbacks, cpp_callbacks(program, &survey)].concat();
        callbacks.retain(|it| is_hosts(&it.source) && layered::can_be_marked(it));
        callbacks
            .sort_by_cached_key(|it| (layered::marked_as(it).is_none(), it.source.name.as_str(), it.span));
        callbacks.dedup_by_key(|it| (it.source.name, it.span));
        for function in callbacks {
            // Namesakes in several files get a number.
            let numbered = (2..).map(|number| format!("{}_{number}", function.name));
            let own = layered::marked_as(&function).unwrap_or(function.name).to_string();
            let key = [own]
                .into_iter()
                .chain(numbered)
                .find(|it| !survey.callbacks.contains_key(it))
                .unwrap_or_default();
            survey.add_file(&function.source, function.span.start);
            survey.callbacks.insert(key, function);
        }
        Self { needs, ..survey }
    }

    pub fn of_files(files: BTreeMap<String, (Arc<Source>, u32)>) -> Self {
        Self { files, ..Self::default() }
    }

    fn add_call(
        &mut self,
        program: &Program,
        attack: Attack,
        (source, offset): (&Arc<Source>, u32),
        name: Name,
    ) {
        let is_hosts = || {
            program.files_defining(name).any(|it| {
                is_c_unit(&it.name) && attack.is_victims(it) && !attack.compartment.patterns().1.is_empty()
            })
        };
        if source.defines(name) || (!self.functions.contains_key(name.as_str()) && is_hosts()) {
            return;
        }
        let unit = program.unit_of(source);
        let own = unit.object(name).filter(|it| it.declared_in.name == source.name);
        if own.is_some_and(|it| matches!(unit.resolve(&it.ty), Type::Function(_))) {
            let file = source.name;
            self.unwrappable =
                Some(format!("`{file}` declares `{name}` itself, and a wrapper needs a header that does."));
            return;
        }
        if !self.functions.contains_key(name.as_str()) {
            let Some(prototype) = Prototype::declared(program, source, name) else { return };
            self.functions.insert(name.to_string(), Called { prototype, mentions: Vec::new() });
        }
        self.functions.entry(name.to_string()).and_modify(|it| it.mentions.push((source.clone(), offset)));
        self.add_file(source, source.item_around(offset).map_or(offset, |it| it.start));
    }

    fn add_file(&mut self, source: &Arc<Source>, offset: u32) {
        let first = &mut self.files.entry(source.name.to_string()).or_insert((source.clone(), offset)).1;
        *first = offset.min(*first);
    }

    /// Whether some file that uses the interface assigns to a field of this name.
    pub fn sets_field(&self, field: &str) -> bool {
        let all = self.set_fields.get_or_init(|| {
            let files =
                self.files.values().map(|it| Vec::from_iter(it.0.lexemes(it.0.whole()).map(|it| it.1)));
            let set = files.flat_map(|words| {
                let own = words.windows(3).filter(|it| matches!(it[0], b"." | b"->") && it[2] == b"=");
                Vec::from_iter(own.map(|it| it[1].to_vec()))
            });
            set.collect()
        });
        all.contains(field.as_bytes())
    }
}

impl Called {
    /// A wrapper is reached through a macro, which would also rename a field. A variadic function's takes a limited
    /// number of arguments, and none with braces.
    fn can_be_wrapped(&self) -> bool {
        const MOST_FURTHER: usize = 12;
        self.mentions.iter().all(|(source, offset)| {
            let before = source.text()[..*offset as usize].trim_ascii_end();
            let (mut depth, mut count) = (0, 1);
            let mut words =
                source.lexemes(Span { start: *offset, ..source.whole() }).skip(1).map(|it| it.1).take_while(
                    |it| {
                        depth += i32::from(*it == b"(") - i32::from(*it == b")");
                        count += usize::from(depth == 1 && *it == b",");
                        depth > 0
                    },
                );
            let is_macro_call = self.prototype.is_variadic || self.prototype.is_also_tag();
            let has_braces = is_macro_call && words.any(|it| it == b"{");
            let is_call = source
                .lexemes(Span { start: *offset, ..source.whole() })
                .nth(1)
                .is_some_and(|it| it.1 == b"(");
            !(before.ends_with(b".")
                || before.ends_with(b"->")
                || has_braces
                || (is_macro_call && !is_call)
                || count > self.prototype.parameters.len() + MOST_FURTHER)
        })
    }

    /// The conditions of the preprocessor under which alone the host calls it, as for a newer version of the library.
    pub fn conditions(&self) -> Vec<String> {
        let mut all = self.mentions.iter().map(|(source, offset)| conditions_at(source, *offset));
        let first = all.next().unwrap_or_default();
        all.fold(first, |shared, own| shared.into_iter().filter(|it| own.contains(it)).collect())
    }
}

/// Those that name a macro of the file's own are left out, since they can mean something else where the layer is included.
fn conditions_at(source: &Source, offset: u32) -> Vec<String> {
    let mut open = Vec::new();
    source
        .directives(Span { start: 0, end: offset })
        .for_each(|(it, text)| track_conditional(&mut open, it.span.start, text));
    let own = Vec::from_iter(source.macro_names());
    let directives =
        source.directives(Span { start: 0, end: offset }).filter(|it| open.contains(&it.0.span.start));
    let condition = |text: &[u8]| {
        let (word, text) = (directive(text)?, text.to_str().ok()?);
        let rest = text
            .split_once(word.to_str().ok()?)?
            .1
            .split("/*")
            .next()?
            .split("//")
            .next()?
            .replace(['\\', '\r', '\n'], " ");
        let is_own = rest
            .split(|it: char| !it.is_alphanumeric() && it != '_')
            .any(|it| own.iter().any(|own| *own == it));
        match word {
            _ if is_own => None,
            b"ifdef" => Some(format!("defined({})", rest.trim())),
            b"if" | b"elif" => Some(format!("({})", rest.trim())),
            _ => None,
        }
    };
    directives.filter_map(|it| condition(it.1)).collect()
}

/// The plain functions of a C++ file whose names stand among the arguments of an interface function.
fn cpp_callbacks(program: &Program, survey: &Survey) -> Vec<Arc<Function>> {
    let mentions = survey.functions.values().flat_map(|it| &it.mentions).filter(|it| is_cpp_unit(&it.0.name));
    let mut found = Vec::new();
    for (source, offset) in mentions {
        let words = source
            .lexemes(Span { start: *offset, ..source.whole() })
            .map(|it| it.1)
            .take_while(|it| *it != b";");
        let words = Vec::from_iter(words);
        let passed = words
            .windows(3)
            .filter(|it| it[0] != b"::" && matches!(it[2], b"," | b")"))
            .map(|it| Name::of(it[1]));
        let defined = passed.filter(|&it| source.functions_named(it).count() == 1);
        found.extend(defined.filter_map(|it| program.function(source, it, None)));
    }
    found
}
