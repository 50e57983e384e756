//! What a verdict rests on besides the text of the guarded functions: the sizes, types and helpers that they name,
//! the buffers that their callers pass, what those do about a failure, and the way in which they are built.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use bstr::ByteSlice;
use regex::bytes::Regex;

use crate::c::{
    Effect, ExprId, ExprKind, Function, Length, Name, Program, Source, StmtKind, TokenKind, Type, Unit,
};
use crate::policy::Policy;
use crate::runner::digest;
use crate::text::Span;
use crate::{disk, paths};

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
    parts.extend(guarded.iter().flat_map(|it| settings(program, it)));
    parts.extend(guarded.iter().flat_map(|it| tests_of_result(program, it)));
    let (mut level, mut seen) = (guarded, BTreeSet::new());
    for _ in 0..=MOST_DEPTH {
        for function in std::mem::take(&mut level) {
            if seen.insert((function.source.name.to_string(), function.span)) {
                add_named(program, &function, &mut parts);
                let callees = function
                    .calls()
                    .filter(|&it| function.is_result_used(it))
                    .filter_map(|it| function.callee(it));
                // What the other side does is no part of any proof.
                let callees = callees.filter(|name| !policy.compartments.iter().any(|it| it.exports(name)));
                level.extend(callees.filter_map(|it| program.definition(it, &function)));
            }
        }
    }
    let sides = policy.compartments.iter().map(|it| {
        let layer = it.layer.as_ref().map(|it| format!(" {}", it.digest)).unwrap_or_default();
        format!("{} {}{layer}", it.name, it.model)
    });
    let validators =
        policy.fix.validators.iter().map(|it| format!("{} {}", it.function, it.arguments.join(" ")));
    let stated = crate::checks::digest_parts(policy);
    digest(parts.into_iter().chain(sides).chain(validators).chain(stated).chain(policy.run.build.clone()))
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

/// Each statement that sets a global variable or a field which a condition of the function reads, as a limit may be.
/// A field is looked for in the function's own file.
fn settings(program: &Program, function: &Function) -> Vec<String> {
    let tested = function.ast.exprs().filter(|(_, it)| {
        it.stmt.is_some_and(|it| {
            matches!(function[it].kind, StmtKind::If { .. } | StmtKind::While { .. } | StmtKind::For { .. })
        })
    });
    let names = BTreeSet::from_iter(tested.filter_map(|(id, it)| match it.kind {
        ExprKind::Global(name) if function.unit.is_integer(&function.type_of(id)) => {
            Some((name.to_string(), true))
        }
        ExprKind::Member { field, .. } if function.unit.is_integer(&function.type_of(id)) => {
            Some((field.to_string(), false))
        }
        _ => None,
    }));
    let mut found = Vec::new();
    for (name, is_global) in names {
        let others = program.files().filter(|_| is_global).filter_map(|it| program.source(it));
        for source in others.chain([&function.source]).filter(|it| it.text().contains_str(&name)) {
            let tokens = Vec::from_iter(source.lexemes(source.whole()).map(|(_, text)| text));
            let sets = |it: &[&[u8]]| {
                it[0] == name.as_bytes()
                    && (matches!(it[1], b"++" | b"--")
                        || (it[1].ends_with(b"=") && !matches!(it[1], b"==" | b"!=" | b"<=" | b">=")))
            };
            let statements = tokens.split(|it| matches!(*it, b";" | b"{" | b"}"));
            found
                .extend(statements.filter(|it| it.windows(2).any(sets)).map(|it| digest(it.iter().copied())));
        }
    }
    found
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

/// For each call of the function: whether its result is used, and each `if` that takes it for a sign of failure.
fn tests_of_result(program: &Program, callee: &Function) -> Vec<String> {
    let describe = |(caller, call): (Arc<Function>, ExprId)| {
        let (caller, graph) = (&*caller, caller.graph());
        let holds_result = |read: ExprId| {
            let is_call = |it: &Effect| matches!(*it, Effect::Assigned { value: Some(it), .. } if caller.uncast(it) == call);
            read == call
                || caller.path(read).is_some_and(|it| {
                    caller.reaching(graph.point(read), &it).effects.iter().any(|it| is_call(&it.1))
                })
        };
        let is_sign = |expr: ExprId| match caller[expr].kind {
            ExprKind::Binary("==" | "!=" | "<" | "<=" | ">" | ">=", own, other) => {
                caller.constant(other).is_some()
                    && caller.operands(own).iter().any(|it| holds_result(it.expr))
            }
            ExprKind::Unary("!", own) => caller.operands(own).iter().any(|it| holds_result(it.expr)),
            _ => caller[expr].parent.is_none() && holds_result(expr),
        };
        let statements = caller.ast.exprs().filter_map(|(id, it)| {
            let (stmt, StmtKind::If { then, .. }) = (&caller[it.stmt?], &caller[it.stmt?].kind) else {
                return None;
            };
            is_sign(id).then(|| Span { end: caller[*then].span.end, ..stmt.span })
        });
        // Another finding's guard changes nothing about this failure.
        let own = statements.filter(|&it| !caller.source.slice(it).contains("civguard"));
        let texts = own.flat_map(|it| caller.source.lexemes(it)).map(|(_, text)| text.replace("\r", ""));
        format!("{} {} {}", caller.name, caller.is_result_used(call), digest(texts))
    };
    let can_fail = callee.returned_values().count() > 1;
    can_fail.then(|| program.references(callee).calls).into_iter().flatten().map(describe).collect()
}

/// A digest of the files that describe the build: those in the folders of `files` and above them, the scripts that
/// `command` names, and what any of these includes.
pub fn build_files<'a>(root: &Path, command: &str, files: impl Iterator<Item = &'a str>) -> String {
    static INCLUDE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^\s*(?:[-s]?include|source|\.)[ \t(]+["']?(?:\$[({]\w+[)}]/)?([\w./+-]+)"#)
            .expect("it is a fixed pattern")
    });
    let folders = BTreeSet::from_iter(files.flat_map(|it| Path::new(it).ancestors().skip(1)));
    let usual = folders.into_iter().flat_map(|folder| BUILD_FILES.map(|(name, _)| folder.join(name)));
    let named = command.split(|it: char| it.is_whitespace() || "&|;()'\"".contains(it)).map(PathBuf::from);
    let (mut pending, mut texts) = (Vec::from_iter(usual.chain(named)), BTreeMap::new());
    while let Some(file) = pending.pop().map(|it| paths::normalize(&it)) {
        let (path, is_inside) =
            (root.join(&file), file.to_str().is_some_and(|it| disk::parts_inside(it).is_ok()));
        let makers = BUILD_FILES.iter().filter(|it| path.ends_with(it.0)).flat_map(|it| it.1);
        let is_generated = makers
            .map(|it| path.with_file_name(it))
            .chain(["in", "ac"].map(|it| path.with_added_extension(it)))
            .any(|it| it.exists());
        // Sources have their own digests, and what the compiler writes is no text.
        let is_source = file.extension().is_some_and(|it| it == "c" || it == "h" || it == "d");
        let text = (is_inside && !is_generated && !is_source && !texts.contains_key(&file))
            .then(|| disk::read(&path).ok());
        if let Some(text) = text.flatten().filter(|it| !it.contains(&0)) {
            let included = INCLUDE
                .captures_iter(&text)
                .filter_map(|it| Some(it.get(1)?.as_bytes().to_str().ok()?.to_owned()));
            pending.extend(included.flat_map(|it| [file.with_file_name(&it), it.into()]));
            texts.insert(file, text.replace("\r", ""));
        }
    }
    digest(texts.values())
}
