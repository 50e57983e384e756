//! `kill -9` and a full disk. strace delivers the signal at each step of a write, and the disk is a small tmpfs.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::project;
use crate::fuzz::{BUILD, tiny};
use crate::support::{BINARY, Project, Ran};

const APPLY: &str = "fix --all --no-verify --apply";
const RENAMES: &str = "/^rename(at)?$";
/// What a command leaves of itself while it writes.
const DRAFT: &str = ".civguard-";

type Files = BTreeMap<String, Vec<u8>>;

/// Its patch changes two files, and adds a header.
fn unpatched() -> Project {
    let project = Project::new(&[]);
    project.write("civguard.toml", super::POLICY);
    for name in ["one", "two"] {
        let text = format!(
            "char *lib_name(void);\nint {name}(void)\n{{\n    char *name = lib_name();\n    return *name;\n}}\n"
        );
        project.write(&format!("{name}/{name}.c"), text);
    }
    project
}

fn run(project: &Project, arguments: &str) -> Ran {
    project.civguard(&Vec::from_iter(arguments.split(' ')))
}

fn patched() -> Files {
    let project = unpatched();
    run(&project, APPLY);
    let (before, after) = (unpatched().files(), project.files());
    assert_eq!(after.iter().filter(|(file, text)| before.get(*file) != Some(text)).count(), 3);
    after
}

fn without_drafts(mut files: Files) -> Files {
    files.retain(|file, _| !file.contains(DRAFT));
    files
}

/// Whether the command was killed, as it made the call for the `nth` time.
fn killed(project: &Project, cache: &Project, call: &str, nth: usize, arguments: &str) -> bool {
    let strace = format!("strace -o /dev/null -e 'trace={call}' -e 'inject={call}:signal=KILL:when={nth}'");
    let script =
        format!("XDG_CACHE_HOME='{}' {strace} '{BINARY}' {arguments}; exit $?", cache.root().display());
    let ran = project.exec("sh", &["-c", &script]);
    assert!(matches!(ran.status, Some(0 | 1 | 137)), "{ran:?}");
    ran.status == Some(137)
}

#[test]
fn a_patch_that_is_killed_at_any_step_is_finished_by_the_next() {
    let (before, after, cache) = (unpatched().files(), patched(), Project::new(&[]));
    let mut times_between_files = 0;
    for call in ["write", "fsync", RENAMES, "renameat2", "/^unlink"] {
        for nth in 1.. {
            let project = unpatched();
            if !killed(&project, &cache, call, nth, APPLY) {
                assert!(nth > 1, "{call} is never called");
                break;
            }
            let now = without_drafts(project.files());
            for (file, text) in &now {
                assert!([before.get(file), after.get(file)].contains(&Some(text)), "{file}, at {call} {nth}");
            }
            if now != before && now != after {
                times_between_files += 1;
                assert!(run(&project, "check").stderr.contains("a patch was interrupted"));
            }
            run(&project, APPLY);
            assert!(project.files() == after, "at {call} {nth}: {:?}", project.files().keys());
        }
    }
    assert_eq!(times_between_files, 2);
}

#[test]
fn an_interrupted_patch_is_not_finished_over_an_edit() {
    let project = unpatched();
    assert!(killed(&project, &Project::new(&[]), RENAMES, 2, APPLY));
    let after = patched();
    let files = without_drafts(project.files());
    let last = after.keys().find(|file| files.get(*file) != after.get(*file)).unwrap();
    project.write(last, "/* mine */\n");
    let ran = run(&project, APPLY);
    assert!(ran.stderr.contains(&format!("`{last}` has changed")), "{ran:?}");
    assert_eq!(project.read(last), "/* mine */\n");
    assert!(project.files().keys().eq(after.keys()));
}

