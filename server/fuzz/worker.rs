//! Runs workloads, one at a time, through a long-lived agent process in the worker's own scratch copy.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::PathBuf;
use std::process::ChildStdin;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::tools::{SANITIZER_OPTIONS, Tools};
use super::wire::{Loaded, Order, Parking, REPLY_PARKED, REPLY_TIMED_OUT, Request, State, Trace};
use crate::policy::RunSettings;
use crate::runner::{Checkpoint, Job, Monitor, Process, Scratch, quote};

const POLL: Duration = Duration::from_millis(50);
/// How long after a run's own limit the agent is given up on.
const GRACE: Duration = Duration::from_secs(20);
const MOST_OUTPUT: u64 = 8 << 20;
/// Symbolizing in the target would cost more than the run. The handlers overrule the program's own.
const REPORTING: &str = "symbolize=0:print_legend=0:handle_segv=2:handle_sigbus=2:handle_sigfpe=2:\
    handle_sigill=2:handle_abort=2";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Crashes,
    Leaks,
}

/// How a run ended, before anyone is blamed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Exit {
    Status(i32),
    TimedOut,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub exit: Exit,
    pub trace: Trace,
    /// What the sanitizer wrote, oldest process first.
    pub report: Vec<u8>,
    /// The lengths of standard output and error.
    pub written: [u64; 2],
    /// `None` unless the run was a fork of a parked program.
    pub fork: Option<Fork>,
    pub elapsed: Duration,
}

/// What a program's fork leaves, for the rest of the workload that it lacks.
#[derive(Clone, Copy, Debug)]
pub struct Fork {
    pub has_changed_files: bool,
    /// The size of those files.
    pub file_bytes: u64,
}

struct Agent {
    orders: ChildStdin,
    replies: Receiver<u64>,
    parked: Option<Parked>,
    _process: Process,
}

/// What the workload had done when one of its processes parked.
struct Parked {
    written: [u64; 2],
    files: Files,
}

enum Files {
    /// Each fork of a program finds the files as they were. Without a checkpoint, there is only one fork.
    Program(Option<Checkpoint>),
    /// The files that a server writes with nothing altered, such as its logs. Its rehearsal has shown that it does
    /// not mind what an earlier run has left in them. `None` if it has touched nothing.
    Server(Option<BTreeSet<String>>),
}

pub struct Worker {
    /// Declared first, so that the agent ends before `scratch` is removed.
    agent: Option<Agent>,
    pub scratch: Scratch,
    job: Job,
    purpose: Purpose,
    pub has_server: bool,
    /// Until `begin`, the workload is started afresh for each run.
    restarts: bool,
    // These stay open, since the workload could put a link in the place of any of them.
    state: State,
    map: (File, Vec<u8>),
    streams: [File; 2],
    reports: PathBuf,
    monitor: Monitor,
}

impl Worker {
    pub fn new(
        scratch: Scratch,
        tools: &Tools,
        run: &RunSettings,
        purpose: Purpose,
        monitor: &Monitor,
    ) -> Result<Self> {
        let share = scratch.share();
        let create =
            |name: &str| File::options().read(true).write(true).create_new(true).open(share.join(name));
        let inside = |name: &str| scratch.inside(&share.join(name)).to_string_lossy().into_owned();
        let programs = [&tools.agent, &tools.shim].map(|path| path.to_string_lossy().into_owned());
        let workloads = run.workloads.iter().map(|workload| Job::workload(run, workload).script);
        let words = programs.into_iter().chain([inside("stdout"), inside("stderr")]).chain(workloads);
        let script = format!("exec {}", words.map(|word| quote(&word)).collect::<Vec<_>>().join(" "));
        let own = match purpose {
            // The stack of a request for too much memory is that of the allocation.
            Purpose::Crashes => "malloc_context_size=16:quarantine_size_mb=16",
            Purpose::Leaks => "detect_leaks=1:exitcode=0",
        };
        let options = format!("{SANITIZER_OPTIONS}:{REPORTING}:{own}:log_path=\"{}\"", inside("report"));
        let job = Job::new(script, run.timeout())
            .with("ASAN_OPTIONS", options)
            .with("CIVGUARD_STATE", inside("state"))
            .with("CIVGUARD_MAP", inside("map"));
        Ok(Self {
            agent: None,
            job,
            purpose,
            has_server: run.start.is_some(),
            restarts: false,
            state: State::create(&share.join("state"))?,
            map: (create("map")?, Vec::new()),
            streams: [create("stdout")?, create("stderr")?],
            reports: share.clone(),
            monitor: monitor.clone(),
            scratch,
        })
    }

