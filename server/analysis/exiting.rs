//! The victim's functions that can run as the program exits: its `atexit` handlers, its destructors, and what they call.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::attack::Attack;
use crate::c::{Name, Program, Source};
use crate::text::Span;

const REGISTRARS: [&str; 3] = ["atexit", "at_quick_exit", "on_exit"];
/// The wrappers of so many, with those three, are looked for.
const MOST_REGISTRARS: usize = 16;

/// Each function by its file and its name.
pub type Exiting = FxHashSet<(Name, Name)>;

/// It goes by the words of the source, and parses no function.
pub fn find(program: &Program, attack: Attack) -> Exiting {
    let mut pending = Vec::new();
    for source in program.summed_up().filter(|it| attack.is_victims(it)) {
        pending.extend(destructors(program, source).into_iter().map(|it| (source, it)));
    }
    let (mut registrars, mut next) = (Vec::from(REGISTRARS.map(Name::from)), 0);
    while let Some(&registrar) = registrars.get(next) {
        next += 1;
        for source in program.files_mentioning(registrar).filter(|it| attack.is_victims(it)) {
            for function in source.functions().filter(|it| registrar != *it.name) {
                let (own, words) = (Name::from(&function.name), registered(source, function.span, registrar));
                // One that registers no function by its name is taken to register what it is passed.
                let is_wrapper = !words.is_empty()
                    && words
                        .iter()
                        .all(|&it| !source.defines(it) && program.files_defining(it).next().is_none());
                registrars.extend(
                    (is_wrapper && own != "main" && !registrars.contains(&own) && next <= MOST_REGISTRARS)
                        .then_some(own),
                );
                pending.extend(words.into_iter().map(|it| (source, it)));
            }
        }
    }
    let mut all = Exiting::default();
    while let Some((near, name)) = pending.pop() {
        let homes = match near.defines(name) {
            true => vec![near],
            false => program.files_defining(name).filter(|it| attack.is_victims(it)).collect(),
        };
        for source in homes.into_iter().filter(|it| all.insert((it.name, name))) {
            let words = source.functions_named(name).flat_map(|it| source.lexemes(it.span)).map(|it| it.1);
            let words = Vec::from_iter(words);
            pending.extend(words.windows(2).filter(|it| it[1] == b"(").map(|it| (source, Name::of(it[0]))));
        }
    }
    all
}

/// The words that end an argument, in the statements that call `registrar`.
fn registered(source: &Source, span: Span, registrar: Name) -> Vec<Name> {
    let words = Vec::from_iter(source.lexemes(span).map(|it| it.1));
    let statements = words.split(|it| matches!(*it, b";" | b"{" | b"}"));
    let rests = statements.flat_map(|all| all.windows(2).skip_while(|it| it[0] != registrar.as_bytes()));
    rests.filter(|it| it[0] != b"(" && matches!(it[1], b")" | b",")).map(|it| Name::of(it[0])).collect()
}

/// A macro for the attribute is taken to have its name in its own.
fn destructors(program: &Program, source: &Arc<Source>) -> Vec<Name> {
    if !["estructor", "ESTRUCTOR"]
        .iter()
        .any(|it| memchr::memmem::find(source.text(), it.as_bytes()).is_some())
    {
        return Vec::new();
    }
    let unit = program.unit_of(source);
    source.defined().filter(|&it| unit.object(it).is_some_and(|it| it.is_destructor)).collect()
}
