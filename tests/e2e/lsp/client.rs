//! A strict JSON-RPC client: a test fails unless it takes every message that the server sends.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::BINARY;

/// Only a test that has failed waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

pub struct Client {
    server: Child,
    input: Option<ChildStdin>,
    output: Receiver<Value>,
    /// Messages that came while another was awaited.
    untaken: VecDeque<Value>,
    /// Messages that go out in one write, before the next wait.
    unsent: Vec<u8>,
    last_id: u64,
    /// A method whose messages may be left untaken.
    pub ignored: Option<&'static str>,
    /// The server's home folder, which also holds its log.
    pub home: TempDir,
}

impl Client {
    pub fn spawn() -> Self {
        Self::spawn_after(":")
    }

    /// `setup` is a shell command.
    pub fn spawn_after(setup: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut server = Command::new("sh")
            .args(["-c", &format!("{setup}; exec \"$0\" lsp"), BINARY])
            .env("HOME", home.path())
            .env_remove("XDG_CACHE_HOME")
            .env_remove("XDG_CONFIG_HOME")
            .env_remove("XDG_STATE_HOME")
            .envs(crate::model::VARIABLES.map(|name| (name, "")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(home.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        let mut stdout = BufReader::new(server.stdout.take().unwrap());
        let (sender, output) = mpsc::channel();
        thread::spawn(move || while read(&mut stdout).is_some_and(|message| sender.send(message).is_ok()) {});
        let input = server.stdin.take();
        Self {
            server,
            input,
            output,
            untaken: VecDeque::new(),
            unsent: Vec::new(),
            last_id: 0,
            ignored: None,
            home,
        }
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        let body = message.to_string();
        write!(self.unsent, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.unsent.extend(bytes);
    }

    pub fn flush(&mut self) {
        if !self.unsent.is_empty() {
            self.input.as_mut().unwrap().write_all(&std::mem::take(&mut self.unsent)).unwrap();
        }
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Sends a request, and returns its ID.
    pub fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    #[track_caller]
    pub fn response(&mut self, id: u64) -> Value {
        self.take("a response", |message| message["id"] == id && message["method"].is_null())
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.ask(method, params);
        let response = self.response(id);
        response.get("result").unwrap_or_else(|| panic!("{method} failed: {response}")).clone()
    }

    /// The server's next notification or request of this method.
    #[track_caller]
    pub fn expect(&mut self, method: &str) -> Value {
        self.take(method, |message| message["method"] == method)
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    #[track_caller]
    pub fn take(&mut self, what: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        self.flush();
        loop {
            if let Some(index) = self.untaken.iter().position(&is_wanted) {
                return self.untaken.remove(index).unwrap();
            }
            match self.output.recv_timeout(PATIENCE) {
                Ok(message) => self.untaken.push_back(message),
                Err(error) => {
                    panic!("{error}, expecting {what}; got {:#}\n{}", json!(self.untaken), self.log())
                }
            }
        }
    }

    pub fn has_open(&self, name: &str) -> bool {
        let files = fs::read_dir(format!("/proc/{}/fd", self.server.id())).unwrap();
        files.flatten().any(|file| fs::read_link(file.path()).is_ok_and(|path| path.ends_with(name)))
    }

    pub fn close_input(&mut self) {
        self.flush();
        self.input = None;
    }

    /// Waits for the server to end, checks that it said nothing else, and returns its exit status.
    #[track_caller]
    pub fn wait(&mut self) -> Option<i32> {
        self.flush();
        loop {
            match self.output.recv_timeout(PATIENCE) {
                Ok(message) => self.untaken.push_back(message),
                Err(RecvTimeoutError::Disconnected) => break,
                Err(RecvTimeoutError::Timeout) => panic!("the server does not end"),
            }
        }
        let status = self.server.wait().unwrap().code();
        self.untaken.retain(|message| self.ignored.is_none_or(|method| message["method"] != method));
        assert!(self.untaken.is_empty(), "unexpected messages: {:#}", json!(self.untaken));
        assert_eq!(self.log(), "");
        status
    }

    fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if thread::panicking() {
            let _ = self.server.kill();
            let _ = self.server.wait();
        } else if self.server.try_wait().unwrap().is_none() {
            assert_eq!(self.request("shutdown", Value::Null), Value::Null);
            self.send(json!({"method": "exit"}));
            assert_eq!(self.wait(), Some(0));
        } else {
            self.wait();
        }
    }
}

fn read(stdout: &mut impl BufRead) -> Option<Value> {
    let mut header = String::new();
    while !header.ends_with("\r\n\r\n") {
        if stdout.read_line(&mut header).unwrap() == 0 {
            return None;
        }
    }
    let length = header.trim().strip_prefix("Content-Length: ").expect("nothing but messages on stdout");
    let mut body = vec![0; length.parse().unwrap()];
    stdout.read_exact(&mut body).unwrap();
    Some(serde_json::from_slice(&body).unwrap())
}
