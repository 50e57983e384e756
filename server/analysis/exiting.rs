//! The victim's functions that can run as the program exits: its `atexit` handlers, its destructors, and what they call.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::attack::Attack;
use crate::c::{Name, Program, Source};

const REGISTRARS: [&str; 3] = ["atexit", "at_quick_exit", "on_exit"];

/// Each function by its file and its name.
pub type Exiting = FxHashSet<(Name, Name)>;

/// It goes by the words of the source, and parses no function.
pub fn find(program: &Program, attack: Attack) -> Exiting {
    let mut pending = Vec::new();
    for source in program.summed_up().filter(|it| attack.is_victims(it)) {
        pending.extend(
            registered(source).into_iter().chain(destructors(program, source)).map(|it| (source, it)),
        );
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

/// The words of the statements that register a handler.
fn registered(source: &Source) -> Vec<Name> {
    if !REGISTRARS.iter().any(|&it| source.mentions(it.into())) {
        return Vec::new();
    }
    let words = Vec::from_iter(source.lexemes(source.whole()).map(|it| it.1));
    let statements = words.split(|it| matches!(*it, b";" | b"{" | b"}"));
    let is_registrar = |word: &[u8]| REGISTRARS.iter().any(|it| it.as_bytes() == word);
    let rests = statements.flat_map(|all| all.windows(2).skip_while(|it| !is_registrar(it[0])));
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
