//! What a verdict rests on besides the text of the guarded functions: the sizes, types and helpers that they name,
//! the buffers that their callers pass, and the way in which they are built.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use bstr::ByteSlice;

use crate::c::{ExprId, Function, Length, Name, Program, Source, StmtKind, TokenKind, Type, Unit};
use crate::disk;
use crate::policy::Policy;
use crate::runner::digest;
use crate::text::Span;

/// How many calls deep the functions count whose results are used.
const MOST_DEPTH: usize = 2;
/// Each file that describes a build, with those that show it to be generated.
const BUILD_FILES: [(&str, &[&str]); 9] = [
    ("Makefile", &["Makefile.in", "Makefile.am", "CMakeCache.txt"]),
    ("makefile", &[]),
    ("GNUmakefile", &[]),
    ("Makefile.in", &["Makefile.am"]),
    ("Makefile.am", &[]),
    ("configure.ac", &[]),
    ("CMakeLists.txt", &[]),
    ("meson.build", &[]),
    ("meson_options.txt", &[]),
];

pub fn definitions(program: &Program, policy: &Policy, guarded: Vec<Arc<Function>>) -> String {
    let mut parts = BTreeSet::from_iter(guarded.iter().flat_map(|it| passed_buffers(program, it)));
    let (mut level, mut seen) = (guarded, BTreeSet::new());
    for _ in 0..=MOST_DEPTH {
        for function in std::mem::take(&mut level) {
            if seen.insert((function.source.name.to_string(), function.span)) {
                add_named(program, &function, &mut parts);
                let is_used = |&it: &ExprId| {
                    !function[it].stmt.is_some_and(
                        |stmt| matches!(function[stmt].kind, StmtKind::Expr(whole) if whole == it),
                    )
                };
                let callees = function.calls().filter(is_used).filter_map(|it| function.callee(it));
                // What the other side does is no part of any proof.
                let callees = callees.filter(|name| !policy.compartments.iter().any(|it| it.exports(name)));
                level.extend(callees.filter_map(|it| program.definition(it, &function)));
            }
        }
    }
    let sides = policy.compartments.iter().map(|it| format!("{} {}", it.name, it.model));
    let validators =
        policy.fix.validators.iter().map(|it| format!("{} {}", it.function, it.arguments.join(" ")));
    digest(parts.into_iter().chain(sides).chain(validators).chain(policy.run.build.clone()))
}

/// Adds the function's text, and that of each macro, type and variable of the project that it leads to.
fn add_named(program: &Program, function: &Function, parts: &mut BTreeSet<String>) {
    let (mut pending, mut seen) =
        (vec![(function.unit.clone(), function.source.clone(), function.span)], BTreeSet::new());
    while let Some((unit, source, span)) = pending.pop() {
        parts.insert(digest(source.lexemes(span).map(|(_, text)| text.replace("\r", ""))));
        for name in words(&source, span).into_iter().filter(|it| seen.insert(it.to_string())) {
            let ty = unit.object(name).map(|it| unit.resolve(&it.ty));
            let units = match ty {
                Some(ty)
                    if unit.signature(&ty).is_some() && !unit.is_pointer(&ty) && !unit.is_macro(name) =>
                {
                    Vec::new()
                }
                Some(Type::Array(_, Length::Missing)) => units_spelling(program, name),
                _ => vec![unit.clone()],
            };
            for unit in units {
                let own = unit.spellings(name).into_iter().filter(|(it, _)| it.is_in_project);
                pending.extend(own.map(|(source, span)| (unit.clone(), source.clone(), span)));
            }
        }
    }
}

/// An `extern` array has its size in another file.
fn units_spelling(program: &Program, name: Name) -> Vec<Arc<Unit>> {
    let sources = program.files().filter(|it| it.ends_with(".c")).filter_map(|it| program.source(it));
    sources.filter(|it| it.text().contains_str(name.as_str())).map(|it| program.unit_of(it)).collect()
}

/// A directive is one token, so it is taken apart.
fn words(source: &Source, span: Span) -> Vec<Name> {
    let tokens =
        source.lexemes(span).filter(|(it, _)| matches!(it.kind, TokenKind::Word | TokenKind::Directive));
    let parts = tokens.flat_map(|(_, text)| text.split(|it| !it.is_ascii_alphanumeric() && *it != b'_'));
    parts.filter(|it| !it.is_empty()).map(Name::of).collect()
}

/// The arguments of each call of a function that takes a pointer, with the size of each that is an array.
fn passed_buffers(program: &Program, callee: &Function) -> Vec<String> {
    if !callee.parameters.iter().any(|&it| callee.unit.is_pointer(&callee[it].ty)) {
        return Vec::new();
    }
    let describe = |(caller, call): (Arc<Function>, _)| {
        let argument = |&it: &_| {
            let size = caller.unit.layout(&caller.type_of(caller.uncast(it))).map_or(0, |it| it.size);
            format!("{}:{size}", caller.text(it).replace(' ', ""))
        };
        digest(caller.arguments(call).iter().map(argument))
    };
    program.references(callee).calls.into_iter().map(describe).collect()
}

/// A digest of the files that describe the build, in the folders of `files` and those above them.
pub fn build_files<'a>(root: &Path, files: impl Iterator<Item = &'a str>) -> String {
    let inside = files.filter(|it| disk::parts_inside(it).is_ok());
    let folders = BTreeSet::from_iter(inside.flat_map(|it| Path::new(it).ancestors().skip(1)));
    let texts = folders.into_iter().map(|it| root.join(it)).flat_map(|folder| {
        BUILD_FILES.into_iter().filter_map(move |(name, makers)| {
            let text = disk::read(&folder.join(name)).ok()?;
            (!makers.iter().any(|it| folder.join(it).exists())).then(|| text.replace("\r", ""))
        })
    });
    digest(texts)
}
