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

const SOURCES: [(&str, &str); 21] = snippets![
    "protocol.h",
    "shim.h",
    "agent.c",
    "supervise.c",
    "alter.c",
    "canary.c",
    "cost.c",
    "cross.c",
    "decoy.c",
    "descriptors.c",
    "dlopen.c",
    "ending.c",
    "exchange.c",
    "faults.c",
    "hook.c",
    "linear.c",
    "locks.c",
    "owner.c",
    "park.c",
    "values.c",
    "thunk.S"
];

/// The sanitizer's options for every command. A request for 2 GiB or more is a crash, and so cannot exhaust the machine.
pub const SANITIZER_OPTIONS: &str = "detect_leaks=0:detect_odr_violation=0:detect_stack_use_after_return=0:\
    verify_asan_link_order=0:max_allocation_size_mb=2047";

/// The paths of the fuzzer's own binaries, inside the confinement.
pub struct Tools {
    pub shim: PathBuf,
    pub agent: PathBuf,
}

/// Without optimization, each call, frame and fetch is there as the source has it.
pub fn hookable(name: &'static str, further_flags: &[&str]) -> Flavour {
    let flags =
        "-g -O0 -fno-omit-frame-pointer -fno-lto -fcf-protection=none -U_FORTIFY_SOURCE -Wall -Wno-error";
    let padding = format!("-fpatchable-function-entry={PADDING}");
    Flavour {
        name,
        flags: flags
            .split(' ')
            .chain(further_flags.iter().copied())
            .map(String::from)
            .chain([padding])
            .collect(),
        link_flags: vec!["-Wl,--build-id".into()],
        linked: None,
        variables: vec![("ASAN_OPTIONS".into(), SANITIZER_OPTIONS.into())],
    }
}

/// Containment is left out: it would deny the sanitizer its report, and it closes nothing.
pub fn flavour() -> Flavour {
    let linked = Some(include_str!("../../snippets/fuzz/canary.S"));
    Flavour { linked, ..hookable("fuzz", &["-fsanitize=address", "-DCIVGUARD_UNCONTAINED"]) }
}

pub fn install(replica: &Replica) -> Result<Tools> {
    let names = SOURCES.map(|(name, _)| name);
    let shim = [
        &["-shared", "-fPIC", "-fvisibility=hidden", "-foptimize-sibling-calls"],
        &names[3..],
        &["-ldl", "-pthread"],
    ]
    .concat();
    let [shim, agent] = compile(replica, &SOURCES, [(SHIM, &shim), ("agent", &["agent.c", "supervise.c"])])?;
    Ok(Tools { shim, agent })
}

/// Makes each of `outputs` with its arguments, unless this version of it is there already. The paths are those
/// that commands see.
pub fn compile<const N: usize>(
    replica: &Replica,
    sources: &[(&str, &str)],
    outputs: [(&str, &[&str]); N],
) -> Result<[PathBuf; N]> {
    let folder = replica.tools().join(digest(sources.iter().map(|(_, text)| text)));
    for (name, arguments) in outputs.iter().filter(|(name, _)| !folder.join(name).exists()) {
        fs::create_dir_all(&folder)?;
        sources.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        let mut command = Command::new(replica.compiler());
        command.args(["-O1", "-fno-builtin", "-fno-omit-frame-pointer", "-fcf-protection=none", "-o", "new"]);
        let output =
            command.args(*arguments).current_dir(&folder).output().context("cannot run the compiler")?;
        let log = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} cannot compile {name}:\n{log}", replica.compiler().display());
        fs::rename(folder.join("new"), folder.join(name))?;
    }
    Ok(outputs.map(|(name, _)| replica.inside(&folder.join(name))))
}
