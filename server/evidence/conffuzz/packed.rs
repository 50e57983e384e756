//! Puts crash folders together from the members of an archive, which come one by one and in any order.

use std::collections::BTreeMap;
use std::io::{self, Read};

use super::{CrashFolder, Prototypes, Run, is_crash, is_group, is_run, is_run_file, name};
use crate::evidence::{Origin, Reports};

/// How many runs may wait for their other files, or for a sign that they are in a crash folder.
const WAITING_RUNS: usize = 2000;

#[derive(Default)]
pub struct Packed {
    folders: BTreeMap<Origin, CrashFolder>,
    waiting: BTreeMap<Origin, Run>,
    /// The prototypes, by the folder that holds their file.
    prototypes: BTreeMap<Origin, Prototypes>,
}

impl Packed {
    pub fn len(&self) -> usize {
        self.folders.len()
    }

    pub fn insert(&mut self, origin: &Origin, folder: CrashFolder) {
        self.folders.insert(origin.clone(), folder);
    }

    pub fn take(&mut self, origin: &Origin, reports: &mut Reports) -> CrashFolder {
        self.settle_all(reports);
        self.folders.remove(origin).unwrap_or_default()
    }

    /// The crash folder at `origin`, which is one from now on.
    pub fn folder(&mut self, origin: &Origin) -> &mut CrashFolder {
        let new = || CrashFolder::new(origin.text(), origin.parent_in_archive().member_name());
        self.folders.entry(origin.clone()).or_insert_with(new)
    }

    /// A crash folder counts even when it is empty.
    pub fn notice_folder(&mut self, origin: &Origin) {
        if is_crash(origin.member_name()) && is_group(origin.parent_in_archive().member_name()) {
            self.folder(origin);
        }
    }

    /// Reads the member if it has the name of one of ConfFuzz's files.
    pub fn read(
        &mut self,
        member: &Origin,
        size: u64,
        file: &mut dyn Read,
        reports: &mut Reports,
    ) -> Option<io::Result<()>> {
        let parent = member.parent_in_archive();
        Some(match member.member_name() {
            name::INFO => self.folder(&parent).read_info(file),
            name::TRACE => self.folder(&parent).read_trace(file),
            name::PROTOTYPES => Prototypes::read(file).map(|it| _ = self.prototypes.insert(parent, it)),
            name if is_run_file(name) => {
                let home = self.home(&parent);
                if home.as_ref().is_some_and(|home| self.folder(home).runs.has_minimal()) {
                    return Some(Ok(()));
                }
                let mut run = self.waiting.remove(&parent).unwrap_or_else(|| Run::new(parent.member_name()));
                let result = run.read(name, size, file);
                if home.is_some() && run.log.is_some() && run.has_input() && run.has_mappings() {
                    self.settle(&parent, run, reports);
                } else {
                    self.waiting.insert(parent, run);
                }
                if self.waiting.len() > WAITING_RUNS {
                    self.settle_all(reports);
                }
                result
            }
            _ => return None,
        })
    }

    /// The crash folder that the run at `origin` is known to be in.
    fn home(&self, origin: &Origin) -> Option<Origin> {
        let parent = origin.parent_in_archive();
        (is_run(origin.member_name())
            && (is_crash(parent.member_name()) || self.folders.contains_key(&parent)))
        .then_some(parent)
    }

    fn settle(&mut self, origin: &Origin, run: Run, reports: &mut Reports) {
        if let Some(home) = self.home(origin).or_else(|| run.has_input().then(|| origin.clone())) {
            self.folder(&home).runs.offer(run);
        } else if let Some(log) = run.log {
            log.file_under(&origin.member(name::LOG), false, reports);
        }
    }

    fn settle_all(&mut self, reports: &mut Reports) {
        for (origin, run) in std::mem::take(&mut self.waiting) {
            self.settle(&origin, run, reports);
        }
    }

    pub fn finish(mut self, reports: &mut Reports) {
        self.settle_all(reports);
        let none = Prototypes::default();
        for (origin, folder) in self.folders {
            let prototypes = self.prototypes.get(&origin.parent_in_archive().parent_in_archive());
            reports.crashes.push(folder.finish(prototypes.unwrap_or(&none)));
        }
    }
}
