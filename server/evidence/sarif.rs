//! The results of another analyser, in SARIF 2.1.0. Each is read as a crash that has not happened.

use std::io::{self, Read};

use bstr::ByteSlice;
use serde::Deserialize;

use super::limits::{FRAMES_PER_STACK, REPORTS_PER_FILE};
use super::{Origin, Reports};
use crate::disk;
use crate::finding::{Crash, Frame};

const FEWER: &str = "run the analyser on fewer files, or with fewer rules";

/// Declares the parts of the format that are read. Whatever is missing is empty.
macro_rules! parts {
    ($($name:ident { $($field:ident: $ty:ty),* })*) => {$(
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct $name { $($field: $ty),* }
    )*};
}

parts! {
    Log { runs: Option<Vec<Run>> }
    Run { tool: Tool, results: Option<Vec<Entry>>, artifacts: Vec<Artifact> }
    Tool { driver: Named }
    Named { name: Option<String> }
    Artifact { location: Address }
    Entry { rule_id: Option<String>, kind: Option<String>, locations: Vec<Location>, stacks: Vec<Stack> }
    Stack { frames: Vec<StackFrame> }
    StackFrame { location: Location }
    Location { physical_location: Physical, logical_locations: Vec<Named> }
    Physical { artifact_location: Address, region: Region }
    Address { uri: Option<String>, index: Option<i64> }
    Region { start_line: Option<u32>, start_column: Option<u32> }
}

/// Whether a file that starts so is meant to be SARIF.
pub fn starts(head: &[u8]) -> bool {
    let head = head.fields().collect::<Vec<_>>().concat();
    head.starts_with(b"{") && (head.contains_str("/sarif") || head.contains_str("\"runs\":["))
}

pub fn read(input: impl Read, origin: &Origin, reports: &mut Reports) -> io::Result<()> {
    let text = match disk::text(input, disk::MOST_BYTES) {
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge => {
            reports.warn(origin, format!("not read: {error}"), FEWER);
            return Ok(());
        }
        text => text?,
    };
    let log: Log = serde_json::from_slice(&text)?;
    let runs = log.runs.iter().flatten().filter(|run| run.tool.driver.name.as_deref() != Some("civguard"));
    let results = runs.flat_map(|run| run.results.iter().flatten().map(move |result| (run, result)));
    for (index, (run, result)) in results.enumerate() {
        if index == REPORTS_PER_FILE {
            let message =
                format!("not read to its end: past the limit of {REPORTS_PER_FILE} reports in one file");
            reports.warn(origin, message, FEWER);
            break;
        }
        if matches!(result.kind.as_deref(), Some("pass" | "notApplicable" | "informational")) {
            continue;
        }
        let stack: Vec<&Location> = match result.stacks.first() {
            Some(stack) => stack.frames.iter().map(|frame| &frame.location).collect(),
            None => result.locations.first().into_iter().collect(),
        };
        reports.crashes.push(Crash {
            origin: format!("{}#{}", origin.text(), index + 1),
            error: result.rule_id.clone(),
            stack: stack.into_iter().take(FRAMES_PER_STACK).map(|location| frame(run, location)).collect(),
            analyser: Some(run.tool.driver.name.clone().unwrap_or_else(|| "another analyser".into())),
            ..Crash::default()
        });
    }
    Ok(())
}

fn frame(run: &Run, location: &Location) -> Frame {
    let Physical { artifact_location: address, region } = &location.physical_location;
    let listed = || run.artifacts.get(usize::try_from(address.index?).ok()?)?.location.uri.as_ref();
    let path = |uri: &String| {
        let path = percent_encoding::percent_decode_str(uri.trim_start_matches("file://"));
        path.decode_utf8_lossy().replace('\\', "/")
    };
    Frame {
        function: location.logical_locations.first().and_then(|it| it.name.clone()),
        file: address.uri.as_ref().or_else(listed).map(path),
        line: region.start_line.filter(|&line| line > 0),
        column: region.start_column.filter(|&column| column > 0),
        ..Frame::default()
    }
}
