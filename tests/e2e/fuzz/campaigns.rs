//! Seeds, jobs, shards, triage and interruption.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::{BUILD, Subject, tiny};
use crate::support::{Project, Ran};

/// Only the calls in the middle of its loop can crash it, and the systematic search leaves those out.
const DEEP: &str = "#include \"tiny.h\"\nint tiny_next(void);\nstatic char seen[8];\n\
    static void note(int step, int value) { if (step > 2 && step < 10 && value % 2) seen[step + 5] = 1; }\n\
    int main(void)\n{\n    for (int step = 0; step < 12; step++)\n        note(step, tiny_next());\n}\n";

#[test]
fn a_seed_gives_the_same_findings_at_any_number_of_jobs() {
    let subject = tiny(BUILD, "./app");
    subject.project.write("app.c", DEEP);
    subject.project.write("tiny.c", "int tiny_next(void) { return 0; }\n");
    let [one, three] = ["1", "3"].map(|jobs| {
        let campaign = subject.campaign("gcc", &format!("--runs 300 --seed 7 --jobs {jobs}"));
        assert_eq!(campaign["runs"], 300);
        subject.take_stored()
    });
    assert_eq!(one, three);
    for stored in one.values() {
        let [cause] = &stored["plan"]["alterations"].as_array().unwrap()[..] else { panic!("{stored:#}") };
        assert!(matches!(cause["call"].as_u64(), Some(0 | 4..=10)), "{stored:#}");
    }
}

#[test]
fn shards_divide_the_work_and_together_find_it_all() {
    let subject = Subject::of(Project::copy_of("tests/fixtures/fuzz/zoo"));
    subject.edit("app.c", "    lock();\n", "");
    let names = |arguments: &str| -> BTreeSet<String> {
        subject.campaign("gcc", &format!("--runs 70 {arguments}"));
        subject.take_stored().into_keys().collect()
    };
    let (whole, first, second) = (names(""), names("--shard 1/2"), names("--shard 2/2"));
    assert!(!first.is_subset(&second) && !second.is_subset(&first), "{first:?} {second:?}");
    assert!(whole.is_subset(&(&first | &second)), "{whole:?} {first:?} {second:?}");
}

#[test]
fn an_attacker_that_crashes_itself_is_no_finding() {
    let subject = tiny(BUILD, "./app");
    subject.project.write("tiny.c", "static int table[2];\nint tiny_open(void) { return 1; }\nint tiny_get(int at) { return table[at]; }\n");
    subject.project.write(
        "app.c",
        "int tiny_open(void), tiny_get(int);\nint main(void) { return tiny_get(tiny_open()); }\n",
    );
    let ran = subject.fuzz("--runs 30 --format json");
    assert_eq!(ran.status, Some(0), "{ran:?}");
    assert!(ran.json()["self_inflicted"].as_u64() > Some(0) && subject.stored().is_empty(), "{ran:?}");
}

#[test]
fn a_crash_that_does_not_come_again_is_marked() {
    // Shared memory lasts from one run to the next, and only the first altered run follows the pointer.
    let subject = tiny(BUILD, "./app");
    subject.edit("app.c", "#include <stdio.h>", "#include <stdio.h>\n#include <sys/stat.h>");
    let once = "const char *name = tiny_name();\n    \
        return (size_t)name == 0x414141410000 && !mkdir(\"/dev/shm/once\", 0700) && puts(name)";
    subject.edit("app.c", "return puts(tiny_name())", once);
    let ran = subject.fuzz("--runs 3 --jobs 1");
    assert!(ran.stdout.contains("1 crash was not reproduced"), "{ran:?}");
    assert!(subject.project.findings()[0]["notes"].to_string().contains("did not come again"));
}

fn is_running(mark: &str) -> bool {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|it| fs::read(it.path().join("cmdline")).ok());
    lines.into_iter().any(|line| String::from_utf8_lossy(&line).contains(mark))
}

fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(120), "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn an_interrupted_campaign_keeps_its_findings_and_leaves_no_process() {
    let mark = format!("9999.{}", std::process::id());
    let subject = tiny(BUILD, &format!("setsid sleep {mark} & ./app"));
    let child = subject.command("--time 9999").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let store = subject.project.root().join(".civguard/findings");
    let is_finding = |entry: fs::DirEntry| entry.path().extension().is_some();
    wait_until("a finding", || fs::read_dir(&store).into_iter().flatten().flatten().any(is_finding));
    assert!(is_running(&mark));
    assert!(
        Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert!(ran.status == Some(1) && ran.stdout.contains("1 finding from 1 crash"), "{ran:?}");
    wait_until("the end of all processes", || !is_running(&mark));
}

#[test]
fn a_stored_crash_stays_with_its_call_when_lines_move() {
    let subject = tiny(BUILD, "./app");
    let app = |padding: &str| {
        format!(
            "#include <stdio.h>\n#include \"tiny.h\"\nstatic void show(const char *text) {{ puts(text); }}\n\
             int main(int count, char **words)\n{{\n{padding}    if (count > 5)\n        show(tiny_name());\n    \
             if (count > 0)\n        show(tiny_name());\n    return !words;\n}}\n"
        )
    };
    subject.project.write("app.c", app(""));
    subject.campaign("gcc", "--runs 20 --no-decoys");
    let crash = || {
        let checked = subject.project.civguard(&["check", "--only", "fuzzer", "--format", "json"]).json();
        let [finding] = &checked["findings"].as_array().unwrap()[..] else { panic!("{checked:#}") };
        (finding["id"].clone(), finding["boundary"]["line"].as_u64().unwrap())
    };
    let (id, line) = crash();
    // The call that did not crash comes to stand on the very line of the one that did.
    subject.project.write("app.c", app("    count++;\n    count--;\n"));
    assert_eq!(crash(), (id, line + 2));
}
