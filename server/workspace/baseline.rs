//! The findings that a project has accepted for now, so that only new ones fail a check.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::finding::Finding;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Baseline {
    version: u32,
    /// Each ID, with a description that only people read.
    findings: BTreeMap<String, String>,
}

impl Baseline {
    pub fn of(findings: &[Finding]) -> Self {
        let mut known = BTreeMap::new();
        for finding in findings.iter().filter(|it| it.status.is_left_open()) {
            let site = finding.site.as_ref();
            let unit = site.and_then(|it| it.unit.as_deref()).unwrap_or("a value");
            let text =
                site.map_or("not placed".into(), |it| format!("{}: {unit} in {}", it.file, it.function));
            known.extend(finding.ids().map(|id| (id.to_owned(), text.clone())));
        }
        Self { version: VERSION, findings: known }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let remedy = || format!("cannot read the baseline {}; `--update-baseline` writes it", path.display());
        let bytes = File::open(path).and_then(|it| disk::text(it, disk::MOST_BYTES)).with_context(remedy)?;
        let baseline: Self = serde_json::from_slice(&bytes).with_context(remedy)?;
        ensure!(
            baseline.version <= VERSION,
            "a newer civguard wrote the baseline {}; upgrade",
            path.display()
        );
        Ok(baseline)
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = serde_json::to_string_pretty(self)? + "\n";
        disk::write(path, text.as_bytes())
            .with_context(|| format!("cannot write the baseline {}", path.display()))
    }

    /// A crash that confirms a known static finding is no new finding.
    pub fn mark(&self, findings: &mut [Finding]) {
        for finding in findings {
            let is_known = finding.ids().any(|id| self.findings.contains_key(id));
            finding.in_baseline = Some(is_known);
        }
    }
}
