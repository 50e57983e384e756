//! Which function makes which system calls, per thread. `snippets/trace/` records it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::event::{Event, Reader};
use super::{RUNTIME, RUNTIME_TEXT};
use crate::runner::{Job, Replica, Scratch, quote};
use crate::{evidence, fuzz, paths};

const SOURCES: [(&str, &str); 4] = [
    (RUNTIME, RUNTIME_TEXT),
    ("stack.h", include_str!("../../snippets/trace/stack.h")),
    ("stack.c", include_str!("../../snippets/trace/stack.c")),
    ("tracer.c", include_str!("../../snippets/trace/tracer.c")),
];
/// How many times as long a command may take while it is traced.
const PATIENCE: u32 = 5;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Function {
    pub name: String,
    /// Relative to the root, if it is in the project.
    pub file: String,
}

/// One call of a function.
pub struct Activation {
    /// The index of the caller's activation, which is always lower than this one's.
    pub parent: Option<usize>,
    pub function: Function,
}

pub struct Syscall {
    /// The innermost of the project's, or the one that started the thread or the program.
    pub activation: usize,
    pub thread: u32,
    pub name: String,
    pub resource: Option<Event>,
    /// The path or the address as the program gave it.
    pub argument: String,
    /// Every region may make it.
    pub is_basic: bool,
}

#[derive(Default)]
pub struct Trace {
    pub activations: Vec<Activation>,
    pub syscalls: Vec<Syscall>,
}

/// `job` under the tracer, which writes to `log`.
pub fn traced(replica: &Replica, job: &Job, log: &Path) -> Result<Job> {
    let stack: &[&str] = &["-shared", "-fPIC", "stack.c", "-ldl"];
    let [tracer, stack] = fuzz::compile(replica, &SOURCES, [("tracer", &["tracer.c"]), ("stack.so", stack)])?;
    let words = [&tracer, log, &stack].map(|path| quote(&path.to_string_lossy())).join(" ");
    let script = format!("exec {words} {}", quote(&job.script));
    Ok(Job { script, timeout: job.timeout * PATIENCE, ..job.clone() })
}

impl Trace {
    /// `scratch` still holds the binaries that the run has built. The log ends at the first line that is not whole.
    pub fn read(log: &str, reader: &Reader, scratch: &Scratch, built_in: &Path) -> Self {
        let (mut calls, mut syscalls) = (Vec::<(Option<usize>, &str, u64)>::new(), Vec::new());
        let mut take = |line| {
            let known =
                |number: &str| number.parse::<usize>().ok()?.checked_sub(1).filter(|&it| it < calls.len());
            match Vec::from_iter(str::split(line, '\t'))[..] {
                ["call", parent, offset, binary] => calls.push((known(parent), binary, offset.parse().ok()?)),
                ["system", call, thread, number, kind, resource, argument] => {
                    let name = reader.syscall(number).unwrap_or_else(|| number.into());
                    syscalls.push(Syscall {
                        activation: known(call)?,
                        thread: thread.parse().ok()?,
                        is_basic: reader.is_basic(&name),
                        name,
                        resource: reader.event(kind, resource),
                        argument: argument.into(),
                    });
                }
                _ => return None,
            }
            Some(())
        };
        log.lines().skip(1).try_for_each(&mut take);

        let mut offsets: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
        calls.iter().for_each(|&(_, binary, offset)| _ = offsets.entry(binary).or_default().insert(offset));
        let symbols = offsets.into_iter().map(|(binary, offsets)| {
            (
                binary,
                evidence::symbolize_binary(&scratch.outside(Path::new(binary)), &offsets).unwrap_or_default(),
            )
        });
        let symbols: BTreeMap<_, _> = symbols.collect();
        let activation = |(parent, binary, offset): (_, &str, u64)| {
            let frame =
                symbols[binary].get(&offset).and_then(|frames| frames.last()).cloned().unwrap_or_default();
            let name = frame.function.unwrap_or_else(|| format!("{offset:#x}"));
            let file = in_project(Path::new(frame.file.as_deref().unwrap_or(binary)), built_in);
            Activation { parent, function: Function { name, file } }
        };
        Self { activations: calls.into_iter().map(activation).collect(), syscalls }
    }

    /// `activation` and its callers, innermost first.
    pub fn stack(&self, activation: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(activation), |&it| self.activations[it].parent)
    }

    /// One JSON object for each system call.
    pub fn records(&self, command: &str, is_hostile: bool) -> impl Iterator<Item = Value> {
        self.syscalls.iter().map(move |it| {
            let stack = self.stack(it.activation).map(|it| &self.activations[it].function.name);
            json!({
                "command": command,
                "hostile": is_hostile,
                "thread": it.thread,
                "stack": Vec::from_iter(stack),
                "syscall": it.name,
                "argument": Some(&it.argument).filter(|it| !it.is_empty()),
                "resource": it.resource.as_ref().map(Event::to_string),
            })
        })
    }
}

fn in_project(file: &Path, root: &Path) -> String {
    let plain = paths::normalize(file);
    plain.strip_prefix(root).unwrap_or(&plain).to_string_lossy().into_owned()
}
