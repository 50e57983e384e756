//! The libraries whose source is in the project: those that its build files name, and vendored folders.

use std::collections::BTreeMap;
use std::path::Path;

use super::census::{Census, is_side_file};
use super::{Candidate, Kind, Names, build_files, library_name};
use crate::c::Program;
use crate::paths::{base_name, folder_of};

/// Each folder in one of these is somebody else's.
const VENDOR_FOLDERS: [&str; 10] = [
    "vendor",
    "third_party",
    "third-party",
    "thirdparty",
    "3rdparty",
    "deps",
    "external",
    "extern",
    "contrib",
    "subprojects",
];
const LICENCES: [&str; 5] = ["COPYING", "LICENSE", "LICENSE.txt", "LICENSE.md", "LICENCE"];

pub fn candidates(root: &Path, program: &Program, census: &Census) -> Vec<Candidate> {
    let mut folders: BTreeMap<&str, Names> = BTreeMap::new();
    for &file in census.files.keys().filter(|file| !is_side_file(file)) {
        let above = std::iter::successors(Some(file), |it| (!it.is_empty()).then(|| folder_of(it))).skip(1);
        above.for_each(|folder| _ = folders.entry(folder).or_default().insert(file));
    }
    let mut all: Vec<Candidate> = Vec::new();
    let mut add = |name: &str, kind: Kind, sources: Names| {
        let (mut offered, called) = census.surface(&sources);
        // A folder stands for the libraries that are built of it only where no build file names them.
        let is_known = |it: &Candidate| it.sources == sources || (it.called == called && !called.is_empty());
        if !called.is_empty() && !all.iter().any(is_known) {
            let headers = census.headers_declaring(&called);
            let public = &(&census.declared_beside(&called) & &offered) | &called;
            let inner =
                sources.iter().flat_map(|file| census.files[file].source.defined()).map(|it| it.as_str());
            offered.extend(
                inner.filter(|it| !census.exporters.contains_key(it) && census.callers(it).is_empty()),
            );
            all.push(Candidate { name: name.into(), kind, called, public, offered, sources, headers });
        }
    };
    for &folder in folders.keys() {
        let Some((file, libraries)) = build_files::read(&root.join(folder)) else { continue };
        for (name, words) in libraries.into_iter().filter(|(name, _)| !name.contains('$')) {
            let sources = words.iter().filter_map(|word| source_named(census, folder, word)).collect();
            add(&library_name(&name), Kind::Built(joined(folder, file)), sources);
        }
    }
    for (folder, sources) in folders {
        if !folder.is_empty() && (is_marked(root, folder) || stands_alone(program, census, folder, &sources))
        {
            add(&library_name(base_name(folder)), Kind::Vendored(folder.into()), sources);
        }
    }
    all
}

fn joined(folder: &str, file: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(file.split('/')).filter(|part| !["", "."].contains(part)) {
        if part != ".." || parts.pop().is_none() {
            parts.push(part);
        }
    }
    parts.join("/")
}

/// The C file that a build file in `folder` means by a source's or an object's name.
fn source_named(census: &Census, folder: &str, word: &str) -> Option<&'static str> {
    let stem = [".c", ".o", ".lo", ".$(OBJEXT)"].iter().find_map(|ending| word.strip_suffix(ending))?;
    // A variable at the start is taken for the build file's folder, or else for the root.
    let stem =
        stem.split_once('/').filter(|(first, _)| first.starts_with('$')).map_or(stem, |(_, rest)| rest);
    let file = |folder| census.files.get_key_value(joined(folder, &format!("{stem}.c")).as_str());
    file(folder).or_else(|| file("")).map(|(name, _)| *name)
}

/// Whether its place, its name or its licence shows a folder to be somebody else's.
fn is_marked(root: &Path, folder: &str) -> bool {
    VENDOR_FOLDERS.contains(&base_name(folder_of(folder)))
        || base_name(folder).strip_prefix("lib").is_some_and(|rest| rest.len() > 1)
        || LICENCES.iter().any(|file| root.join(folder).join(file).is_file())
}

/// Whether the folder's C files call and include nothing else of the project, apart from its configuration.
fn stands_alone(program: &Program, census: &Census, folder: &str, sources: &Names) -> bool {
    let is_inside = |file: &str| Path::new(file).starts_with(folder);
    let is_own =
        |name: &&str| census.exporters.get(name).is_none_or(|all| all.iter().any(|it| is_inside(it)));
    let keeps_to_itself = |file: &&str| {
        let file = &census.files[file];
        let headers = || program.includes(&file.source).into_iter().filter_map(|(_, header)| header);
        file.calls.iter().all(is_own)
            && headers().all(|it| !it.is_in_project || is_inside(&it.name) || it.name.contains("config.h"))
    };
    !VENDOR_FOLDERS.contains(&base_name(folder))
        && folder.matches('/').count() < 2
        && sources.len() > 1
        && sources.iter().all(keeps_to_itself)
}
