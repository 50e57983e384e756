//! Searches files and folders on disk for reports, by their content.

use std::fs::{self, File, FileType};
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use rayon::prelude::*;

use super::conffuzz::{self, CrashFolder, Prototypes, Run, name};
use super::limits::FOLDER_DEPTH;
use super::origin::natural_order;
use super::{Origin, Reports, archive, stored, unread};

/// Reads a path that the user named, or that a pattern matched. `real` is its canonical form.
pub fn given(real: &Path, origin: &Origin, is_named: bool, is_cancelled: &AtomicBool) -> Reports {
    let mut reports = Reports::default();
    if real.is_dir() {
        // A part of a ConfFuzz folder still has its prototypes beside the group that it is in.
        let group = real.ancestors().take(3).find(|folder| conffuzz::is_group(&last_part(folder)));
        let prototypes = group.and_then(|group| open(&group.with_file_name(name::PROTOTYPES)).ok());
        let prototypes = prototypes.and_then(|file| Prototypes::read(file).ok()).unwrap_or_default();
        reports = Search { top: real, prototypes: &prototypes, is_cancelled }.folder(real, origin, 0);
        unread::folder(origin, &mut reports);
    } else {
        single_file(origin, is_named, is_cancelled, &mut reports);
        if is_named {
            unread::named_file(origin, &mut reports);
        }
    }
    reports
}

#[derive(Clone, Copy)]
struct Search<'a> {
    top: &'a Path,
    prototypes: &'a Prototypes,
    is_cancelled: &'a AtomicBool,
}

/// A file that ends early once the search is cancelled.
struct Cancellable<'a> {
    file: File,
    is_cancelled: &'a AtomicBool,
}

impl Read for Cancellable<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.is_cancelled.load(Ordering::Relaxed) { Ok(0) } else { self.file.read(buffer) }
    }
}

struct Entry {
    name: String,
    origin: Origin,
    kind: FileType,
}

impl Search<'_> {
    fn folder(self, real: &Path, origin: &Origin, depth: usize) -> Reports {
        let mut reports = Reports::default();
        if depth > FOLDER_DEPTH {
            let message = format!("not searched: past the limit of {FOLDER_DEPTH} nested folders");
            reports.warn(origin, message, "give this folder as a findings path of its own");
            return reports;
        }
        let mut entries = list(origin).unwrap_or_else(|error| {
            reports.unreadable(origin, &error);
            Vec::new()
        });
        let own = take_file(&mut entries, name::PROTOTYPES)
            .and_then(|origin| reports.read_file(&origin, |file, _| Prototypes::read(file)));
        let search = Search { prototypes: own.as_ref().unwrap_or(self.prototypes), ..self };

        let folder = crash_folder(real, origin, &mut entries, &mut reports)
            .or_else(|| lone_run(real, origin, &mut entries, &mut reports));
        reports.crashes.extend(folder.map(|folder| folder.finish(search.prototypes)));

        let found: Vec<_> = entries.par_iter().map(|entry| search.entry(real, entry, depth)).collect();
        reports.extend(found);
        reports
    }

    fn entry(self, folder: &Path, Entry { name, origin, kind }: &Entry, depth: usize) -> Reports {
        let mut reports = Reports::default();
        if self.is_cancelled.load(Ordering::Relaxed) {
            return reports;
        }
        if kind.is_dir() && name != ".git" {
            return self.folder(&folder.join(name), origin, depth + 1);
        } else if kind.is_file() {
            single_file(origin, false, self.is_cancelled, &mut reports);
        } else if kind.is_symlink() && origin.path.canonicalize().is_ok_and(|to| !to.starts_with(self.top)) {
            let message = "not followed: a symbolic link that leads out of the findings folder";
            reports.warn(origin, message.into(), "give it as a findings path of its own");
        }
        reports
    }
}

fn single_file(origin: &Origin, is_named: bool, is_cancelled: &AtomicBool, reports: &mut Reports) {
    if !stored::read(origin, reports) {
        reports.read_file(origin, |file, reports| {
            archive::read(Cancellable { file, is_cancelled }, origin, is_named, reports)
        });
    }
}

