//! What a program asks of the kernel, in terms that are the same from one run to the next.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use regex::Regex;

use super::RUNTIME_TEXT;
use crate::runner::Scratch;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Read,
    Write,
    Execute,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Event {
    /// A system call, by its name, or by its number where the headers have none.
    Syscall(String),
    /// A path in the project starts with `.`.
    Path(Access, PathBuf),
    Connect(String),
}

impl Event {
    /// How much harm it can do, from 1.
    pub fn gravity(&self) -> u8 {
        match self {
            Self::Syscall(_) => 1,
            Self::Path(Access::Read, _) => 2,
            Self::Path(Access::Write, _) => 3,
            Self::Connect(_) => 4,
            Self::Path(Access::Execute, _) => 5,
        }
    }
}

/// Makes events of the words that the runtime and the tracer write.
pub struct Reader {
    names: BTreeMap<String, String>,
    /// The system calls that every region may make.
    basic: Vec<String>,
    /// The paths, as commands see them, of the project, the temporary folder, and civguard's own tools.
    root: PathBuf,
    tmp: PathBuf,
    tools: PathBuf,
}

impl Reader {
    /// The names come from the headers that the generated C will be compiled with.
    pub fn new(compiler: &Path, scratch: &Scratch, tools: PathBuf) -> Result<Self> {
        let mut command = Command::new(compiler);
        command.args(["-E", "-dM", "-include", "sys/syscall.h", "-xc", "-"]).stdin(Stdio::null());
        let macros = command.output().context("cannot run the compiler")?.stdout;
        let (pattern, macros) =
            (Regex::new(r"(?m)^#define __NR_(\w+) (\d+)$")?, String::from_utf8_lossy(&macros));
        let basic =
            RUNTIME_TEXT.split_once("civguard_basic_calls[]").and_then(|(_, rest)| rest.split_once('}'));
        let basic =
            basic.map_or("", |(list, _)| list).split("SYS_").skip(1).filter_map(|it| it.split(',').next());
        Ok(Self {
            names: pattern.captures_iter(&macros).map(|it| (it[2].into(), it[1].into())).collect(),
            basic: basic.map(String::from).collect(),
            root: scratch.inside(&scratch.tree()),
            tmp: scratch.inside(&scratch.tree().with_file_name("tmp")),
            tools,
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn syscall(&self, number: &str) -> Option<String> {
        self.names.get(number).cloned().or_else(|| Some(number.parse::<u16>().ok()?.to_string()))
    }

    pub fn is_basic(&self, syscall: &str) -> bool {
        self.basic.iter().any(|it| it == syscall)
    }

    pub fn path(&self, path: &str) -> PathBuf {
        let under =
            |from: &Path, to: &str| Some(Path::new(to).join(Path::new(path).strip_prefix(from).ok()?));
        // The next run has another process ID.
        let process = path.strip_prefix("/proc/").filter(|it| it.starts_with(char::is_numeric));
        let known = under(&self.root, ".").or(under(&self.tmp, "/tmp")).or(process.map(|_| "/proc".into()));
        known.unwrap_or_else(|| path.into()).components().collect()
    }

    pub fn event(&self, kind: &str, what: &str) -> Option<Event> {
        let access = match kind {
            "syscall" => return self.syscall(what).map(Event::Syscall),
            "connect" => return Some(Event::Connect(what.into())),
            "read" => Access::Read,
            "write" => Access::Write,
            "execute" => Access::Execute,
            _ => return None,
        };
        (!Path::new(what).starts_with(&self.tools)).then(|| Event::Path(access, self.path(what)))
    }
}

/// The way from the folder `from` to `to`. Both start at the same place, and have no `..`.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(own, other)| own == other).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
}

/// "execute /bin/sh, clone3 and 4 more", with the gravest first.
pub fn describe<'a>(events: impl IntoIterator<Item = &'a Event>) -> String {
    const MOST: usize = 5;
    let mut events = Vec::from_iter(events);
    events.sort_by_key(|event| std::cmp::Reverse(event.gravity()));
    let named: Vec<_> = events.iter().take(MOST).map(|event| event.to_string()).collect();
    let more = if events.len() > MOST { format!(" and {} more", events.len() - MOST) } else { String::new() };
    named.join(", ") + &more
}

impl fmt::Display for Access {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Event {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syscall(name) => write!(out, "{name}()"),
            Self::Path(access, path) => write!(out, "{access} {}", path.display()),
            Self::Connect(target) => write!(out, "connect {target}"),
        }
    }
}
