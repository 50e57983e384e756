//! The list that allows what was seen, and little else.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::event::{Access, Event, relative};

/// A folder stands for its entries once so many of them are used, if it is at least so deep.
const DENSITY: usize = 4;
const LEAST_DEPTH: usize = 2;
/// The kernel opens it to run a program, without a system call of the region's.
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

#[derive(Clone, Debug, Default)]
pub struct Allowlist {
    pub syscalls: BTreeSet<String>,
    /// A folder allows all that is under it.
    pub paths: BTreeSet<(Access, PathBuf)>,
    pub targets: BTreeSet<String>,
}

impl Allowlist {
    pub fn derive<'a>(events: impl IntoIterator<Item = &'a Event>) -> Self {
        let mut list = Self::default();
        for event in events {
            match event {
                Event::Syscall(name) => _ = list.syscalls.insert(name.clone()),
                Event::Connect(target) => _ = list.targets.insert(target.clone()),
                Event::Path(access, path) => {
                    list.paths.insert((*access, path.clone()));
                    list.paths.extend((*access == Access::Execute).then(|| (*access, LOADER.into())));
                }
            }
        }
        // The deepest come first, so that a folder which stands for its entries counts as one of its own parent's.
        let mut entries: BTreeMap<(usize, Access, PathBuf), BTreeSet<PathBuf>> = BTreeMap::new();
        let mut uncounted = Vec::from_iter(list.paths.iter().filter(|it| it.0 != Access::Execute).cloned());
        loop {
            for (access, path) in uncounted.drain(..) {
                if let Some(folder) = path.parent().filter(|it| *it != Path::new("")) {
                    entries
                        .entry((folder.components().count(), access, folder.into()))
                        .or_default()
                        .insert(path);
                }
            }
            let Some(((depth, access, folder), used)) = entries.pop_last() else { break };
            let is_deep = folder.starts_with(".") || depth > LEAST_DEPTH;
            // What is made in a folder does not exist yet when the rules are set.
            let is_made_there = list.paths.contains(&(Access::Write, folder.clone()));
            if is_made_there || (used.len() >= DENSITY && is_deep) {
                list.paths.insert((access, folder.clone()));
                uncounted.push((access, folder));
            }
        }
        let all = list.clone();
        list.paths
            .retain(|(access, path)| !path.parent().is_some_and(|folder| all.allows_path(*access, folder)));
        list
    }

    fn allows_path(&self, access: Access, path: &Path) -> bool {
        path.ancestors().any(|above| self.paths.contains(&(access, above.into())))
    }

    pub fn allows(&self, event: &Event) -> bool {
        match event {
            Event::Syscall(name) => self.syscalls.contains(name),
            Event::Path(access, path) => self.allows_path(*access, path),
            Event::Connect(target) => self.targets.contains(target),
        }
    }

    /// Adds `other`, with its paths in the project as they are seen from the working directory `here`.
    pub fn add(&mut self, other: Self, here: &Path, root: &Path) {
        let from_here = |path: PathBuf| match relative(here, &path) {
            _ if path.is_absolute() => path,
            _ if here.is_absolute() => root.join(path).components().collect(),
            way if way.starts_with("..") => way,
            way => Path::new(".").join(way).components().collect(),
        };
        self.paths.extend(other.paths.into_iter().map(|(access, path)| (access, from_here(path))));
        self.syscalls.extend(other.syscalls);
        self.targets.extend(other.targets);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn four(access: Access, folder: &str) -> Vec<Event> {
        (1..=4).map(|number| Event::Path(access, format!("{folder}/{number}").into())).collect()
    }

    fn rows(list: Allowlist) -> BTreeSet<String> {
        list.paths.into_iter().map(|(access, path)| Event::Path(access, path).to_string()).collect()
    }

    #[test]
    fn only_dense_and_deep_folders_stand_for_their_files_and_never_for_programs() {
        use Access::*;
        let single = [(Read, "/usr/share/one"), (Write, "/tmp"), (Read, "/tmp/made"), (Read, "./a")];
        let kept = [four(Read, "/etc"), four(Execute, "/usr/bin")].concat();
        let nested = (1..=4).flat_map(|number| four(Read, &format!("./data/{number}"))).collect();
        let single = single.map(|(access, path)| Event::Path(access, path.into())).into();
        let events = [single, kept.clone(), four(Read, "/usr/lib"), nested].concat();
        let expected =
            ["read /tmp", "read /usr/lib", "read /usr/share/one", "read ./a", "read ./data", "write /tmp"];
        let expected = expected.map(String::from).into_iter().chain([format!("execute {LOADER}")]);
        assert_eq!(
            rows(Allowlist::derive(&events)),
            expected.chain(kept.iter().map(Event::to_string)).collect()
        );
    }

    #[test]
    fn the_projects_paths_are_listed_from_the_working_directory() {
        for (here, expected) in
            [(".", "./a/b"), ("./a", "./b"), ("./a/b", "."), ("./c", "../a/b"), ("/tmp", "/work/a/b")]
        {
            let mut list = Allowlist::default();
            list.add(
                Allowlist::derive(&[Event::Path(Access::Read, "./a/b".into())]),
                Path::new(here),
                Path::new("/work"),
            );
            assert_eq!(rows(list), [format!("read {expected}")].into());
        }
    }

    proptest! {
        #[test]
        fn all_that_was_seen_is_allowed_and_no_shallow_folder(
            seen in prop::collection::vec((0..3usize, r"\.?(/[a-e]){2,4}"), 0..200)
        ) {
            let access = [Access::Read, Access::Write, Access::Execute];
            let events: Vec<_> = seen.iter().map(|(index, path)| Event::Path(access[*index], path.into())).collect();
            let list = Allowlist::derive(&events);
            prop_assert!(events.iter().all(|event| list.allows(event)));
            prop_assert!(list.paths.iter().all(|(_, path)| path.is_relative() || path.components().count() > LEAST_DEPTH));
        }
    }
}
