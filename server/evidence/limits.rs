//! The sizes past which input is refused. `docs/limits.md` states them.

use crate::finding::{Crash, Frame};

pub const LINE_BYTES: usize = 64 << 10;
pub const FRAMES_PER_STACK: usize = 512;
/// The most reports that are read from one log or one archive.
pub const REPORTS_PER_FILE: usize = 10_000;
/// The memory that the stacks of those reports take.
pub const STACK_BYTES_PER_FILE: usize = 128 << 20;
/// Calls and alterations in one `input.log`.
pub const EVENTS_PER_RUN: usize = 200_000;
/// What one compressed file may expand to, with all that is nested in it.
pub const EXPANDED_BYTES: u64 = 2 << 30;
/// A member's name and attributes, which the tar reader holds in memory.
pub const MEMBER_HEADER_BYTES: u64 = 1 << 20;
pub const XZ_MEMORY_KIB: u32 = 128 << 10;
/// Compressions and archives around a report: a `.tar.gz` in a `.tar.xz` makes four.
pub const PACKING_LAYERS: usize = 8;
pub const FOLDER_DEPTH: usize = 64;

pub fn stack_bytes(crash: &Crash) -> usize {
    let bytes = |frame: &Frame| {
        let texts = [&frame.function, &frame.file, &frame.module, &frame.build_id];
        size_of::<Frame>() + texts.into_iter().flatten().map(String::len).sum::<usize>()
    };
    crash.frames().map(bytes).sum()
}

/// Why a file that has given so many reports, with such stacks, may give no more.
pub fn full(reports: usize, stack_bytes: usize) -> Option<String> {
    if reports >= REPORTS_PER_FILE {
        return Some(format!("past the limit of {REPORTS_PER_FILE} reports in one file"));
    }
    (stack_bytes >= STACK_BYTES_PER_FILE)
        .then(|| format!("past the limit of {} MiB of stacks in one file", STACK_BYTES_PER_FILE >> 20))
}
