//! The cached copy of a project, and its incremental builds.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde::{Deserialize, Serialize};

use super::compiler::Compilers;
use super::confine::{Confinement, PASSED_ON};
use super::mirror::{self, Manifest};
use super::path::toolchains;
use super::scratch::Pool;
use super::{Flavour, Job, Method, Monitor, Output, Scratch, digest, lists, products, system};
use crate::disk;
use crate::finding::FileChange;
use crate::policy::RunSettings;

/// With less free disk space, the project's commands fail in ways that do not name the cause.
const LEAST_FREE_BYTES: u64 = 16 << 20;
/// Root's cache where `nobody` has to reach it by its path, and could not.
const OPEN_CACHE: &str = "/var/cache";
/// A built copy that is set aside, and its `State`.
const SPARE: [&str; 2] = ["spare", "spare.json"];

/// The copy that is built. It is locked for as long as this lives.
pub struct Replica {
    confinement: Confinement,
    compiler: PathBuf,
    command: String,
    timeout: Duration,
    state: State,
    scratches: Pool,
    _lock: File,
}

/// What is known of the copy between commands.
#[derive(Default, Serialize, Deserialize)]
struct State {
    /// A copy that was made in another way is thrown away.
    recipe: String,
    files: Manifest,
    /// The files that have changed since the last build that succeeded.
    stale: BTreeSet<String>,
    /// The products that those changes have made stale.
    aged: BTreeSet<PathBuf>,
    was_built: bool,
    /// Its overlay holds more than C files, such as a Makefile.
    #[serde(default)]
    overlays_others: bool,
    warnings: BTreeSet<Warning>,
}

#[derive(Debug)]
pub struct Build {
    /// The output of a build that failed.
    pub failure: Option<Output>,
    /// The warnings of the whole tree as it now stands, whether or not a file was compiled this time.
    pub warnings: Vec<Warning>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Warning {
    /// The file's path, as the compiler spells it.
    pub file: String,
    pub line: u32,
    pub message: String,
}

impl Replica {
    /// Waits until no other command uses the copy. `root` is absolute.
    pub fn open(root: &Path, settings: &RunSettings, flavour: &Flavour, monitor: &Monitor) -> Result<Self> {
        ensure!(system::IS_SUPPORTED, "building and running a project needs Linux");
        let command = settings.build.clone().context(
            "the policy does not say how to build the project; add a `[run]` table with a line such as `build = \"make\"`",
        )?;
        let method = Method::chosen()?;
        ensure!(
            settings.start.is_none() || method.has_own_network() || !method.is_confined(),
            "the server under `[run]` needs a network namespace, and none can be made here; {}",
            Method::remedy()
        );
        let cache = dirs::cache_dir().context("there is no folder for caches; set XDG_CACHE_HOME")?;
        let is_passed = system::can_become_nobody() && matches!(method, Method::Landlock { .. });
        let cache = if is_passed && !system::is_open_to_all(&cache) { OPEN_CACHE.into() } else { cache };
        let cache = cache.join("civguard");
        let home = cache.join(digest([root.as_os_str().as_encoded_bytes()])).join(flavour.name);
        let lock = fs::create_dir_all(&home)
            .and_then(|()| match is_passed {
                true => home.ancestors().take(3).try_for_each(system::open_to_pass),
                false => system::open_to_owner(&cache),
            })
            .and_then(|()| {
                fs::write(cache.join("CACHEDIR.TAG"), "Signature: 8a477f597d28d172789f06886806bc55\n")
            })
            .and_then(|()| File::create(home.join("lock")))
            .with_context(|| {
                format!("cannot write to {}; set XDG_CACHE_HOME to another folder", cache.display())
            })?;
        ensure!(
            system::free_bytes(&home)? >= LEAST_FREE_BYTES,
            "the disk of {} is nearly full; make room, or set XDG_CACHE_HOME to another folder",
            cache.display()
        );
        while !system::try_lock(&lock)? {
            monitor.stage("Waiting for another civguard command on this project");
            monitor.check()?;
            std::thread::sleep(Duration::from_millis(100));
        }
        if !method.is_confined() {
            monitor.warn(method.describe());
        }

        let (compilers, tools) = (Compilers::find()?, home.join("tools"));
        compilers.write_stand_ins(&tools.join("bin"), flavour)?;
        let mut readable = toolchains(root);
        let mut how = format!("{flavour:?} {method:?} {:?}", PASSED_ON.map(std::env::var_os));
        for folder in &settings.readable {
            let missing = || format!("`{folder}`, which `readable` under `[run]` names, does not exist");
            let folder = root.join(folder).canonicalize().with_context(missing)?;
            let mut files = mirror::list(&folder, &cache, monitor)?;
            files.retain(|file, _| !folder.join(file).starts_with(root));
            how += &format!("{folder:?} {files:?}");
            readable.push(folder);
        }
        let recipe = digest([env!("CARGO_PKG_VERSION"), &command, &how, &compilers.identity()]);
        let kept =
            fs::read(home.join("state.json")).ok().and_then(|it| serde_json::from_slice::<State>(&it).ok());
        let state = kept.filter(|it| it.recipe == recipe).unwrap_or(State { recipe, ..State::default() });
        mirror::remove(&home.join("scratch"))?;
        let confinement = Confinement {
            method,
            root: root.into(),
            readable,
            home,
            tools,
            variables: flavour.environment(),
        };
        let (compiler, timeout) = (compilers.chosen().into(), settings.long_timeout());
        Ok(Self { confinement, compiler, command, timeout, state, scratches: Pool::default(), _lock: lock })
    }

