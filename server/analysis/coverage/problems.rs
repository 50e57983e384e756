//! Says why code was not read, or a compartment has no crossing, and what to do about it.

use crate::c::{Program, Refusal};
use crate::finding::{LeftOut, Problem, Reason, Uncrossed};
use crate::paths;
use crate::policy::{Compartment, Model};

const EXCLUDE: &str = "or leave it out on purpose with `exclude` under `[static]` in the policy";

/// One problem for each file and reason. Its path is relative to the root.
pub fn unread(program: &Program, left_out: &[LeftOut]) -> Vec<Problem> {
    let mut unread = Vec::from_iter(left_out.iter().filter(|it| it.reason.is_unread()));
    unread.sort_by_key(|it| (&it.file, it.reason));
    let problem = |group: &[&LeftOut]| {
        let first = group[0];
        let (cause, remedy) = explain(program, first);
        let subject = match (&first.entry, group.len()) {
            (None, _) => "code that can hold a crossing is not read".into(),
            (Some(entry), 1) => format!("the crossing of `{entry}` is not analysed"),
            (Some(entry), count) => {
                format!("the crossing of `{entry}` and {} more in this file are not analysed", count - 1)
            }
        };
        let (message, remedy) = (format!("{subject}: {cause}"), format!("{remedy}, {EXCLUDE}"));
        Problem { span: first.span, ..Problem::warning(&first.file, message, &remedy) }
    };
    unread.chunk_by(|a, b| (&a.file, a.reason) == (&b.file, b.reason)).map(problem).collect()
}

fn explain(program: &Program, left_out: &LeftOut) -> (String, &'static str) {
    let file = left_out.file.as_str();
    match left_out.reason {
        Reason::Language if paths::generator_stem(file).is_some() => {
            ("the C that is made from this file is not in the project".into(), "build the project first")
        }
        Reason::Language => (
            format!("static analysis reads C, and this is {}", paths::dialect(file).unwrap_or("C++")),
            "test it with `civguard fuzz`, add it to `sources` if it is the compartment's own",
        ),
        Reason::UnknownMacro => (
            "the header that defines this macro is not found from here".into(),
            "name the header's folder in `include_dirs` under `[c]`",
        ),
        Reason::NoFunction => (
            "it is in no C function that this file defines".into(),
            "move the code into a C function, add the file to `sources` if it is the compartment's own",
        ),
        Reason::Wrapped => (
            "this macro or inline function makes the call, and is not searched for one".into(),
            "add its own name to `interface`",
        ),
        Reason::Generic => ("`_Generic` selects the function".into(), "call the function by its name"),
        Reason::CppCallback => (
            "static analysis reads C, and this callback is written in C++".into(),
            "test it with `civguard fuzz`",
        ),
        Reason::Undeclared => ("a macro defines this callback".into(), "give it a prototype"),
        Reason::Renamed => (
            "the function is defined under another name".into(),
            "add that name to `interface`, where it is not `static`",
        ),
        Reason::Outside => (
            "it is compiled or included, and it is outside the folders that are read".into(),
            "put a link to its folder in the project",
        ),
        Reason::Unparsed => unparsed(program, left_out),
        _ => unreadable(program, file),
    }
}

fn unparsed(program: &Program, left_out: &LeftOut) -> (String, &'static str) {
    let place = program.source(&left_out.file).zip(left_out.span);
    let function = place.and_then(|(source, span)| source.function_around(span.start));
    let name = function.map_or("its function".into(), |it| format!("`{}`", it.name));
    if place.is_some_and(|(source, _)| source.refusal().is_some_and(|it| it.starts_with(&name))) {
        (format!("{name} nests too deeply, or its macros expand too far"), "split the function")
    } else {
        (
            format!("{name} cannot be parsed in full"),
            "correct its syntax, give the macros that it needs with `defines` or `include_dirs` under `[c]`",
        )
    }
}

fn unreadable(program: &Program, file: &str) -> (String, &'static str) {
    if let Some((_, reason)) = program.unlisted_folders().iter().find(|(folder, _)| folder == file) {
        return (format!("the folder cannot be listed: {reason}"), "make it readable");
    }
    let source = program.source(file).or_else(|| program.cpp().get(file));
    match source.or_else(|| program.other_files(|it| it == file).next()).and_then(|it| it.text_refusal()) {
        Some(refusal @ Refusal::NotText) => (refusal.to_string(), "save it as UTF-8"),
        Some(refusal @ Refusal::TooLarge) => (refusal.to_string(), "split it"),
        refusal => (refusal.map_or("it cannot be read".into(), Refusal::to_string), "make it readable"),
    }
}

/// For a compartment of which no crossing was analysed. `None` where a problem about unread code tells why.
pub fn uncrossed(program: &Program, compartment: &Compartment, left_out: &[LeftOut]) -> Option<Uncrossed> {
    let name = &compartment.name;
    let reasons = Vec::from_iter(left_out.iter().filter(|it| it.compartment == *name).map(|it| it.reason));
    if reasons.iter().any(|it| it.is_unread()) {
        return None;
    }
    let (inside, outside): (Vec<_>, Vec<_>) =
        program.files().filter(|it| paths::is_c_unit(it)).partition(|it| compartment.holds_source(it));
    let is_called_inside = |file: &&&str| {
        program.source(file).is_some_and(|source| {
            source.mentioned().any(|it| compartment.exports(&it) && !source.defines(it))
        })
    };
    let mut span = compartment.interface_span();
    let remedy = match reasons.first() {
        Some(Reason::Test) => {
            "its crossings are in tests; set `tests = true` under `[static]` to analyse them".into()
        }
        Some(Reason::Excluded) => "its crossings are in files that `exclude` leaves out".into(),
        Some(_) => {
            "its crossings are not compiled; give the build's macros with `defines` under `[c]`".into()
        }
        None if compartment.model == Model::Safebox && inside.is_empty() => {
            "name the files that define the interface in `sources`".into()
        }
        None if compartment.model == Model::Safebox => {
            "no file in `sources` defines a function of `interface` that is not `static`; check both".into()
        }
        None => {
            match inside.iter().find(is_called_inside).or(inside.first().filter(|_| outside.is_empty())) {
                Some(file) => {
                    span = compartment.source_span(file);
                    format!(
                        "`sources` takes `{file}`, and every other file that calls the interface; leave the callers out of it"
                    )
                }
                None => {
                    "no C file calls a function of `interface`; check its patterns, and the project's root"
                        .into()
                }
            }
        }
    };
    Some(Uncrossed { compartment: name.clone(), span, remedy })
}
