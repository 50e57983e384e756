//! Reads a run's report, and tells whose code failed.

use regex::Regex;

use super::binaries::Binaries;
use super::target::Target;
use super::wire::{Code, Side};
use super::worker::Outcome;
use crate::evidence;
use crate::finding::{Crash, Fault, Frame};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    /// The victim's code failed, with its innermost frame at this address.
    Victim(Code),
    Attacker,
    /// The stack has no frame of either side.
    Unknown,
}

/// Which code is on which side of one attack.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub binaries: &'a Binaries,
    pub target: &'a Target,
    pub victim: Side,
}

impl Sides<'_> {
    /// The run's crash. Where several processes have written a report, one that hits the victim is preferred.
    pub fn crash(self, outcome: &Outcome) -> Option<(Crash, Blame)> {
        let mut reported =
            if outcome.report.is_empty() { Vec::new() } else { evidence::crashes_in(&outcome.report) };
        for crash in
            reported.iter_mut().filter(|crash| outcome.trace.has_jumped && crash.fault == Fault::BadAddress)
        {
            (crash.fault, crash.access) = (Fault::WildJump, None);
        }
        let all = reported.into_iter().map(|crash| (self.blame_frames(&crash.stack), crash));
        let reported = all.min_by_key(|(blame, _)| !matches!(blame, Blame::Victim(_)));
        let seen = &outcome.trace.stack;
        if seen.is_empty() {
            return reported.map(|(blame, crash)| (crash, blame));
        }
        // The shim records a stack in brief runs too, so blaming by it gives the same place in both kinds of run.
        let stack = || seen.iter().filter_map(|&code| self.binaries.raw_frame(code)).collect();
        let crash = reported.map_or_else(|| Crash { stack: stack(), ..Crash::default() }, |(_, crash)| crash);
        Some((crash, self.blame(seen.iter().copied())))
    }

    fn blame_frames(self, stack: &[Frame]) -> Blame {
        self.blame(stack.iter().filter_map(|frame| self.binaries.code_of(frame)))
    }

    /// The victim is hit if it has had control since the last crossing, and its own code is the innermost.
    fn blame(self, codes: impl Iterator<Item = Code>) -> Blame {
        let mut sided = codes
            .take_while(|&it| !self.binaries.is_shim(it))
            .filter_map(|it| Some((it, self.target.side_at(it)?)));
        let Some((code, innermost)) = sided.next() else { return Blame::Unknown };
        let outermost = sided.last().map_or(innermost, |(_, side)| side);
        if innermost == self.victim && outermost == self.victim {
            Blame::Victim(code)
        } else {
            Blame::Attacker
        }
    }

    /// The bytes that the victim has allocated and lost. `None` if LeakSanitizer could not look.
    pub fn leaked(self, report: &[u8]) -> Option<u64> {
        let report = String::from_utf8_lossy(report);
        if report.contains("LeakSanitizer has encountered a fatal error") {
            return None;
        }
        let leaks = Regex::new(r"leak of (\d+) byte.*\n((?: +#.*\n)+)").ok()?;
        let leaks = leaks.captures_iter(&report).map(|leak| leak.extract().1).filter(|[_, stack]| {
            let frames: Vec<Frame> = stack.lines().filter_map(evidence::frame_in).collect();
            matches!(self.blame_frames(&frames), Blame::Victim(_))
        });
        Some(leaks.filter_map(|[bytes, _]| bytes.parse::<u64>().ok()).sum())
    }
}
