//! The results of another analyser, in SARIF 2.1.0. Each is read as a crash that has not happened.

use std::collections::BTreeMap;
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
    Run { tool: Tool, invocations: Vec<Invocation>, results: Option<Vec<Entry>>, artifacts: Vec<Artifact>, original_uri_base_ids: BTreeMap<String, Address> }
    Invocation { execution_successful: Option<bool> }
    Tool { driver: Named }
    Named { name: Option<String> }
    Artifact { location: Address }
    Entry { rule_id: Option<String>, kind: Option<String>, locations: Vec<Location>, stacks: Vec<Stack> }
    Stack { frames: Vec<StackFrame> }
    StackFrame { location: Location }
    Location { physical_location: Physical, logical_locations: Vec<Named> }
    Physical { artifact_location: Address, region: Region }
    Address { uri: Option<String>, uri_base_id: Option<String>, index: Option<i64> }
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
    let has_failed = |run: &Run| run.invocations.iter().any(|it| it.execution_successful == Some(false));
    if runs.clone().any(has_failed) {
        reports.warn(origin, "says that its analyser has failed".into(), "run the analyser again");
    }
    reports.has_clean_analysis |= runs.clone().any(|run| run.results.is_some() && !has_failed(run));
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
    let listed = || Some(&run.artifacts.get(usize::try_from(address.index?).ok()?)?.location);
    Frame {
        function: location.logical_locations.first().and_then(|it| it.name.clone()),
        file: path(run, address).or_else(|| path(run, listed()?)),
        line: region.start_line.filter(|&line| line > 0),
        column: region.start_column.filter(|&column| column > 0),
        ..Frame::default()
    }
}

/// The address's path, under its base and that base's own, as far as the run defines them.
fn path<'a>(run: &'a Run, mut address: &'a Address) -> Option<String> {
    let mut uri = address.uri.clone()?;
    // Bases can name each other in a circle.
    for _ in 0..run.original_uri_base_ids.len() {
        let is_absolute =
            uri.starts_with('/') || uri.split('/').next().is_some_and(|first| first.ends_with(':'));
        let base = address.uri_base_id.as_ref().and_then(|id| run.original_uri_base_ids.get(id));
        let Some((base, start)) = base.filter(|_| !is_absolute).and_then(|it| Some((it, it.uri.as_ref()?)))
        else {
            break;
        };
        let separator = if start.is_empty() || start.ends_with('/') { "" } else { "/" };
        (uri, address) = (format!("{start}{separator}{uri}"), base);
    }
    let path =
        ["file://localhost", "file://", "file:"].iter().find_map(|it| uri.strip_prefix(it)).unwrap_or(&uri);
    let path = percent_encoding::percent_decode_str(path).decode_utf8_lossy().replace('\\', "/");
    // A drive is written `/C:/`.
    Some(if matches!(path.as_bytes(), [b'/', _, b':', ..]) { path[1..].into() } else { path })
}