/// Reads `origin` if it is a ConfFuzz crash folder, and takes the entries that belong to the crash.
fn crash_folder(
    real: &Path,
    origin: &Origin,
    entries: &mut Vec<Entry>,
    reports: &mut Reports,
) -> Option<CrashFolder> {
    let is_run = |entry: &Entry| entry.kind.is_dir() && conffuzz::is_run(&entry.name);
    let group = real.parent().map(last_part).unwrap_or_default();
    let by_name =
        conffuzz::is_crash(&last_part(real)) && (conffuzz::is_group(&group) || entries.iter().any(is_run));
    if !by_name && !entries.iter().any(|entry| entry.kind.is_file() && conffuzz::marks_crash(&entry.name)) {
        return None;
    }
    let mut folder = CrashFolder::new(origin.text(), &group);
    let (minimal, runs): (Vec<_>, Vec<_>) =
        entries.extract_if(.., |entry| is_run(entry)).partition(|run| run.name == name::MINIMAL);
    let [info, trace, packed] =
        [name::INFO, name::TRACE, name::PACKED_RUNS].map(|name| take_file(entries, name));

    for run in &minimal {
        folder.runs.offer(read_run(&run.name, &run.origin, reports));
    }
    if !folder.runs.has_minimal() {
        let size =
            |run: &Entry| fs::metadata(run.origin.path.join(name::INPUT)).map_or(u64::MAX, |it| it.len());
        let mut runs: Vec<_> = runs.iter().map(|run| (size(run), run)).collect();
        runs.sort_by_key(|&(size, _)| size);
        for (_, run) in runs {
            folder.runs.offer(read_run(&run.name, &run.origin, reports));
            if folder.runs.is_full() {
                break;
            }
        }
        if let Some(packed) = packed {
            folder = archive::read_runs(&packed, folder, reports);
        }
    }
    if let Some(info) = info {
        reports.read_file(&info, |file, _| folder.read_info(file));
    }
    if let Some(trace) = trace.filter(|_| !folder.runs.has_stack()) {
        reports.read_file(&trace, |file, _| folder.read_trace(file));
    }
    load_mappings(&mut folder, |run| origin.child(run), reports);
    Some(folder)
}

/// Reads `origin` if it is a run folder that was taken out of its crash folder.
fn lone_run(
    real: &Path,
    origin: &Origin,
    entries: &mut Vec<Entry>,
    reports: &mut Reports,
) -> Option<CrashFolder> {
    entries.iter().find(|entry| entry.name == name::INPUT)?;
    let run = read_run(&last_part(real), origin, reports);
    if !run.has_input() {
        return None;
    }
    entries.retain(|entry| !conffuzz::is_run_file(&entry.name));
    let mut folder =
        CrashFolder::new(origin.text(), &real.ancestors().nth(2).map(last_part).unwrap_or_default());
    folder.runs.offer(run);
    load_mappings(&mut folder, |_| origin.clone(), reports);
    Some(folder)
}

/// The memory map is a run's largest file, and plays no part in the choice, so it is left out here.
fn read_run(run_name: &str, origin: &Origin, reports: &mut Reports) -> Run {
    let mut run = Run::new(run_name);
    for name in [name::INPUT, name::LOG] {
        load(&mut run, origin, name, reports);
    }
    run
}

fn load_mappings(folder: &mut CrashFolder, origin: impl Fn(&str) -> Origin, reports: &mut Reports) {
    if let Some(run) = folder.runs.best_mut().filter(|run| !run.has_mappings()) {
        load(run, &origin(&run.name), name::MAPPINGS, reports);
    }
}

fn load(run: &mut Run, folder: &Origin, name: &str, reports: &mut Reports) {
    let origin = folder.child(name);
    // The crash's `gaps` tell of a file that is missing.
    if let Ok(file) = open(&origin.path)
        && let Err(error) = file.metadata().and_then(|about| run.read(name, about.len(), file))
    {
        reports.unreadable(&origin, &error);
    }
}

/// Opens a regular file, but no link, device or pipe.
fn open(path: &Path) -> io::Result<File> {
    if fs::symlink_metadata(path)?.is_file() {
        File::open(path)
    } else {
        Err(io::ErrorKind::InvalidInput.into())
    }
}

fn list(folder: &Origin) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(&folder.path)? {
        let entry = entry?;
        let name = entry.file_name();
        let (origin, kind) = (folder.child(&name), entry.file_type()?);
        entries.push(Entry { name: name.to_string_lossy().into_owned(), origin, kind });
    }
    entries.sort_by_cached_key(|entry| natural_order(&entry.name));
    Ok(entries)
}

fn take_file(entries: &mut Vec<Entry>, name: &str) -> Option<Origin> {
    let at = entries.iter().position(|entry| entry.kind.is_file() && entry.name == name)?;
    Some(entries.remove(at).origin)
}

fn last_part(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
