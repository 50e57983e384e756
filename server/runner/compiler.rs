//! Gets civguard's flags into any build: by the usual variables, and by standing in for the compilers on `PATH`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::job::quote;
use super::path::{find, search_path};
use super::system;

const STAND_IN: &str = include_str!("../../snippets/run/compiler.sh");

/// One way to compile the project. Each has a cached copy of its own.
#[derive(Clone, Debug)]
pub struct Flavour {
    /// Names the cached copy's folder.
    pub name: &'static str,
    /// Given to every call of a compiler, after the build's own.
    pub flags: Vec<String>,
    /// Further flags for the commands that link.
    pub link_flags: Vec<String>,
    /// Assembly that is linked into each binary.
    pub linked: Option<&'static str>,
    /// Set for the build and for every other command.
    pub variables: Vec<(String, String)>,
}

/// The compilers that the build may call.
pub struct Compilers {
    /// The compilers' paths, by name. `cc` is the user's `CC`, if that is set.
    all: BTreeMap<String, PathBuf>,
    /// The flags that `CC` gives its compiler.
    pub own_flags: Vec<String>,
}

impl Compilers {
    pub fn find() -> Result<Self> {
        let is_compiler = Regex::new(r"^(\w+-linux-\w+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[0-9.]+)?$")?;
        let mut all = BTreeMap::new();
        for entry in search_path().iter().flat_map(fs::read_dir).flatten().flatten() {
            if let Some(name) = entry.file_name().to_str().filter(|name| is_compiler.is_match(name)) {
                all.entry(name.to_owned()).or_insert_with(|| entry.path());
            }
        }
        let mut words = shlex::split(&std::env::var("CC").unwrap_or_default())
            .context("CC has a quote that is not closed")?;
        let own_flags =
            words.split_off(words.iter().position(|it| it.starts_with('-')).unwrap_or(words.len()));
        // A launcher such as ccache, which stands before the compiler, is left out.
        let chosen = match words.last() {
            Some(name) => find(name)
                .with_context(|| format!("the compiler `{name}`, which CC names, is not on PATH"))?,
            None => ["cc", "gcc", "clang"]
                .into_iter()
                .find_map(find)
                .context("no C compiler is on PATH; install gcc or clang, or name one with CC")?,
        };
        all.insert("cc".into(), chosen);
        Ok(Self { all, own_flags })
    }

    /// The real `cc`.
    pub fn chosen(&self) -> &Path {
        &self.all["cc"]
    }

    /// Changes when the compiler or its stand-in is replaced, or `CC` gives it other flags.
    pub fn identity(&self) -> String {
        let real = self.chosen().canonicalize().ok();
        let modified = self.chosen().metadata().and_then(|it| it.modified()).ok();
        format!("{real:?} {modified:?}{} {}", words(&self.own_flags), super::digest([STAND_IN]))
    }

    pub fn write_stand_ins(&self, folder: &Path, flavour: &Flavour) -> Result<()> {
        let path = std::env::join_paths(search_path())?;
        let script = STAND_IN
            .replace("@FLAGS@", &words(&flavour.flags))
            .replace("@LINK_FLAGS@", &words(&flavour.link_flags))
            .replace("@PATH@", &quote(&path.to_string_lossy()));
        super::mirror::remove(folder)?;
        fs::create_dir_all(folder)?;
        if let Some(assembly) = flavour.linked {
            fs::write(folder.join("linked.S"), assembly)?;
            let mut command = Command::new(self.chosen());
            let output = command.args(["-c", "linked.S"]).current_dir(folder).output();
            let output = output.context("cannot run the compiler")?;
            let log = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "{} cannot assemble:\n{log}", self.chosen().display());
        }
        for (name, real) in &self.all {
            let own_flags = if name == "cc" { words(&self.own_flags) } else { String::new() };
            let command = format!("{} {own_flags}", quote(&real.to_string_lossy()));
            fs::write(folder.join(name), script.replace("@COMPILER@", &command))?;
            system::open_to_owner(&folder.join(name))?;
        }
        Ok(())
    }
}

fn words(flags: &[String]) -> String {
    flags.iter().map(|flag| quote(flag)).collect::<Vec<_>>().join(" ")
}

impl Flavour {
    pub(super) fn environment(&self) -> Vec<(String, String)> {
        let (flags, link_flags) =
            (self.flags.join(" "), [&self.flags[..], &self.link_flags].concat().join(" "));
        let own = [("CC", "cc"), ("CFLAGS", &flags), ("CXXFLAGS", &flags), ("LDFLAGS", &link_flags)];
        own.into_iter()
            .map(|(name, value)| (name.into(), value.into()))
            .chain(self.variables.clone())
            .collect()
    }
}