    /// Builds the project as it is on disk, with `overlay` laid over it. An earlier overlay is undone.
    pub fn build(&mut self, overlay: &[FileChange], monitor: &Monitor) -> Result<Build> {
        let overlays_others = overlay.iter().any(|it| !is_c(&it.file));
        // A build's own rules take up a list that has gained a header, just as they would in a fresh copy.
        let is_listed = |file: &str| {
            !makes_makefiles(&self.command)
                && overlay.iter().any(|it| it.file == file && lists::is_addition(it))
        };
        let files = overlay.iter().map(|it| it.file.as_str());
        let listed = BTreeSet::from_iter(files.clone().filter(|it| is_listed(it)));
        let is_incremental = |file: &str| is_c(file) || listed.contains(file);
        if overlays_others && self.state.was_built && !self.state.overlays_others {
            self.set_aside(files.clone().all(is_incremental))?;
        } else if !overlays_others && !self.state.was_built {
            self.take_spare()?;
        }
        let was_built = self.state.was_built;
        if !was_built {
            monitor.stage("Copying the project");
            self.state = State { recipe: std::mem::take(&mut self.state.recipe), ..State::default() };
            mirror::remove(&self.tree())?;
        }
        for folder in [self.confinement.tree(), self.confinement.tmp(), self.confinement.share()] {
            mirror::create_folders(&folder)?;
        }
        // A copy that is left half changed must not be trusted next time.
        mirror::remove(&self.confinement.home.join("state.json"))?;
        (self.state.was_built, self.state.overlays_others) = (false, overlays_others);
        let changed =
            mirror::sync(&self.confinement.root, &self.tree(), overlay, &mut self.state.files, monitor)?;
        self.state.stale.extend(changed);
        // Nothing tells what the build has made of any other kind of file.
        if was_built && !self.state.stale.iter().all(|file| is_incremental(file)) {
            return self.build(overlay, monitor);
        } else if was_built {
            let State { files, stale, aged, .. } = &mut self.state;
            aged.extend(products::invalidate(&self.confinement.tree(), files, stale)?);
        }
        self.state.was_built = was_built;
        self.save()?;
        if was_built && self.state.stale.is_empty() {
            return Ok(self.outcome(None));
        }

        let (copy, changed_files) = (&self.confinement.home, self.state.stale.len());
        let _span = tracing::info_span!("build", ?copy, changed_files).entered();
        monitor.stage("Building");
        let script = if was_built { without_configuring(&self.command) } else { self.command.clone() };
        let output = self.run(&Job::new(script, self.timeout), monitor)?;
        if output.succeeded() && std::mem::take(&mut self.state.aged).iter().any(|it| products::is_aged(it)) {
            tracing::info!("the build has kept a stale product, so it starts from nothing");
            self.state.was_built = false;
            return self.build(overlay, monitor);
        }
        let State { warnings, stale, .. } = &mut self.state;
        let names: BTreeSet<_> = stale.iter().map(|file| Path::new(file).file_name()).collect();
        warnings.retain(|warning| !names.contains(&Path::new(&warning.file).file_name()));
        warnings.extend(read_warnings(&output)?);
        if output.succeeded() {
            self.state.was_built = true;
            self.state.stale.clear();
        }
        self.save()?;
        Ok(self.outcome(Some(output).filter(|output| !output.succeeded())))
    }

