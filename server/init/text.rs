//! The policy's text, with comments for whoever edits it next.

use super::census::Census;
use super::commands::Commands;
use super::{Candidate, Kind, globs, linked, platforms};
use crate::policy::Model;

const WIDTH: usize = 100;

const HEAD: &str = "\
# Who distrusts whom. `civguard check` reads this file, and `civguard schema` describes every key.
";

const MODELS: &str = "\
# sandbox: it may attack the rest. safebox: the rest may attack it. mutual: both.
";

const MODULE: &str = "\
# To fuzz and fix, name one module. `civguard init --boundary mod_example` does that.
# sources = [\"mod_example.c\"]
# libraries = [\"mod_example.so*\"]
";

const SERVER: &str = "\
# The workload is then the server's client. One process with one thread is fuzzed fastest.
# start = \"./server --foreground --port 8080\"
# ready = 8080
";

const FINDINGS: &str = "
# Sanitizer logs and ConfFuzz folders, if you have any.
# [findings]
# paths = [\"crashes\"]
";

const RUN: &str = "
# Guessed from the build files. They run in a copy, and only to fuzz or to verify a fix.
[run]
";

const WORKLOAD: &str = "\
# A command that crosses the interface and exits with 0. The shorter it is, the faster the fuzzer.
";

pub fn policy(census: &Census, chosen: &[&Candidate], model: Model, commands: &Commands) -> String {
    let mut text = HEAD.to_owned();
    for candidate in chosen {
        let name = &candidate.name;
        let description = candidate.describe().replace(char::is_control, " ");
        text += &format!("\n# {name} is {description}.\n[[compartment]]\n");
        if let Kind::Platform { profile, .. } = candidate.kind {
            text += "# It gives the name, the model, the entries and the platform's own checks. What you write here adds to it.\n";
            text += &format!("profile = {}\n", quoted(profile));
            if !candidate.sources.is_empty() {
                text += &format!("name = {}\n", quoted(name));
                text += &list("sources", globs::sources(&candidate.sources, census.files.keys().copied()));
                text += &list("libraries", vec![format!("{name}.so*")]);
            } else if platforms::has_modules(profile) {
                text += MODULE;
            }
            continue;
        }
        text += &format!("name = {}\n", quoted(name));
        let interface = if let Kind::Module { prefixes } = &candidate.kind {
            text += "model = \"sandbox\"\n# Its imports are found by their names, and its pointers are offsets.\n";
            text += "isolation = \"wasm2c\"\n";
            prefixes.iter().map(|it| format!("{it}*")).collect()
        } else {
            text += &format!("{MODELS}model = \"{model}\"\n");
            globs::interface(&candidate.public, &candidate.offered, &census.functions)
        };
        text += "# The functions through which it is called. \"!name\" takes one out.\n";
        text += &list("interface", interface);
        if !candidate.sources.is_empty() {
            text += "# The code behind the interface. All other code is the host.\n";
            text += &list("sources", globs::sources(&candidate.sources, census.files.keys().copied()));
        }
        let mut binaries = match candidate.kind {
            Kind::Module { .. } => continue,
            Kind::Plugin(_) => Vec::new(),
            _ => Vec::from_iter(linked::binaries(&candidate.called)),
        };
        if binaries.is_empty() {
            binaries.push(format!("{name}.so*"));
        }
        text += "# Its binaries, as stack traces name them.\n";
        text += &list("libraries", binaries);
    }
    let is_server = chosen
        .iter()
        .any(|it| matches!(it.kind, Kind::Platform { profile, .. } if platforms::has_modules(profile)));
    let setting = |key: &str, guess: Option<&str>, example: &str| match guess {
        Some(command) => format!("{key} = {}\n", quoted(command)),
        None => format!("# {key} = {}\n", quoted(example)),
    };
    [
        text.as_str(),
        FINDINGS,
        RUN,
        &setting("build", commands.build, "make"),
        &setting("test", commands.test, "make check"),
        WORKLOAD,
        &setting("workload", commands.test, "./program sample"),
        if is_server { SERVER } else { "" },
    ]
    .concat()
}

fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

fn list(key: &str, items: Vec<String>) -> String {
    let items: Vec<String> = items.iter().map(|item| quoted(item)).collect();
    let short = format!("{key} = [{}]\n", items.join(", "));
    if short.len() <= WIDTH {
        return short;
    }
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        match lines.last_mut().filter(|line| line.len() + item.len() + 2 <= WIDTH) {
            Some(line) => *line += &format!(" {item},"),
            None => lines.push(format!("    {item},")),
        }
    }
    format!("{key} = [\n{}\n]\n", lines.join("\n"))
}
