//! How the project is compiled for the fuzzer, and the shim and the agent that go with it.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::binaries::SHIM;
use super::code::PADDING;
use crate::runner::{Flavour, Replica, digest};

macro_rules! snippets {
    ($($name:literal),+) => { [$(($name, include_str!(concat!("../../snippets/fuzz/", $name)))),+] };
}

const SOURCES: [(&str, &str); 13] = snippets![
    "protocol.h",
    "shim.h",
    "agent.c",
    "supervise.c",
    "alter.c",
    "cross.c",
    "decoy.c",
    "ending.c",
    "faults.c",
    "hook.c",
    "park.c",
    "values.c",
    "thunk.S"
];

/// For every command. A request for 2 GiB or more is a crash, and so cannot exhaust the machine.
pub const SANITIZER_OPTIONS: &str = "detect_leaks=0:detect_odr_violation=0:detect_stack_use_after_return=0:\
    verify_asan_link_order=0:max_allocation_size_mb=2047";

/// As commands see them.
pub struct Tools {
    pub shim: PathBuf,
    pub agent: PathBuf,
}

/// Without optimization, each call, frame and fetch is there as the source has it.
pub fn flavour() -> Flavour {
    let flags = "-g -O0 -fsanitize=address -fno-omit-frame-pointer -fno-lto -fcf-protection=none \
        -U_FORTIFY_SOURCE -Wall -Wno-error";
    let padding = format!("-fpatchable-function-entry={PADDING}");
    Flavour {
        name: "fuzz",
        flags: flags.split(' ').map(String::from).chain([padding]).collect(),
        link_flags: vec!["-Wl,--build-id".into()],
        variables: vec![("ASAN_OPTIONS".into(), SANITIZER_OPTIONS.into())],
    }
}

/// Compiles them, unless this version of them is there already.
pub fn install(replica: &Replica) -> Result<Tools> {
    let folder = replica.tools().join(digest(SOURCES.map(|(_, text)| text)));
    let (shim, agent) = (folder.join(SHIM), folder.join("agent"));
    if !agent.exists() {
        fs::create_dir_all(&folder)?;
        for (name, text) in SOURCES {
            fs::write(folder.join(name), text)?;
        }
        let compile = |arguments: &[&str]| {
            let mut command = Command::new(replica.compiler());
            command.args(["-O1", "-fno-builtin", "-fno-omit-frame-pointer", "-fcf-protection=none"]);
            let output =
                command.args(arguments).current_dir(&folder).output().context("cannot run the compiler")?;
            let log = String::from_utf8_lossy(&output.stderr);
            ensure!(
                output.status.success(),
                "{} cannot compile the shim:\n{log}",
                replica.compiler().display()
            );
            Ok(())
        };
        let names = SOURCES.map(|(name, _)| name);
        compile(
            &[&["-shared", "-fPIC", "-fvisibility=hidden", "-o", SHIM], &names[3..], &["-ldl"]].concat(),
        )?;
        compile(&["-o", "agent.new", "agent.c", "supervise.c"])?;
        fs::rename(folder.join("agent.new"), &agent)?;
    }
    Ok(Tools { shim: replica.inside(&shim), agent: replica.inside(&agent) })
}
