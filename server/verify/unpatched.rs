//! What is known of the unpatched tree between commands: in the cache, and in a file that can be committed.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::behaviour::{Behaviour, Tests};
use super::{Facts, Tree, record};
use crate::disk;
use crate::finding::{Crash, FileChange};
use crate::fuzz::{Fuzzer, Plan};
use crate::runner::digest;

/// Relative to the root.
const STORED: &str = ".civguard/before.json";
const VERSION: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub struct Unpatched {
    version: u32,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stamp: String,
    pub facts: Option<Facts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tests: Option<Tests>,
    /// The plans that are known to crash the tree, by `record::crash_key`.
    plans: BTreeMap<String, Plan>,
    #[serde(skip)]
    path: Option<PathBuf>,
}

impl Unpatched {
    /// Empty unless the tree and the policy are just as they were.
    pub fn cached(fuzzer: &Fuzzer, tree: &Tree) -> Result<Self> {
        let policy = &tree.policy;
        let sides = policy.compartments.iter().map(|it| format!("{} {:?}", it.describe(), it.entries));
        let stamp = digest(
            [fuzzer.stamp()?, tree.key(), format!("{VERSION} {:?}", policy.run)].into_iter().chain(sides),
        );
        let path = fuzzer.folder().join("before.json");
        let kept = fs::read(&path).ok().and_then(|text| serde_json::from_slice::<Self>(&text).ok());
        let kept = kept.filter(|it| it.stamp == stamp).unwrap_or_default();
        Ok(Self { version: VERSION, stamp, path: Some(path), ..kept })
    }

    pub fn save(&self) -> Result<()> {
        self.path.as_ref().map_or(Ok(()), |path| Ok(fs::write(path, serde_json::to_vec(self)?)?))
    }

    /// Empty if nothing has been stored. A file of version 1 holds output, and is rewritten without it.
    pub fn stored(root: &Path) -> Result<Self> {
        let remedy =
            || format!("{STORED} cannot be read; restore it, or run `civguard fuzz` on the unpatched code");
        let text = match disk::read(&root.join(STORED)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.with_context(remedy)?,
        };
        let mut stored: Self = serde_json::from_slice(&text).with_context(remedy)?;
        ensure!(stored.version <= VERSION, "{STORED} is of a later version; update civguard");
        if stored.version < VERSION {
            stored.facts.iter_mut().for_each(Facts::migrate);
            stored.tests.iter_mut().for_each(Tests::migrate);
            stored.write(root)?;
        }
        Ok(stored)
    }

    /// The one way into the project, which no output passes.
    fn write(&mut self, root: &Path) -> Result<()> {
        self.version = VERSION;
        self.facts.iter_mut().flat_map(|it| &mut it.workloads).for_each(Behaviour::without_samples);
        record::write(root, STORED, self)
    }

    /// Also keeps the sources that have findings, in the cache, to ask later whether a test failed with them.
    pub fn store(&self, root: &Path, fuzzer: &Fuzzer, tree: &Tree, crashes: &[Crash]) -> Result<()> {
        let mut plans = Self::stored(root).unwrap_or_default().plans;
        plans.extend(self.plans.clone());
        let (facts, tests) = (self.facts.clone(), self.tests.clone());
        Self { facts, tests, plans, ..Self::default() }.write(root)?;
        let places = tree.findings.iter().flat_map(|it| it.places().chain(&it.boundary));
        let files =
            places.map(|it| &it.file).chain(crashes.iter().flat_map(|it| &it.stack).flat_map(|it| &it.file));
        let texts: BTreeMap<_, _> = files.filter_map(|it| Some((it, tree.program.text(it)?))).collect();
        let texts: BTreeMap<_, &[u8]> = texts.iter().map(|(file, text)| (file, &**text)).collect();
        Ok(fs::write(fuzzer.folder().join("sources.json"), serde_json::to_vec(&texts)?)?)
    }

    /// Adds its plans to those that are stored, and leaves the rest as it is.
    pub fn store_plans(&self, root: &Path) -> Result<()> {
        let mut stored = Self::stored(root)?;
        stored.plans.extend(self.plans.clone());
        stored.write(root)
    }

    /// The sources that `store` kept, if this machine's cache has them.
    pub fn sources(fuzzer: &Fuzzer) -> Option<Vec<FileChange>> {
        let texts = fs::read(fuzzer.folder().join("sources.json")).ok()?;
        let texts: BTreeMap<String, Vec<u8>> = serde_json::from_slice(&texts).ok()?;
        Some(texts.into_iter().map(|(file, text)| FileChange::rewrite(file, None, text)).collect())
    }

    pub fn plan(&self, crash: &Crash) -> Option<&Plan> {
        self.plans.get(&record::crash_key(crash))
    }

    /// A plan that once gave the crash, whether or not it does in this tree.
    pub fn past_plan(&self, crash: &Crash) -> Option<Plan> {
        let own = crash.injection.as_ref().filter(|it| it.reproduces == Some(true));
        self.plan(crash).or(own.map(|it| &it.plan)).cloned()
    }

    pub fn keep_plan(&mut self, crash: &Crash, plan: Option<Plan>) {
        self.plans.extend(plan.map(|plan| (record::crash_key(crash), plan)));
    }
}
