//! The files through which civguard talks to the shim. `snippets/fuzz/protocol.h` is the other side.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::finding::plan::Value;

pub const MOST_ACTIONS: usize = 64;
pub const MOST_OFFSETS: usize = 5;
const MOST_SITES: u64 = 4096;
const MOST_MODULES: u64 = 256;
const MOST_FRAMES: u64 = 128;

// Sizes and places in the state, in words.
const TALLY: u64 = 23;
const ACTIONS_AT: u64 = TALLY + 15;
const ACTION: usize = 20;
const SITES_AT: u64 = ACTIONS_AT + (MOST_ACTIONS * ACTION) as u64;
const SITE: u64 = 16;
const MODULES_AT: u64 = SITES_AT + MOST_SITES * SITE;
const MODULE: u64 = 160;
const STACK_AT: u64 = MODULES_AT + MOST_MODULES * MODULE;
const MODULE_NAME_BYTES: usize = 256;

pub const ROOT_RESULT: u64 = 6;
pub const ROOT_STACK: u64 = 8;
pub const IS_POINTER: u64 = 1;
pub const IS_TEXT: u64 = 2;
pub const IS_FIELD: u64 = 4;
pub const ON_SECOND_FETCH: u64 = 8;
pub const ONLY_PAST_PARK: u64 = 16;
pub const IS_BEHIND_OFFSET: u64 = 32;
pub const REPLY_TIMED_OUT: u64 = 1000;
pub const REPLY_PARKED: u64 = 1001;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Host = 1,
    Compartment,
    Either,
    Guard,
    /// A boundary layer's wrapper, which makes a call for the function that has called it.
    Wrapper,
}

#[derive(Clone, Copy)]
pub enum Order {
    Run = b'r' as isize,
    Fork = b'f' as isize,
    Quit = b'q' as isize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Look,
    Set,
    Add,
    /// One of the values that the shim makes by itself.
    Make(Value),
}

impl Kind {
    fn word(self) -> u64 {
        use Value::*;
        let pointers = [Protected, ReadOnly, CutShort, Unterminated, Shifted, Freed, Stale, Foreign];
        let made = pointers.into_iter().chain([Long, Format, Filled, Skip, Repeat, Decoy]);
        let canaries = [VictimGlobal, VictimHeap, VictimStack, VictimCode, Straddling, Adjoining, Lengthened];
        let made = made.chain(canaries).chain([End(0)]);
        match self {
            Self::Look => 0,
            Self::Set => 1,
            Self::Add => 2,
            Self::Make(value) => (3..).zip(made).find(|(_, it)| *it == value).map_or(0, |(word, _)| word),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum PatchKind {
    Padding,
    Import,
    Call,
}

/// Which process may stop at the crossing under attack, to be forked there for each run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Parking {
    /// One that only reads files.
    #[default]
    Program,
    /// One that listens on a port. Its forks get a recording of the client.
    Server,
    Nothing,
}

/// When an action fires: on entering or leaving the `call`th call that `caller` makes of `hook`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Moment {
    pub hook: u64,
    pub caller: u64,
    pub call: u64,
    pub is_on_leaving: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Action {
    pub when: Moment,
    pub kind: Kind,
    pub flags: u64,
    pub number: u64,
    pub size: u64,
    pub root: u64,
    pub offsets: Vec<u64>,
}

#[derive(Clone, Default)]
pub struct Request {
    pub attacker: Option<Side>,
    pub timeout_ms: u64,
    pub workload: usize,
    pub lists_modules: bool,
    /// A crash records only its stack, and skips the sanitizer's report.
    pub is_brief: bool,
    pub park: Moment,
    pub parking: Parking,
    pub memory: LinearMemory,
    pub actions: Vec<Action>,
}

/// Where a wasm2c instance keeps its memory, and where that keeps its size. All is 0 for any other compartment.
#[derive(Clone, Copy, Debug, Default)]
pub struct LinearMemory {
    pub offset: u64,
    /// The instance has only a pointer to it.
    pub is_imported: bool,
    pub size_offset: u64,
    pub size_bytes: u64,
}

/// An address in a binary. `module` is its index in the map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Code {
    pub module: usize,
    pub offset: u64,
}

/// A place that calls a hook.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site {
    pub hook: u64,
    pub code: Code,
}

/// What one run did at one site.
#[derive(Clone, Debug)]
pub struct Visit {
    pub site: Site,
    pub caller: u64,
    /// The incoming edges: each site that was crossed just before this one, with the first call that followed it.
    pub edges: Vec<(Option<Site>, u64)>,
    pub last_call: u64,
}