    /// Keeps the built copy for after an overlay of other files than C, as undoing that takes a build from nothing.
    fn set_aside(&mut self, goes_on_with_it: bool) -> Result<()> {
        let [tree, state] = SPARE.map(|it| self.confinement.home.join(it));
        for old in [&self.confinement.home.join("state.json"), &state, &tree] {
            mirror::remove(old)?;
        }
        let text = serde_json::to_vec(&self.state)?;
        self.state.was_built = goes_on_with_it;
        if goes_on_with_it { mirror::copy_all(&self.tree(), &tree) } else { fs::rename(self.tree(), tree) }?;
        Ok(fs::write(state, text)?)
    }

    /// Goes back to the copy that was set aside, if there is one. It is then brought up to date like any other.
    fn take_spare(&mut self) -> Result<()> {
        let [tree, state] = SPARE.map(|it| self.confinement.home.join(it));
        let kept = fs::read(&state).ok().and_then(|it| serde_json::from_slice::<State>(&it).ok());
        mirror::remove(&state)?;
        if let Some(kept) = kept.filter(|it| it.recipe == self.state.recipe && tree.is_dir()) {
            mirror::remove(&self.confinement.home.join("state.json"))?;
            mirror::remove(&self.tree())?;
            fs::rename(&tree, self.tree())?;
            self.state = kept;
        }
        Ok(mirror::remove(&tree)?)
    }

    fn outcome(&self, failure: Option<Output>) -> Build {
        Build { failure, warnings: self.state.warnings.iter().cloned().collect() }
    }

    fn save(&self) -> Result<()> {
        Ok(fs::write(self.confinement.home.join("state.json"), serde_json::to_vec(&self.state)?)?)
    }

    /// Runs a command in the built copy itself, which keeps what it does. Workloads belong in a `Scratch`.
    pub fn run(&self, job: &Job, monitor: &Monitor) -> Result<Output> {
        self.confinement.start(job)?.finish(job.timeout, monitor)
    }

    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.confinement, &self.state.files, &self.scratches)
            .context("cannot clone the built copy")
    }

    /// Whether the last build has compiled the C file.
    pub fn compiles(&self, file: &str) -> bool {
        products::is_built_from(&self.tree(), file)
    }

    /// Whether the last build has written over the text that `change` gave its file.
    pub fn has_overwritten(&self, change: &FileChange) -> bool {
        let mut text = Vec::new();
        let read = disk::open(&self.tree().join(&change.file)).and_then(|mut it| it.read_to_end(&mut text));
        read.is_ok() && text != change.after()
    }

    /// Changes when a file of the project does, or the way in which it is built.
    pub fn stamp(&self, monitor: &Monitor) -> Result<String> {
        let files = mirror::list(&self.confinement.root, &self.tree(), monitor)?;
        Ok(digest(files.iter().flat_map(|(file, stamp)| [file, stamp]).chain([&self.state.recipe])))
    }

    /// A lasting folder that no command can see.
    pub fn folder(&self) -> &Path {
        &self.confinement.home
    }

    pub fn tree(&self) -> PathBuf {
        self.confinement.tree()
    }

    /// A lasting folder that every command can read, at `inside(tools())`.
    pub fn tools(&self) -> &Path {
        &self.confinement.tools
    }

    /// Where commands see what civguard sees at `path`.
    pub fn inside(&self, path: &Path) -> PathBuf {
        self.confinement.inside(path)
    }

    /// The real compiler, which adds no flags.
    pub fn compiler(&self) -> &Path {
        &self.compiler
    }
}