    fn unpark(&mut self) -> Result<()> {
        let was_parked = self.agent.as_mut().and_then(|agent| agent.parked.take()).is_some();
        if was_parked && self.ask(Order::Quit, Duration::ZERO)?.is_none() {
            self.agent = None;
        }
        Ok(())
    }

    /// Ends a parked process, and parks none until `begin` is called again.
    pub fn stop_resuming(&mut self) -> Result<()> {
        self.restarts = true;
        self.unpark()
    }

    /// Ends a parked process, and installs `map` as the hook map for the next runs.
    pub fn begin(&mut self, map: &[u8]) -> Result<()> {
        self.unpark()?;
        self.restarts = false;
        let (file, current) = &mut self.map;
        if current != map {
            file.rewind()?;
            file.write_all(map)?;
            *current = map.into();
        }
        Ok(())
    }

    /// Until `begin` is called again, a process that has parked serves each request.
    pub fn run(&mut self, request: &Request) -> Result<Outcome> {
        let restarted = self.restarts.then(|| Request { parking: Parking::Nothing, ..request.clone() });
        let outcome = self.try_run(restarted.as_ref().unwrap_or(request));
        if !matches!(outcome, Ok(Some(_))) {
            self.agent = None;
        }
        match outcome? {
            Some(outcome) if outcome.trace.is_rehearsal && !self.restarts => {
                self.stop_resuming()?;
                return self.run(request);
            }
            Some(outcome) => return Ok(outcome),
            None => {}
        }
        // A hostile value can make the program end the agent, as with `kill(-1, ...)`.
        if request.actions.is_empty() {
            bail!("the workload ended civguard's agent, or the agent could not be started");
        }
        let trace = self.state.trace(request.actions.len())?;
        Ok(Outcome {
            exit: Exit::Status(137),
            trace,
            report: Vec::new(),
            written: [0; 2],
            fork: None,
            elapsed: Duration::ZERO,
        })
    }

    /// `None` if the agent is gone.
    fn try_run(&mut self, request: &Request) -> Result<Option<Outcome>> {
        let limit = Duration::from_millis(request.timeout_ms);
        self.restore_files()?;
        self.state.write(request)?;
        if self.agent.is_none() {
            self.agent = Some(self.start()?);
        }
        let parked = self.agent.as_ref().and_then(|agent| Some(agent.parked.as_ref()?.written));
        for (stream, length) in self.streams.iter().zip(parked.unwrap_or_default()) {
            stream.set_len(length)?;
        }
        let started = Instant::now();
        let mut reply = self.ask(if parked.is_some() { Order::Fork } else { Order::Run }, limit)?;
        if reply == Some(REPLY_PARKED) {
            let (written, scratch) = (self.written()?, &mut self.scratch);
            let files = match request.parking {
                Parking::Server => {
                    Files::Server(scratch.was_touched().then(|| scratch.written().into_keys().collect()))
                }
                _ => Files::Program(scratch.checkpoint()),
            };
            if let Some(agent) = &mut self.agent {
                agent.parked = Some(Parked { written, files });
            }
            reply = self.ask(Order::Fork, limit)?;
        }
        let exit = match reply {
            Some(REPLY_TIMED_OUT) => Exit::TimedOut,
            Some(status @ ..256) => Exit::Status(status as i32),
            _ => return Ok(None),
        };
        let (elapsed, trace) = (started.elapsed(), self.state.trace(request.actions.len())?);
        // A sanitizer that cannot start says why in its report's file, and only exits.
        let is_broken = request.actions.is_empty() && exit != Exit::Status(0);
        let has_report =
            is_broken || trace.has_crashed || exit == Exit::TimedOut || self.purpose == Purpose::Leaks;
        let report = if has_report { self.take_reports()? } else { Vec::new() };
        let parked = self.agent.as_ref().and_then(|it| it.parked.as_ref());
        let is_programs_fork = parked.is_some_and(|it| matches!(it.files, Files::Program(_)));
        let fork = is_programs_fork
            .then(|| self.scratch.bytes_written())
            .map(|bytes| Fork { has_changed_files: bytes.is_some(), file_bytes: bytes.unwrap_or_default() });
        Ok(Some(Outcome { exit, trace, report, written: self.written()?, fork, elapsed }))
    }