/// The result of an action that found its value.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fired {
    pub site: Site,
    pub old: u64,
    pub new: u64,
    /// The bytes that a pointer leads to, or 0.
    pub extent: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// How many processes had both the sanitizer and the shim loaded.
    pub processes: u64,
    pub has_crashed: bool,
    pub has_aborted: bool,
    pub has_jumped: bool,
    /// A process has exited with a status other than 0, or was stopped by a guard.
    pub has_failed: bool,
    /// The locks that the attacked thread held in the end.
    pub held_locks: i64,
    /// A guard that has checked the same bytes over and over.
    pub rescanner: Option<Code>,
    pub failed_patches: u64,
    /// The function that was given the decoy as a path, a command or an address.
    pub took_decoy: Option<String>,
    pub has_freed_canary: bool,
    pub has_called_canary: bool,
    /// The run was a fork of a parked server, with a recording in the place of its client.
    pub is_resumed: bool,
    /// The bytes that such a fork has sent to it.
    pub answered: u64,
    /// The server could not be parked after all, and the run was spent on finding that out.
    pub is_rehearsal: bool,
    /// The parked program has taken the place of the workload's shell, so no command follows it.
    pub is_last: bool,
    /// The run has ended before its children.
    pub has_orphans: bool,
    pub actions: Vec<Option<Fired>>,
    pub visits: Vec<Visit>,
    /// The crash's stack as the shim saw it, innermost first. Empty if the shim saw no crash.
    pub stack: Vec<Code>,
}

#[derive(Clone, Debug)]
pub struct Loaded {
    pub key: u64,
    /// The last part of the path by which it was loaded.
    pub name: String,
    pub path: PathBuf,
}

/// The hash by which the shim identifies a function. It is never 0, which stands for none.
pub fn id(name: &str) -> u64 {
    name.bytes()
        .fold(0xcbf2_9ce4_8422_2325, |sum: u64, byte| (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
        | 1
}

/// The root that points to a global variable.
pub fn global_root(address: Code) -> u64 {
    1 << 63 | (address.module as u64) << 48 | address.offset
}

/// The root that holds what an argument register did at the hook's last crossing.
pub fn earlier_root(hook: u64, register: u64) -> u64 {
    1 << 62 | register << 56 | (hook << 8 >> 8)
}

fn bytes(words: impl IntoIterator<Item = u64>) -> Vec<u8> {
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&it| it == 0).next().unwrap_or_default()).into_owned()
}

impl Moment {
    fn words(self) -> [u64; 4] {
        [self.hook, self.caller, self.call, self.is_on_leaving.into()]
    }
}

/// The memory that the shim shares with civguard. The workload can write anything to it.
pub struct State(File);

