//! One shell command: starting it, limiting its time and output, and ending all that it started.

use std::fmt;
use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bstr::ByteSlice;

use super::{Monitor, system};
use crate::policy::{Ready, RunSettings};

/// How much of the start of a command's output is kept. If it is too long, its middle is dropped.
const OUTPUT_HEAD: u64 = 8 << 20;
const OUTPUT_TAIL: usize = 64 << 10;
const LOG_LINES: usize = 25;
const POLL: Duration = Duration::from_millis(25);
/// The variable by which processes that have left their group are known.
const MARK: &str = "CIVGUARD_JOB";

#[derive(Clone, Debug)]
pub struct Job {
    /// The script that `sh -c` runs.
    pub script: String,
    /// Added to the few variables that every command gets.
    pub environment: Vec<(String, String)>,
    pub timeout: Duration,
}

impl Job {
    pub fn new(script: impl Into<String>, timeout: Duration) -> Self {
        Self { script: script.into(), environment: Vec::new(), timeout }
    }

    /// One of the policy's workloads, with its server around it if there is one.
    pub fn workload(settings: &RunSettings, workload: &str) -> Self {
        let (Some(start), Some(ready)) = (&settings.start, &settings.ready) else {
            return Self::new(workload, settings.timeout());
        };
        let ready = match ready {
            // Connecting would make the server cross the interface, or log, on civguard's account.
            Ready::Port(port) => {
                format!("may_listen && grep -qs ':{port:04X} [0-9A-F]*:0000 0A' /proc/net/tcp /proc/net/tcp6")
            }
            Ready::Command(command) => command.clone(),
        };
        let stop = settings.stop.as_deref().unwrap_or("kill $SERVER");
        let commands = [start, &ready, workload, stop].map(quote).join(" ");
        Self::new(
            format!("set -- {commands}\n{}", include_str!("../../snippets/run/server.sh")),
            settings.timeout(),
        )
    }

    pub fn with(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }
}

/// `text` as one word of a shell command.
pub fn quote(text: &str) -> String {
    shlex::Quoter::new().allow_nul(true).quote(text).unwrap_or_default().into_owned()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The exit status as a shell has it: 128 and more stand for a signal.
    Exited(i32),
    TimedOut,
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(out, "exited with status {status}"),
            Self::TimedOut => out.write_str("ran out of time"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Output {
    pub ending: Ending,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Exited(0)
    }

    /// The last lines of both streams, for a message.
    pub fn log(&self) -> String {
        let tails = [&self.stdout, &self.stderr].into_iter().flat_map(|stream| {
            let mut lines: Vec<_> = stream.lines().rev().take(LOG_LINES).collect();
            lines.reverse();
            lines
        });
        tails.map(|line| line.chars().take(300).collect()).collect::<Vec<String>>().join("\n")
    }
}

/// A running command with all three streams piped. Dropping it ends whatever it started.
pub struct Process {
    pub child: Child,
    /// `None` where a namespace of its own does that.
    mark: Option<String>,
}

impl Process {
    pub(super) fn start(mut command: Command, has_namespace: bool) -> Result<Self> {
        // Linux signals a child when the thread that started it ends, so that is a thread which never does.
        type Request = (Command, Sender<io::Result<Child>>);
        static STARTER: LazyLock<Sender<Request>> = LazyLock::new(|| {
            let (sender, requests) = mpsc::channel::<Request>();
            std::thread::spawn(move || {
                requests.into_iter().for_each(|(mut it, reply)| drop(reply.send(it.spawn())))
            });
            sender
        });
        let mark = (!has_namespace).then(|| format!("{:016x}", fastrand::u64(..)));
        command.envs(mark.iter().map(|mark| (MARK, mark)));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        system::lead_group(&mut command);
        let (reply, child) = mpsc::channel();
        STARTER.send((command, reply)).ok().context("cannot start a command")?;
        Ok(Self { child: child.recv()?.context("cannot start a shell")?, mark })
    }

    pub(super) fn finish(mut self, timeout: Duration, monitor: &Monitor) -> Result<Output> {
        drop(self.child.stdin.take());
        let (stdout, stderr) = self.child.stdout.take().zip(self.child.stderr.take()).context("no pipes")?;
        let readers = [std::thread::spawn(|| limited(stdout)), std::thread::spawn(|| limited(stderr))];
        let started = Instant::now();
        let ending = loop {
            monitor.check()?;
            if let Some(status) = system::wait(&self.child, POLL)? {
                break Ending::Exited(status);
            } else if started.elapsed() > timeout {
                break Ending::TimedOut;
            }
        };
        drop(self);
        let [stdout, stderr] = readers.map(|reader| reader.join().unwrap_or_default());
        Ok(Output { ending, stdout, stderr })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        system::kill_all(&self.child, self.mark.as_ref().map(|mark| format!("{MARK}={mark}")));
        let _ = self.child.wait();
    }
}

fn limited(mut stream: impl Read) -> Vec<u8> {
    let (mut head, mut tail, mut block) = (Vec::new(), Vec::new(), [0; 1 << 16]);
    // A stream that fails has ended.
    let _ = stream.by_ref().take(OUTPUT_HEAD).read_to_end(&mut head);
    while let Ok(count @ 1..) = stream.read(&mut block) {
        tail.extend_from_slice(&block[..count]);
        tail.drain(..tail.len().saturating_sub(OUTPUT_TAIL));
    }
    [head, tail].concat()
}
