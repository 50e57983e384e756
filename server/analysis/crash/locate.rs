//! Finds the project's file behind each frame of a report that was made on another machine.

use std::sync::Arc;

use crate::c::{Name, Program, Source, shared_suffix};
use crate::checks;
use crate::finding::Frame;
use crate::paths::base_name;
use crate::policy::Policy;

#[derive(Clone, Default)]
pub enum Location {
    File(Arc<Source>),
    /// These files fit equally well.
    Ambiguous(Vec<Name>),
    #[default]
    Elsewhere,
}

impl Location {
    pub fn source(&self) -> Option<&Arc<Source>> {
        match self {
            Self::File(source) => Some(source),
            _ => None,
        }
    }
}

/// One for each frame.
pub fn locate(program: &Program, policy: &Policy, stack: &[Frame]) -> Vec<Location> {
    let paths: Vec<Option<String>> =
        stack.iter().map(|frame| Some(mapped(policy, frame.file.as_ref()?))).collect();
    let fits: Vec<Vec<&Arc<Source>>> = stack
        .iter()
        .zip(&paths)
        .map(|(frame, path)| path.as_ref().map(|path| best_fits(program, frame, path)).unwrap_or_default())
        .collect();
    // Where the project was on that machine, going by the frames that leave no doubt.
    let roots: Vec<&str> = fits
        .iter()
        .zip(&paths)
        .filter_map(|(fits, path)| match fits[..] {
            [only] => root(path.as_ref()?, only),
            _ => None,
        })
        .collect();
    let each = stack.iter().zip(&paths).zip(&fits).map(|((frame, path), fits)| {
        let mut fits =
            if fits.is_empty() { moved(program, frame, path.as_deref(), &roots) } else { fits.clone() };
        keep_best(&mut fits, |it| {
            path.as_ref().and_then(|path| root(path, it)).is_some_and(|it| roots.contains(&it))
        });
        keep_best(&mut fits, |source| holds_line(source, frame));
        match fits[..] {
            [] => Location::Elsewhere,
            [only] => Location::File(only.clone()),
            _ => Location::Ambiguous(fits.iter().map(|source| source.name).collect()),
        }
    });
    each.collect()
}

/// The path without `.` and `..`, and with the longest prefix in the policy's map replaced.
pub fn mapped(policy: &Policy, path: &str) -> String {
    let replaced = policy.findings.path_map.iter().filter_map(|(foreign, own)| {
        let foreign = foreign.replace('\\', "/");
        let rest = path.strip_prefix(foreign.trim_end_matches('/'))?.strip_prefix('/')?;
        Some((foreign.len(), format!("{}/{rest}", if own.is_empty() { "." } else { own })))
    });
    let path = replaced.max().map_or_else(|| path.to_owned(), |(_, path)| path);
    let mut parts: Vec<&str> = Vec::new();
    for (index, part) in path.split('/').enumerate() {
        match part {
            ".." => drop(parts.pop()),
            "." => {}
            "" if index > 0 => {}
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The files of that base name that have the frame's function, and share the most of its path.
fn best_fits<'a>(program: &'a Program, frame: &Frame, path: &str) -> Vec<&'a Arc<Source>> {
    let has_function = |source: &Source| match &frame.function {
        Some(function) => source.defines(Name::from(function)),
        None => frame.line.is_some_and(|line| source.lines().start(line).is_some()),
    };
    let mut fits: Vec<_> =
        program.namesakes(path).filter(|it| !frame.is_sanitizer && has_function(it)).collect();
    keep_best(&mut fits, |source| {
        let shared = shared_suffix(path, &source.name);
        (shared, source.name == path, root(path, source).is_some(), source.name.ends_with(base_name(path)))
    });
    fits
}

/// The files that now have the function, if the frame is the project's at all.
fn moved<'a>(
    program: &'a Program,
    frame: &Frame,
    path: Option<&str>,
    roots: &[&str],
) -> Vec<&'a Arc<Source>> {
    let Some(function) = frame.function.as_ref().filter(|_| !frame.is_sanitizer) else { return Vec::new() };
    let is_in_system =
        frame.module.as_ref().is_some_and(|it| it.starts_with("/lib") || it.starts_with("/usr/lib"));
    let same_file = path.and_then(|path| program.namesakes(path).find(|source| root(path, source).is_some()));
    let is_under_root = |path: &str| {
        let is_own =
            |root: &&str| if root.is_empty() { !path.starts_with('/') } else { path.starts_with(root) };
        roots.iter().any(is_own) || roots.is_empty()
    };
    // Every program has a `main`, so the name alone says nothing.
    let is_ours =
        !is_in_system && (same_file.is_some() || (function != "main" && path.is_none_or(is_under_root)));
    if !is_ours
        || path.is_some_and(|path| !path.to_lowercase().ends_with(['c', 'h']) || path.ends_with(".cc"))
    {
        return Vec::new();
    }
    let mut fits: Vec<_> = program.files_defining(Name::from(function)).collect();
    if same_file.is_none() && checks::built_in(function).is_some() {
        fits.clear();
    }
    let folder = |path: &str| path.strip_suffix(base_name(path)).unwrap_or_default().to_owned();
    keep_best(&mut fits, |source| path.map(|path| shared_suffix(&folder(path), &folder(&source.name))));
    // A macro may write the function, in which case no file spells it.
    if fits.is_empty() { same_file.into_iter().collect() } else { fits }
}

/// What stands before the file's own name in `path`, if `path` ends with all of it.
fn root<'a>(path: &'a str, source: &Source) -> Option<&'a str> {
    let is_whole = shared_suffix(path, &source.name) == source.name.split('/').count();
    path.get(..path.len().checked_sub(source.name.len())?).filter(|_| is_whole)
}

fn holds_line(source: &Source, frame: &Frame) -> bool {
    let Some(offset) = frame.line.and_then(|line| source.lines().start(line)) else { return false };
    source
        .function_around(offset)
        .is_some_and(|function| frame.function.as_ref().is_none_or(|name| *name == function.name))
}

pub fn keep_best<T, K: Ord>(items: &mut Vec<T>, key: impl Fn(&T) -> K) {
    if items.len() > 1 {
        let keys = Vec::from_iter(items.iter().map(key));
        let (best, mut own) = (keys.iter().max(), keys.iter());
        items.retain(|_| own.next() == best);
    }
}
