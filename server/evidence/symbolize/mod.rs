//! Turns raw frames, `(module+0xoffset)`, into functions and lines where the binary is at hand.

mod binary;
mod locate;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::binary::symbolize as symbolize_binary;
use self::locate::{Candidates, Module};
use super::{Origin, Reports};
use crate::finding::{Crash, Frame};
use crate::paths::base_name;

/// What a module's raw frames come to.
#[derive(Default)]
struct Symbols {
    /// The frames at each offset, with the innermost inlined call first.
    frames: BTreeMap<u64, Vec<Frame>>,
    /// Why frames stay raw, or why the others are in doubt.
    gap: Option<String>,
}

pub fn raw_frames(root: &Path, binaries: &[PathBuf], reports: &mut Reports) {
    let mut wanted: BTreeMap<Module, BTreeSet<u64>> = BTreeMap::new();
    for crash in &reports.crashes {
        let has_no_lines = has_no_lines(crash);
        for (module, offset) in crash.frames().filter_map(|frame| raw(frame, has_no_lines)) {
            wanted.entry(module).or_default().insert(offset);
        }
    }
    for path in binaries.iter().filter(|path| !path.exists()) {
        let message = "this path to binaries does not exist".into();
        reports.warn(&Origin::given(root, path), message, "build the program, or correct the path");
    }
    if wanted.is_empty() {
        return;
    }
    let candidates = Candidates::find(root, binaries, wanted.keys());
    let symbols: BTreeMap<_, _> = wanted
        .par_iter()
        .map(|(module, offsets)| (module, look_up(root, &candidates, module, offsets)))
        .collect();
    reports.crashes.par_iter_mut().for_each(|crash| apply(crash, &symbols));
}

/// Tombstones and `coredumpctl` give the names of functions, but never their lines.
fn has_no_lines(crash: &Crash) -> bool {
    crash.frames().all(|frame| frame.file.is_none())
}

/// Among frames with lines, one that has only a function was symbolized already, from a binary without debug information.
fn raw(frame: &Frame, has_no_lines: bool) -> Option<(Module, u64)> {
    // `[stack]` and the like are no files.
    let path = frame.module.as_ref().filter(|path| {
        (frame.function.is_none() || has_no_lines) && !frame.is_sanitizer && !path.starts_with('[')
    })?;
    Some((Module { path: path.clone(), build_id: frame.build_id.clone() }, frame.offset?))
}

fn look_up(root: &Path, candidates: &Candidates, module: &Module, offsets: &BTreeSet<u64>) -> Symbols {
    let name = base_name(&module.path);
    let unresolved = |reason: &str| Symbols {
        gap: (!module.is_system()).then(|| format!("Frames in {name} are not symbolized: {reason}.")),
        ..Symbols::default()
    };
    let path = match candidates.choose(module) {
        Ok(path) => path,
        Err(reason) => return unresolved(reason),
    };
    let shown = Origin::given(root, path).text();
    let frames = match binary::symbolize(path, offsets) {
        Ok(frames) => frames,
        Err(error) => return unresolved(&format!("{shown} cannot be read ({error})")),
    };
    if !frames.values().flatten().any(|frame| frame.line.is_some()) {
        return Symbols {
            frames,
            gap: Some(format!("Frames in {name} have no lines: {shown} has no debug information for them.")),
        };
    }
    let doubt = || {
        format!(
            "Frames were symbolized with {shown}, and the report has no build ID to show that it is the same build."
        )
    };
    Symbols { frames, gap: module.build_id.is_none().then(doubt) }
}

fn apply(crash: &mut Crash, symbols: &BTreeMap<&Module, Symbols>) {
    let has_no_lines = has_no_lines(crash);
    for stack in [&mut crash.stack, &mut crash.freed_by, &mut crash.allocated_by] {
        for frame in std::mem::take(stack) {
            let Some((symbols, offset)) =
                raw(&frame, has_no_lines).and_then(|(module, offset)| Some((symbols.get(&module)?, offset)))
            else {
                stack.push(frame);
                continue;
            };
            // Another function at that offset shows that the binary is another build.
            let fits = |found: &&Vec<Frame>| {
                frame.function.is_none() || found.iter().any(|it| it.function == frame.function)
            };
            let inlined = symbols.frames.get(&offset).filter(fits);
            if inlined.is_some() || frame.function.is_none() {
                crash.gaps.extend(symbols.gap.clone().filter(|gap| !crash.gaps.contains(gap)));
            }
            let Some(inlined) = inlined else {
                stack.push(frame);
                continue;
            };
            let top = stack.len();
            stack.extend(inlined.iter().map(|found| Frame {
                pc: frame.pc,
                module: frame.module.clone(),
                offset: frame.offset,
                build_id: frame.build_id.clone(),
                ..found.clone()
            }));
            // UBSan's first line gave this frame its exact position.
            if frame.line.is_some() {
                let top = &mut stack[top];
                let is_same_file = top.file.as_deref().map(base_name) == frame.file.as_deref().map(base_name);
                top.file = top.file.take().filter(|_| is_same_file).or(frame.file);
                (top.line, top.column) = (frame.line, frame.column);
            }
        }
    }
}
