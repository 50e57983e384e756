//! The binaries that the workloads load, and the source positions of their code.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use dashmap::DashMap;
use tempfile::TempDir;

use super::wire::{Code, Loaded};
use crate::finding::Frame;
use crate::runner::Scratch;
use crate::{evidence, paths};

pub const SHIM: &str = "civguard-shim.so";

pub struct Binary {
    pub loaded: Loaded,
    /// The binary's path outside the confinement.
    pub file: PathBuf,
    /// The binary lies in the project, or was made by the project's commands.
    pub is_own: bool,
}

pub struct Binaries {
    pub list: Vec<Binary>,
    /// The names under which a compiler can have seen the project.
    roots: [PathBuf; 2],
    /// Keeps what a workload has built, which does not outlast its run.
    copies: TempDir,
    frames: DashMap<Code, Vec<Frame>>,
}

impl Binaries {
    pub fn new(root: &Path, tree: PathBuf, scratch: &Path) -> Result<Self> {
        // The paths in debug information and in reports are read as text.
        ensure!(
            root.to_str().is_some(),
            "the path {root:?} is not UTF-8; rename the folder, or move the project"
        );
        let copies = tempfile::tempdir_in(scratch)?;
        Ok(Self { list: Vec::new(), roots: [tree, root.into()], copies, frames: DashMap::new() })
    }

    /// Call this before `scratch` is reset, since the run may have made the binary.
    pub fn add(&mut self, loaded: Loaded, scratch: &Scratch) -> Result<()> {
        let mut file = scratch.outside(&loaded.path);
        if self.list.iter().any(|known| known.loaded.key == loaded.key) || !file.is_file() {
            return Ok(());
        }
        let is_in_scratch = scratch.tree().parent().is_some_and(|home| file.starts_with(home));
        if is_in_scratch {
            let copy = self.copies.path().join(self.list.len().to_string());
            fs::hard_link(&file, &copy).or_else(|_| fs::copy(&file, &copy).map(drop))?;
            file = copy;
        }
        self.list.push(Binary { is_own: is_in_scratch || file.starts_with(&self.roots[0]), loaded, file });
        Ok(())
    }

    /// A source file as the policy names it, if it is in the project.
    pub fn relative(&self, path: &Path) -> Option<String> {
        let plain = paths::normalize(path);
        Some(self.roots.iter().find_map(|root| plain.strip_prefix(root).ok())?.to_str()?.into())
    }

    /// The code of a frame that the sanitizer has not symbolized.
    pub fn code_of(&self, frame: &Frame) -> Option<Code> {
        let path = Path::new(frame.module.as_ref()?);
        let is_namesake = |it: &Binary| {
            path.file_name().is_some_and(|name| *name == *it.loaded.name || it.loaded.path.ends_with(name))
        };
        let exact = self.list.iter().position(|it| it.loaded.path == path);
        Some(Code {
            module: exact.or_else(|| self.list.iter().position(is_namesake))?,
            offset: frame.offset?,
        })
    }

    pub fn raw_frame(&self, code: Code) -> Option<Frame> {
        let module = self.list.get(code.module)?.loaded.path.to_str()?.into();
        Some(Frame { module: Some(module), offset: Some(code.offset), ..Frame::default() })
    }

    pub fn is_shim(&self, code: Code) -> bool {
        self.list.get(code.module).is_some_and(|it| it.loaded.name == SHIM)
    }

    /// Looks all of `codes` up in one pass over each binary.
    pub fn look_up(&self, codes: impl IntoIterator<Item = Code>) {
        let missing: BTreeSet<Code> = codes.into_iter().filter(|it| !self.frames.contains_key(it)).collect();
        for (module, binary) in self.list.iter().enumerate() {
            let offsets: BTreeSet<u64> =
                missing.iter().filter(|it| it.module == module).map(|it| it.offset).collect();
            if offsets.is_empty() {
                continue;
            }
            // Frames of a binary that cannot be read keep only its name.
            let mut found = evidence::symbolize_binary(&binary.file, &offsets).unwrap_or_default();
            for offset in offsets {
                let frames = found.remove(&offset).unwrap_or_else(|| vec![Frame::default()]);
                let frames = frames.into_iter().map(|frame| self.portable(frame, binary)).collect();
                self.frames.insert(Code { module, offset }, frames);
            }
        }
    }

    /// The frame without any path that is specific to this machine.
    fn portable(&self, frame: Frame, binary: &Binary) -> Frame {
        let name = binary.loaded.path.file_name().map(|name| name.to_string_lossy().into_owned());
        let file = frame.file.as_ref().and_then(|file| self.relative(Path::new(file)));
        let file = file.or_else(|| frame.file.clone().filter(|_| binary.is_own && !frame.is_sanitizer));
        let (line, column) = (frame.line.filter(|_| file.is_some()), frame.column.filter(|_| file.is_some()));
        let is_sanitizer =
            frame.is_sanitizer || name.as_ref().is_some_and(|name| name.starts_with("libasan."));
        Frame { file, line, column, module: name, is_sanitizer, ..frame }
    }

    /// The source frames at an address, inlined ones included, innermost first.
    pub fn frames(&self, code: Code) -> Vec<Frame> {
        self.look_up([code]);
        self.frames.get(&code).map(|frames| frames.clone()).unwrap_or_default()
    }

    /// `raw` as source positions, without the frames of the shim and of boundary layers.
    pub fn stack(&self, raw: &[Frame]) -> Vec<Frame> {
        let codes = raw.iter().filter_map(|frame| self.code_of(frame)).filter(|&code| !self.is_shim(code));
        let codes: Vec<Code> = codes.collect();
        self.look_up(codes.iter().copied());
        let frames = codes.into_iter().flat_map(|code| self.frames(code));
        frames.filter(|it| !it.file.as_deref().is_some_and(paths::is_layer)).collect()
    }
}