/// Runs a command on a disk that holds the project and has `pages` to spare. Returns what is left there.
fn on_small_disk(project: &Project, cache: &Path, pages: usize, arguments: &str) -> (Ran, Project) {
    let (disk, left) = (Project::new(&[]), Project::new(&[]));
    let script = format!(
        "mount -t tmpfs -o size=1m none \"$1\" && cp -R . \"$1/project\" && cd \"$1/project\" || exit 9
        cat /dev/zero >../filler 2>/dev/null; truncate -s -{} ../filler
        XDG_CACHE_HOME=$(realpath \"$3\") \"$0\" {arguments}; status=$?
        cp -R . \"$2\"; exit $status",
        pages * 4096
    );
    let [disk_path, left_path, cache] = [disk.root(), left.root(), cache].map(|it| it.to_str().unwrap());
    let arguments = ["--map-root-user", "--mount", "sh", "-c", &script, BINARY, disk_path, left_path, cache];
    (project.exec("unshare", &arguments), left)
}

#[test]
fn a_full_disk_takes_a_patch_whole_or_not_at_all() {
    let (project, after, cache) = (unpatched(), patched(), Project::new(&[]));
    for pages in 0.. {
        let (ran, left) = on_small_disk(&project, cache.root(), pages, APPLY);
        if ran.status != Some(2) {
            assert!(pages > 3 && left.files() == after, "{ran:?}");
            break;
        }
        assert!(ran.stderr.contains("not applied") && ran.stderr.contains("No space left"), "{ran:?}");
        assert!(left.files() == project.files(), "{:?}", left.files().keys());
    }
}

#[test]
fn a_full_disk_leaves_the_baseline_as_it_was() {
    let project = project();
    let update = "check --baseline baseline.json --update-baseline";
    run(&project, update);
    let (ran, left) = on_small_disk(&project, Project::new(&[]).root(), 0, update);
    assert_eq!((ran.status, left.files()), (Some(2), project.files()));
}

const FUZZ: &str = "fuzz --runs 12 --jobs 1";

/// A program with two findings.
fn twice_trusting() -> Project {
    let project = tiny(BUILD, "./app").project;
    project.write(
        "tiny.c",
        "const char *tiny_name(void) { return \"a\"; }\nconst char *tiny_kind(void) { return \"b\"; }\n",
    );
    project.write(
        "app.c",
        "const char *tiny_name(void), *tiny_kind(void);\nint main(void)\n{\n    \
         int name = *tiny_name();\n    return name == *tiny_kind();\n}\n",
    );
    project
}

fn entries_with_a_crash(project: &Project) -> Vec<Value> {
    let ran = run(project, "check --only fuzzer --format json");
    assert_eq!(ran.stderr, "");
    ran.json()["findings"].as_array().unwrap().iter().map(|it| it["entry"].clone()).collect()
}

#[test]
fn a_campaign_that_is_killed_keeps_its_findings_and_can_be_run_again() {
    let (project, cache) = (twice_trusting(), Project::new(&[]));
    // Only what is written to the project is synced: here, the second finding is half stored.
    assert!(killed(&project, &cache, "fsync", 2, FUZZ));
    assert_eq!(entries_with_a_crash(&project).len(), 1);
    assert!(!killed(&project, &cache, "fsync", 99, FUZZ));
    assert_eq!(entries_with_a_crash(&project), ["tiny_name", "tiny_kind"]);
}

#[test]
fn a_finding_that_a_full_disk_cannot_take_is_printed() {
    let (ran, left) = on_small_disk(&twice_trusting(), Project::new(&[]).root(), 1, FUZZ);
    assert!(ran.status == Some(2) && ran.stderr.contains("No space left"), "{ran:?}");
    assert_eq!(entries_with_a_crash(&left).len(), 1);
    let printed = ran.stderr.split("save this as that file: ").nth(1).unwrap();
    let printed = serde_json::Deserializer::from_str(printed).into_iter::<Value>().next().unwrap().unwrap();
    left.write(".civguard/findings/saved.json", printed.to_string());
    assert_eq!(entries_with_a_crash(&left), ["tiny_name", "tiny_kind"]);
}

#[test]
fn a_full_disk_under_the_cache_is_named() {
    let (ran, _) = on_small_disk(&twice_trusting(), Path::new("../cache"), 16, FUZZ);
    assert!(ran.status == Some(2) && ran.stderr.contains("is nearly full"), "{ran:?}");
}