    fn restore_files(&mut self) -> Result<()> {
        let (parked, scratch) = (self.agent.as_ref().and_then(|it| it.parked.as_ref()), &mut self.scratch);
        let stays_parked = match parked.map(|it| &it.files) {
            None | Some(Files::Server(None)) => return scratch.reset(),
            Some(Files::Server(Some(own))) => {
                !scratch.was_touched() || scratch.written().keys().all(|file| own.contains(file))
            }
            Some(Files::Program(checkpoint)) => checkpoint.as_ref().is_some_and(|it| scratch.roll_back(it)),
        };
        // A reset also undoes what the parked process wrote before it parked, so that process has to go.
        if !stays_parked {
            self.unpark()?;
            self.scratch.reset()?;
        }
        Ok(())
    }

    fn start(&self) -> Result<Agent> {
        let mut process = self.scratch.start(&self.job)?;
        let (orders, mut pipe) =
            process.child.stdin.take().zip(process.child.stdout.take()).context("no pipes")?;
        let (sender, replies) = mpsc::channel();
        std::thread::spawn(move || {
            let mut word = [0; 8];
            while pipe.read_exact(&mut word).is_ok() && sender.send(u64::from_le_bytes(word)).is_ok() {}
        });
        Ok(Agent { orders, replies, parked: None, _process: process })
    }

    fn ask(&mut self, order: Order, limit: Duration) -> Result<Option<u64>> {
        let Some(agent) = &mut self.agent else { return Ok(None) };
        let started = Instant::now();
        let mut is_there = agent.orders.write_all(&[order as u8]).is_ok();
        while is_there && started.elapsed() < limit + GRACE {
            self.monitor.check()?;
            match agent.replies.recv_timeout(POLL) {
                Ok(reply) => return Ok(Some(reply)),
                Err(error) => is_there = error == RecvTimeoutError::Timeout,
            }
        }
        Ok(None)
    }

    fn written(&self) -> Result<[u64; 2]> {
        Ok([self.streams[0].metadata()?.len(), self.streams[1].metadata()?.len()])
    }

    fn take_reports(&self) -> Result<Vec<u8>> {
        let process =
            |entry: &fs::DirEntry| entry.file_name().to_str()?.strip_prefix("report.")?.parse::<u32>().ok();
        let mut files: Vec<_> =
            fs::read_dir(&self.reports)?.flatten().filter(|it| process(it).is_some()).collect();
        files.sort_by_key(process);
        let mut text = Vec::new();
        for file in files.iter().filter(|file| file.file_type().is_ok_and(|kind| kind.is_file())) {
            File::open(file.path())?.take(MOST_OUTPUT).read_to_end(&mut text)?;
            fs::remove_file(file.path())?;
        }
        Ok(text)
    }

    /// The last run's standard output and error.
    pub fn output(&mut self) -> Result<[Vec<u8>; 2]> {
        let mut output = [Vec::new(), Vec::new()];
        for (mut stream, text) in self.streams.iter().zip(&mut output) {
            stream.rewind()?;
            stream.take(MOST_OUTPUT).read_to_end(text)?;
        }
        Ok(output)
    }

    /// The binaries that the last run loaded, if it was asked to list them.
    pub fn modules(&mut self) -> Result<Vec<Loaded>> {
        Ok(self.state.modules()?)
    }
}