impl Build {
    /// Turns a failure into an error that shows the log.
    pub fn ensure_succeeded(&self) -> Result<()> {
        let Some(output) = &self.failure else { return Ok(()) };
        anyhow::bail!(
            "the `build` command under `[run]` {}; its output ends:\n{}",
            output.ending,
            output.log()
        )
    }
}

fn is_c(file: &str) -> bool {
    file.ends_with(".c") || file.ends_with(".h")
}

fn read_warnings(output: &Output) -> Result<Vec<Warning>> {
    let pattern = Regex::new(r"(?m)^(\S[^:\n]*):(\d+):(?:\d+:)? warning: (.*)$")?;
    let text = strip_ansi_escapes::strip([&output.stdout[..], b"\n", &output.stderr].concat());
    let text = String::from_utf8_lossy(&text);
    let found = pattern.captures_iter(&text).map(|it| it.extract().1);
    let warning = |[file, line, message]: [&str; 3]| {
        Some(Warning { file: file.into(), line: line.parse().ok()?, message: message.into() })
    };
    Ok(found.filter_map(warning).collect())
}

/// Whether the command has a step that reads each `Makefile.am`, and that an incremental build would leave out.
fn makes_makefiles(command: &str) -> bool {
    ["autoreconf", "automake", "autogen", "bootstrap", "buildconf"].iter().any(|it| command.contains(it))
}

/// A chain of `&&` without the steps that an edit to C files gives no reason to repeat.
fn without_configuring(command: &str) -> String {
    let steps: Option<Vec<_>> = command.split("&&").map(|step| Some((step, shlex::split(step)?))).collect();
    let Some(steps) = steps.filter(|_| !command.contains(['\n', ';', '|', '(', '{', '`'])) else {
        return command.into();
    };
    let configures = |words: &[String]| {
        let mut words = words.iter().skip_while(|word| word.contains('=') || *word == "sh" || *word == "env");
        let program = words.next().and_then(|word| word.rsplit('/').next()).unwrap_or_default();
        match program {
            "cmake" => {
                !words.any(|word| ["--build", "--install", "--workflow", "-E", "-P"].contains(&word.as_str()))
            }
            "meson" => words.next().is_some_and(|word| word == "setup"),
            _ => ["configure", "autoreconf", "autogen.sh", "bootstrap", "mkdir"].contains(&program),
        }
    };
    let last = steps.len() - 1;
    let kept = steps.iter().enumerate().filter(|(at, (_, words))| *at == last || !configures(words));
    kept.map(|(_, (step, _))| step.trim()).collect::<Vec<_>>().join(" && ")
}

#[cfg(test)]
mod tests {
    use super::without_configuring;

    #[test]
    fn only_plain_steps_that_configure_are_skipped() {
        for (command, again) in [
            ("autoreconf -i && A=b ./configure --x='y z' && make -j2", "make -j2"),
            ("mkdir b && cd b && cmake .. && cmake --build . && ./gen", "cd b && cmake --build . && ./gen"),
            ("meson setup b && meson compile -C b", "meson compile -C b"),
            ("./bootstrap", "./bootstrap"),
            ("./configure 'a && b' && make", "./configure 'a && b' && make"),
            ("./configure; make && make x", "./configure; make && make x"),
        ] {
            assert_eq!(without_configuring(command), again);
        }
    }
}
