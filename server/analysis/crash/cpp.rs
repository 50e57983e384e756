//! Lays a frame over C++, of which nothing but the lines is known.

use std::sync::Arc;

use bstr::ByteSlice;

use super::locate::{keep_best, mapped};
use crate::c::{Program, Source, shared_suffix};
use crate::finding::{Frame, Place, Role};
use crate::policy::Policy;
use crate::text::Span;

/// The project's file that alone fits the frame, if that is C++.
pub fn source(program: &Program, policy: &Policy, frame: &Frame) -> Option<Arc<Source>> {
    let path = mapped(policy, frame.file.as_ref().filter(|_| !frame.is_sanitizer)?);
    let name = frame.function.as_deref().unwrap_or_default();
    let headers = program.namesakes(&path).filter(|_| name.contains("::"));
    let word =
        name.rsplit("::").next().unwrap_or(name).split(|c: char| !c.is_alphanumeric() && c != '_').next();
    let fits = |source: &&Arc<Source>| {
        let parts = path.split('/').count().min(source.name.split('/').count());
        // The compiler names a lambda, so its name is nowhere in the text.
        shared_suffix(&path, &source.name) == parts
            && word.is_none_or(|word| word == "operator" || source.text().contains_str(word))
    };
    let mut fits: Vec<_> = program.cpp().namesakes(&path).chain(headers).filter(fits).collect();
    keep_best(&mut fits, |source| shared_suffix(&path, &source.name));
    fits.pop().filter(|_| fits.is_empty()).cloned()
}

/// The frame's whole line, followed through edits that are not saved.
pub fn place(source: &Source, frame: &Frame) -> Option<Place> {
    let (reported, lines) = (frame.line?, source.lines());
    let mut all = (1..).take_while(|&line| lines.start(line).is_some());
    let line = all.find(|&line| source.saved_line(line).1 == reported)?;
    let start = lines.start(line)? as usize;
    let text = &source.text()[start..lines.start(line + 1).map_or(source.text().len(), |it| it as usize)];
    let start = start + text.len() - text.trim_ascii_start().len();
    let span = Some(Span::new(start, start + text.trim_ascii().len())).filter(|it| it.start < it.end)?;
    let [(line, column), (end_line, end_column)] =
        [span.start, span.end].map(|at| lines.position(source.text(), at));
    let (file, function) = (source.name.to_string(), frame.function.clone().unwrap_or_else(|| "?".into()));
    Some(Place { file, line, column, end_line, end_column, function, role: Role::Presence, unit: None, span })
}
