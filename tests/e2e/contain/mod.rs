//! `civguard contain`, and the C that it writes, against the real kernel.

mod enforce;
mod kernels;
mod learn;
mod locate;
mod runtime;

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{BINARY, Project, Ran};

const NOBODY: u32 = 65534;
const HEADER: &str = "src/contained_note_render.h";
const STRICT: &str = "-O2 -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
    -Wdeclaration-after-statement -pedantic -Werror";

/// A project, with a cache of its own.
pub struct Subject {
    pub project: Project,
    cache: TempDir,
}

impl Subject {
    pub fn notes() -> Self {
        Self { project: Project::copy_of("examples/notes"), cache: tempfile::tempdir().unwrap() }
    }

    /// `app.c` and `lib.c`, whose functions that start with `lib_` are not trusted.
    fn of(app: &str, library: &str, workload: &str) -> Self {
        let policy = format!(
            "[[compartment]]\nname = \"lib\"\nmodel = \"sandbox\"\ninterface = [\"lib_*\"]\nsources = [\"lib.c\"]\n\
             [run]\nbuild = \"make\"\nworkload = {workload:?}\n"
        );
        // It does not know of the headers.
        let make = "app: app.c lib.c\n\t$(CC) $(CFLAGS) -pthread -o $@ app.c lib.c\n";
        let files = [("civguard.toml", &*policy), ("Makefile", make), ("app.c", app), ("lib.c", library)];
        Self { project: Project::new(&files), cache: tempfile::tempdir().unwrap() }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments).current_dir(self.project.root()).env("XDG_CACHE_HOME", self.cache.path());
        command
            .env("XDG_CONFIG_HOME", self.cache.path())
            .envs(crate::model::VARIABLES.map(|name| (name, "")));
        command
    }

    fn civguard(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    fn try_contain(&self, arguments: &[&str]) -> Ran {
        self.civguard(&[&["contain", "--apply"], arguments].concat())
    }

    /// What it says.
    #[track_caller]
    fn contain(&self, arguments: &[&str]) -> String {
        let ran = self.try_contain(arguments);
        assert_eq!(ran.status, Some(0), "{ran:?}");
        ran.stderr
    }

    /// The findings of a campaign in which nothing crashed.
    pub fn decoys(&self, arguments: &[&str]) -> Vec<Value> {
        let campaign = self.civguard(&[&["fuzz", "--format", "json"], arguments].concat()).json();
        campaign["findings"].as_array().unwrap().iter().filter(|it| it["error"] == "decoy").cloned().collect()
    }

    #[track_caller]
    fn make(&self, compiler: &str, flags: &str) {
        let made = self.project.exec("make", &["-B", &format!("CC={compiler}"), &format!("CFLAGS={flags}")]);
        assert_eq!(made.status, Some(0), "{made:?}");
    }

    /// Runs one of the project's programs as an ordinary user who may write to the project.
    fn run(&self, program: &str, arguments: &[&str]) -> Ran {
        let root = self.project.root();
        std::fs::set_permissions(root, std::fs::Permissions::from_mode(0o777)).unwrap();
        let mut command = Command::new("timeout");
        if root.metadata().unwrap().uid() == 0 {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(["-sKILL", "60", program]).args(arguments).current_dir(root).output().unwrap().into()
    }

    /// Renders a note, and then an honest one.
    fn show(&self, note: &str) -> Ran {
        self.project.write("notes/given", note);
        self.run("./show", &["notes/given", "notes/sunday"])
    }

    #[track_caller]
    fn replace(&self, file: &str, old: &str, new: &str) {
        let text = self.project.read(file);
        assert!(text.contains(old), "{text}");
        self.project.write(file, text.replace(old, new));
    }
}

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[track_caller]
fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "`{words}` is not in:\n{text}");
}