impl State {
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).create(true).truncate(true).open(path)?;
        file.set_len(8 * (STACK_AT + 2 * MOST_FRAMES))?;
        Ok(Self(file))
    }

    pub fn write(&mut self, request: &Request) -> io::Result<()> {
        let Request {
            attacker,
            timeout_ms,
            workload,
            lists_modules,
            is_brief,
            park,
            parking,
            memory,
            actions,
        } = request;
        let attacker = attacker.map_or(0, |side| side as u64);
        let mut words =
            vec![attacker, actions.len() as u64, *timeout_ms, *workload as u64, (*lists_modules).into()];
        words.extend([(*is_brief).into(), *parking as u64]);
        words.extend(park.words());
        words.extend([memory.offset, memory.is_imported.into(), memory.size_offset, memory.size_bytes]);
        for action in actions {
            let end = words.len() + ACTION;
            let Action { when, kind, flags, number, size, root, offsets } = action;
            words.extend(when.words());
            words.extend([kind.word(), *flags, *number, *size, *root, offsets.len() as u64]);
            words.extend(offsets);
            words.resize(end, 0);
        }
        self.0.seek(SeekFrom::Start(8 * TALLY))?;
        self.0.write_all(&bytes(words))
    }

    fn words(&mut self, at: u64, count: u64) -> io::Result<Vec<u64>> {
        let mut bytes = vec![0; 8 * count as usize];
        self.0.seek(SeekFrom::Start(8 * at))?;
        self.0.read_exact(&mut bytes)?;
        Ok(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
    }

    pub fn trace(&mut self, actions: usize) -> io::Result<Trace> {
        const DONE: u64 = 2;
        let head = self.words(0, ACTIONS_AT + (actions * ACTION) as u64)?;
        let sites = self.words(SITES_AT, head[3].min(MOST_SITES) * SITE)?;
        let sites: Vec<_> = sites.chunks(SITE as usize).collect();
        let site = |words: &[u64]| Site {
            hook: words[0],
            code: Code { module: words[2] as usize, offset: words[3] },
        };
        let site_at = |index: u64| sites.get(index as usize).map(|words| site(words));
        let visit = |words: &&[u64]| {
            let edges =
                words[7..].iter().map(|edge| (site_at((edge & 0xffff_ffff).wrapping_sub(1)), edge >> 32));
            let edges = edges.filter(|&(_, call)| call > 0).collect();
            Visit { site: site(words), caller: words[1], edges, last_call: words[6] }
        };
        let done = |words: &[u64]| {
            let &[progress, site, old, new, extent] = words.last_chunk()?;
            (progress == DONE).then(|| Fired { site: site_at(site).unwrap_or_default(), old, new, extent })
        };
        let stack = self.words(STACK_AT, 2 * head[8].min(MOST_FRAMES))?;
        let stack = stack.chunks(2).map(|frame| Code { module: frame[0] as usize, offset: frame[1] });
        Ok(Trace {
            stack: stack.filter(|code| code.offset > 0).collect(),
            took_decoy: (head[11] != 0).then(|| text(&bytes([head[11], head[12]]))),
            processes: head[1],
            has_crashed: head[4] != 0,
            has_aborted: head[5] != 0,
            has_jumped: head[6] != 0,
            has_failed: head[13] != 0,
            held_locks: head[14].cast_signed(),
            rescanner: (head[16] != 0).then_some(Code { module: head[15] as usize, offset: head[16] }),
            has_freed_canary: head[17] == u64::from(b'f'),
            has_called_canary: head[17] == u64::from(b'x'),
            is_rehearsal: head[18] == 1,
            is_resumed: head[18] == 2,
            answered: head[19],
            is_last: head[21] != 0,
            has_orphans: head[22] != 0,
            failed_patches: head[7],
            actions: head[ACTIONS_AT as usize..].chunks(ACTION).map(done).collect(),
            visits: sites.iter().map(visit).collect(),
        })
    }

    pub fn modules(&mut self) -> io::Result<Vec<Loaded>> {
        let count = self.words(0, TALLY)?[2].min(MOST_MODULES);
        let loaded = |words: &[u64]| {
            let names = bytes(words[1..].iter().copied());
            let (name, path) = names.split_at(MODULE_NAME_BYTES);
            Loaded { key: words[0], name: text(name), path: text(path).into() }
        };
        Ok(self.words(MODULES_AT, count * MODULE)?.chunks(MODULE as usize).map(loaded).collect())
    }
}

#[derive(Clone, Debug)]
pub struct Patch {
    pub kind: PatchKind,
    pub offset: u64,
    pub function: String,
    pub side: Side,
    /// How many words of the caller's stack can be arguments.
    pub stack_words: u64,
}

/// What the shim needs to know of one binary.
pub struct MapModule<'a> {
    pub key: u64,
    /// The side of the code that lies in none of the `ranges`.
    pub side: Option<Side>,
    /// The start, end, side and ID of each function, in order.
    pub ranges: Vec<[u64; 4]>,
    pub patches: &'a [Patch],
    /// The offsets of the canary's data and code, or 0.
    pub canary: [u64; 2],
}

pub fn map(modules: &[MapModule]) -> Vec<u8> {
    let (mut heads, mut ranges, mut patches, mut names) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for module in modules {
        let counts = [ranges.len(), module.ranges.len(), patches.len(), module.patches.len()];
        heads.extend([module.key, module.side.map_or(0, |side| side as u64)]);
        heads.extend(counts.map(|count| count as u64));
        heads.extend(module.canary);
        ranges.extend(&module.ranges);
        for Patch { kind, offset, function, side, stack_words } in module.patches {
            patches.push([
                *kind as u64,
                *offset,
                id(function),
                *side as u64,
                *stack_words,
                names.len() as u64,
            ]);
            names.extend(function.bytes().chain([0]));
        }
    }
    let counts = [modules.len(), ranges.len(), patches.len()].map(|count| count as u64);
    let lists = heads
        .into_iter()
        .chain(ranges.into_iter().flat_map(|range: &[u64; 4]| *range))
        .chain(patches.into_iter().flatten());
    [bytes(counts.into_iter().chain(lists)), names].concat()
}
