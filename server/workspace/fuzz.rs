//! A campaign on the project as it is on disk, whose findings are stored as they come.

use anyhow::{Context, Result};

use super::Snapshot;
use crate::finding::{Crash, Evidence, Finding};
use crate::fuzz::{self, Aim, Campaign, Lab, Options};
use crate::runner::{Cancelled, Monitor};
use crate::verify::{Bench, Tree};

impl Snapshot {
    pub fn lab(&self, monitor: &Monitor) -> Result<Lab> {
        let (policy, program) = self.project.clone().context("there is no policy")?;
        Lab::open(&self.root, policy, program, monitor)
    }

    /// Attacks only the crossings of `chosen`. With none, it attacks all, and first those that are suspected.
    pub fn fuzz(&self, options: Options, chosen: &[&Finding], monitor: &Monitor) -> Result<Campaign> {
        let aim = |finding: &&Finding| {
            Aim::at(finding)
                .with_context(|| format!("the crossing of the finding {} is not known", finding.id))
        };
        let mut aims: Vec<Aim> = chosen.iter().map(aim).collect::<Result<_>>()?;
        if chosen.is_empty() {
            let suspected =
                self.findings.iter().filter(|it| it.evidence != Evidence::Fuzzer && it.status.is_left_open());
            aims.extend(suspected.filter_map(Aim::at));
        }
        let mut lab = self.lab(monitor)?;
        lab.build(&[])?.ensure_succeeded()?;
        let mut stored = Ok(());
        let mut store = |crash: &Crash| {
            stored = fuzz::store(&self.root, crash).map(drop);
            stored.is_ok()
        };
        let campaign = lab.search(&Options { aims, only_aims: !chosen.is_empty(), ..options }, &mut store)?;
        stored?;
        campaign.hangs.iter().try_for_each(|hang| fuzz::store(&self.root, hang).map(drop))?;
        if !monitor.is_cancelled() {
            let on_disk = Tree { overlay: Vec::new(), ..self.whole().tree()? };
            let remembered = Bench::for_patches(lab, &self.root, on_disk, monitor)
                .and_then(|mut it| it.remember(&campaign.crashes));
            remembered.or_else(|error| if error.is::<Cancelled>() { Ok(()) } else { Err(error) })?;
        }
        Ok(campaign)
    }
}
