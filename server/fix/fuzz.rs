//! A campaign on the project as it is on disk, whose findings are stored as they come.

use anyhow::{Context, Result, ensure};

use crate::analysis;
use crate::finding::{Crash, Evidence, Finding};
use crate::fuzz::{self, Aim, Campaign, Fuzzer, Options};
use crate::runner::{Cancelled, Monitor};
use crate::verify::{Tree, Verifier};
use crate::workspace::Snapshot;

impl Snapshot {
    pub fn fuzzer(&self, monitor: &Monitor) -> Result<Fuzzer> {
        let (policy, program) = self.project.clone().context("there is no policy")?;
        Fuzzer::open(&self.root, policy, program, monitor)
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
                self.findings.iter().filter(|it| it.evidence != Evidence::Fuzzer && it.is_left_open());
            aims.extend(suspected.filter_map(Aim::at));
        }
        let mut fuzzer = self.fuzzer(monitor)?;
        fuzzer.build(&[])?.ensure_succeeded()?;
        let mut failures = Vec::new();
        let (_, program) = self.project.as_ref().context("there is no policy")?;
        let mut store = |crash: &Crash| {
            let mut crash = crash.clone();
            analysis::set_landmarks(program, &mut crash, true);
            failures.extend(fuzz::store(&self.root, &crash).err().map(|error| error.to_string()));
            failures.is_empty()
        };
        let options =
            Options { aims, only_aims: !chosen.is_empty(), resumes_servers: chosen.is_empty(), ..options };
        let campaign = fuzzer.search(&options, &mut store);
        campaign.iter().flat_map(|it| &it.hangs).for_each(|hang| _ = store(hang));
        ensure!(failures.is_empty(), "{}", failures.concat());
        let campaign = campaign?;
        if !monitor.is_cancelled() {
            let on_disk = Tree { overlay: Vec::new(), ..self.whole().tree()? };
            let remembered = Verifier::for_patches(fuzzer, &self.root, on_disk, monitor)
                .and_then(|mut it| it.remember(&campaign.crashes));
            remembered.or_else(|error| if error.is::<Cancelled>() { Ok(()) } else { Err(error) })?;
        }
        Ok(campaign)
    }
}
