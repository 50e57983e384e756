//! The policy's `[run]` table.

use std::time::Duration;

use schemars::JsonSchema;

use super::read::texts;
use super::table::Table;

const DEFAULT_TIMEOUT_SECONDS: u32 = 120;
const LONG_JOB_FACTOR: u32 = 30;

#[derive(Clone, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct RunSettings {
    /// The command that builds the project. `CC`, `CFLAGS` and `LDFLAGS` are set.
    #[schemars(with = "String")]
    pub build: Option<String>,
    /// A command that makes the built program cross the interface and exits with 0, or a list of them.
    #[schemars(rename = "workload", extend("type" = ["string", "array"]))]
    pub workloads: Vec<String>,
    /// The command that runs the project's tests.
    #[schemars(with = "String")]
    pub test: Option<String>,
    /// The command that starts a server, whose client is the workload.
    #[schemars(with = "String")]
    pub start: Option<String>,
    /// The TCP port that the server listens on, or a command that succeeds once it is up.
    #[schemars(with = "String", extend("type" = ["string", "integer"]))]
    pub ready: Option<Ready>,
    /// The command that stops the server, whose process ID is in `$SERVER`. The default is `kill $SERVER`.
    #[schemars(with = "String")]
    pub stop: Option<String>,
    /// The seconds that one workload may take: 120 by default. A build or the tests may take 30 times that.
    #[schemars(with = "u32", range(min = 1))]
    timeout: Option<u32>,
    /// Folders outside the project and the system's own that the commands need to read.
    pub readable: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ready {
    Port(u16),
    Command(String),
}

impl RunSettings {
    /// How long one workload may take.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS).into())
    }

    /// How long a build or the tests may take.
    pub fn long_timeout(&self) -> Duration {
        self.timeout() * LONG_JOB_FACTOR
    }

    /// All that is run or laid open, by key: what a user consents to.
    pub fn listed(&self) -> Vec<(&'static str, &str)> {
        let ready = match &self.ready {
            Some(Ready::Command(command)) => std::slice::from_ref(command),
            _ => &[],
        };
        let keys = [
            ("build", self.build.as_slice()),
            ("start", self.start.as_slice()),
            ("ready", ready),
            ("workload", &self.workloads),
            ("stop", self.stop.as_slice()),
            ("test", self.test.as_slice()),
            ("readable", &self.readable),
        ];
        keys.into_iter().flat_map(|(key, all)| all.iter().map(move |text| (key, text.as_str()))).collect()
    }
}

pub(super) fn read(table: &mut Table) -> RunSettings {
    // A shell would take the CR of a Windows line end for a part of the last word.
    let command = |(text, _): (&str, _)| text.trim().replace("\r\n", "\n");
    let build = table.string("build").map(command);
    if let Some(span) = table.empty_list("workload") {
        table.note(span, "`workload` is empty", "write a command that runs the program, or remove the key");
    }
    let workloads = table.string_or_strings("workload").into_iter().map(command).collect();
    let test = table.string("test").map(command);

    let (start, stop) = (table.string("start"), table.string("stop"));
    let ready = table.expression("ready");
    if start.is_some() {
        table.require(
            "ready",
            "the server's port, as in `ready = 8080`, or a command that succeeds once it is up",
        );
    } else if let Some(span) = ready.as_ref().map(|it| it.1).or(stop.map(|it| it.1)) {
        table.note(span, "there is no server without `start`", "add the command that starts it");
    }
    let ready = ready.map(|(text, span)| match text.parse() {
        Ok(port @ 1..) => Ready::Port(port),
        _ => {
            if text.parse::<i128>().is_ok() {
                table.note(span, format!("{text} is not a port"), "write a number from 1 to 65535");
            }
            Ready::Command(command((&text, span)))
        }
    });
    let timeout = table.expression("timeout").and_then(|(text, span)| {
        let seconds = text.parse().ok().filter(|&seconds| seconds > 0);
        if seconds.is_none() {
            table.note(
                span,
                "`timeout` is not a number of seconds",
                "write a whole number, as in `timeout = 300`",
            );
        }
        seconds
    });
    let readable = texts(table.strings("readable"));
    RunSettings {
        build,
        workloads,
        test,
        start: start.map(command),
        ready,
        stop: stop.map(command),
        timeout,
        readable,
    }
}
