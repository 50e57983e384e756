//! Tells a file that a tool writes, and in which a patch would not last.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::c::Source;
use crate::paths::base_name;

/// The endings of the inputs from which yacc, lex, re2c, Ragel, gperf and Cython make a C file of the same name.
const INPUTS: [&str; 8] = ["y", "yy", "l", "ll", "re", "rl", "gperf", "pyx"];

/// What shows that the file is generated.
pub fn sign(source: &Source) -> Option<String> {
    static NOTICE: LazyLock<Regex> = LazyLock::new(|| {
        let words = r"@generated|do not (edit|modify)( this file| by hand| manually)?[ \t]*([.!*:,-]|\r?\n)|(this|the following) (file|code) (is|was|has been) (\w+[ -]?)?generated|(?m:^)\W*(auto(matically)?[ -]?)?generated (automatically )?(by|from) \S+";
        Regex::new(&format!("(?i-u){words}")).expect("it is a fixed pattern")
    });
    let beside = INPUTS
        .map(|it| source.path.with_extension(it))
        .into_iter()
        .chain([source.path.with_added_extension("in")]);
    let input = beside.into_iter().find(|it| it.is_file());
    let code = source.lexemes(source.whole()).next().map_or(0, |(it, _)| it.span.start as usize);
    let named = input.map(|it| format!("from `{}`", base_name(&it.to_string_lossy())));
    named.or_else(|| NOTICE.is_match(&source.text()[..code]).then(|| "its opening comment says so".into()))
}
