//! Template fixes. Each file in `tests/cases/fixes/` is a program that crashes when its library lies.
//!
//! A case is built and attacked, and its real reports are fixed at the site and at the boundary. Each result
//! has to compile without a warning, read as guarded, leave static analysis quiet, outlive every hostile value
//! without a leak, and act as before when the library is honest. The diffs are kept in the `.snap` file beside the case.
//!
//! A comment that starts with `// policy:`, `// arguments:` or `// flags:` adds to the policy, to the
//! command line of `civguard fix`, or to that of the compilers. With `// evidence: static` the reports are
//! withheld, and what static analysis finds is fixed: it has to fall silent only if no attack is left.
//! With `// refusal: none` the patch makes the value harmless, so the program need not fail.
//! `CASE=word` runs only the cases whose name holds the word, and
//! `INSTA_UPDATE=always` rewrites their diffs.

mod failures;
mod lists;
mod platforms;
mod program;
mod saving;
mod statics;

use std::fs;
use std::panic::catch_unwind;

use rayon::prelude::*;
use serde_json::Value;

use self::program::{APP, Program, VARIANTS, figure};
use crate::support::{Project, repository};

/// The exit status of `civguard_fail`.
const STOPPED: i32 = 70;
const CASES: &str = "tests/cases/fixes";

struct Case {
    text: String,
    reports: Vec<String>,
    honest_output: String,
    crossings: usize,
    /// The crossings whose first hostile value crashes the case.
    crashing: Vec<usize>,
}

impl Case {
    fn record(name: &str) -> Self {
        let text = fs::read_to_string(repository(CASES).join(name).with_extension("c")).unwrap();
        let mut case = Self {
            text,
            reports: Vec::new(),
            honest_output: String::new(),
            crossings: 0,
            crashing: Vec::new(),
        };
        let program = Program::build(&case.project(), &case.words("flags"));
        let honest = program.attack(0, 0);
        (case.crossings, case.honest_output) = (figure(&honest, "crossings"), honest.stdout);
        let logs = (1..=case.crossings).map(|crossing| (crossing, program.attack(crossing, 0).stderr));
        (case.crashing, case.reports) =
            logs.filter(|(_, log)| log.contains("ERROR: AddressSanitizer")).unzip();
        assert!(!case.reports.is_empty(), "no attack crashes it");
        case
    }

    fn settings(&self, key: &str) -> impl Iterator<Item = &str> {
        self.text
            .lines()
            .filter_map(move |line| line.strip_prefix("// ")?.strip_prefix(key)?.strip_prefix(": "))
    }

    fn words(&self, key: &str) -> Vec<&str> {
        self.settings(key).flat_map(str::split_whitespace).collect()
    }

    fn is_static(&self) -> bool {
        self.words("evidence") == ["static"]
    }

    fn findings(&self, project: &Project) -> Vec<Value> {
        let only = if self.is_static() { "static" } else { "fuzzer" };
        let checked = project.civguard(&["check", "--only", only, "--format", "json"]).json();
        let can_crash = |it: &&Value| it["evidence"] == "fuzzer" || it["gap"] != "only-mapped";
        checked["findings"].as_array().unwrap().iter().filter(can_crash).cloned().collect()
    }

    fn project(&self) -> Project {
        let project = Project::copy_of("tests/e2e/fixes/project");
        let policy = self.settings("policy").fold(project.read("civguard.toml"), |all, it| all + it + "\n");
        project.write("civguard.toml", policy);
        project.write(APP, &self.text);
        fs::create_dir_all(project.root().join("crashes")).unwrap();
        for (index, report) in self.reports.iter().enumerate().filter(|_| !self.is_static()) {
            project.write(&format!("crashes/{index}.log"), report);
        }
        project
    }

    /// Applies the fixes for all findings, and returns what `fix` printed.
    fn fix(&self, project: &Project, at: &str) -> Value {
        let ids: Vec<_> =
            self.findings(project).iter().map(|it| it["id"].as_str().unwrap().to_owned()).collect();
        assert!(!ids.is_empty(), "nothing is found");
        let ids = ids.join(",");
        let command = ["fix", "--id", &ids, "--at", at, "--no-verify", "--apply", "--format", "json"];
        project.civguard(&[&command[..], &self.words("arguments")].concat()).json()
    }

    /// The diff, or why there is none.
    fn prove(&self, at: &str) -> String {
        let project = self.project();
        let fixed = self.fix(&project, at);
        let reasons = fixed["results"].as_array().unwrap().iter().filter_map(|it| it["reason"].as_str());
        let refusals: String = reasons.map(|reason| format!("No patch: {reason}\n")).collect();
        let patched = project.read(APP);
        let diff = similar::TextDiff::from_lines(&self.text, &patched);
        let shown = diff.unified_diff().context_radius(2).to_string() + &refusals;
        let statuses: Vec<_> = self.findings(&project).iter().map(|it| it["status"].clone()).collect();
        assert_eq!(statuses.iter().all(|it| it == "guarded"), refusals.is_empty(), "{statuses:?}\n{shown}");
        if patched == self.text {
            return shown;
        }
        let program = Program::build(&project, &self.words("flags"));
        let honest = program.attack(0, 0);
        assert_eq!(honest.stdout, self.honest_output, "an honest run has changed:\n{shown}");
        if refusals.is_empty() {
            // A static finding is gone once it is guarded.
            assert_eq!(statuses.is_empty(), self.is_static(), "{shown}");
            // A double fetch is a weakness of its own, of which a crash says nothing.
            let left = project
                .crashing_static_findings()
                .into_iter()
                .filter(|it| self.is_static() || it["gap"] != "refetched");
            let left: Vec<_> = left.map(|it| it["site"].to_string()).collect();
            assert!(left.is_empty(), "static analysis still finds {left:?}:\n{shown}");
            for (crossing, variant) in (1..=self.crossings).flat_map(|it| (0..VARIANTS).map(move |n| (it, n)))
            {
                let ran = program.attack(crossing, variant);
                assert!(!ran.stderr.contains("Sanitizer"), "variant {variant}: {}\n{shown}", ran.stderr);
                if ran.status == Some(STOPPED) {
                    assert!(ran.stderr.starts_with("invalid "), "{ran:?}\n{shown}");
                } else {
                    assert_eq!(figure(&ran, "blocks"), figure(&honest, "blocks"), "it leaks:\n{shown}");
                }
                // The first value of each kind is one that no guard lets pass.
                let is_refused = variant == 0
                    && self.crashing.contains(&crossing)
                    && !self.words("refusal").contains(&"none");
                assert!(
                    !is_refused || ran.status != Some(0) || ran.stderr.contains("invalid"),
                    "a refusal passes for success:\n{shown}"
                );
            }
        }
        shown
    }
}

fn check(name: &str) {
    let case = Case::record(name);
    let (site, boundary) = (case.prove("site"), case.prove("boundary"));
    let shown = if site == boundary {
        format!("At the site and at the boundary:\n{site}")
    } else {
        format!("At the site:\n{site}\nAt the boundary:\n{boundary}")
    };
    insta::with_settings!({snapshot_path => "../../cases/fixes", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, shown);
    });
}

#[test]
fn every_case_is_fixed_and_outlives_the_attack() {
    let wanted = std::env::var("CASE").unwrap_or_default();
    let files =
        fs::read_dir(repository(CASES)).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = files.filter_map(|it| Some(it.strip_suffix(".c")?.to_owned())).collect();
    names.retain(|name| wanted.split(',').any(|word| name.contains(word)));
    assert!(!names.is_empty());
    let fails = |name: &String| {
        catch_unwind(|| check(name)).inspect_err(|_| eprintln!("The case above is {name}.\n")).is_err()
    };
    let failed: Vec<_> = names.into_par_iter().filter(fails).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn a_field_is_not_guarded_in_another_struct_that_has_its_name() {
    let project = Project::new(&[
        (
            "civguard.toml",
            "[[compartment]]\nname = \"box\"\nmodel = \"sandbox\"\ninterface = [\"box_*\"]\nsources = [\"box.c\"]\n\
             [run]\nbuild = \"cc -o app app.c box.c\"\nworkload = \"./app\"\n",
        ),
        (
            "box.h",
            "struct item { char *name; };\nstruct box { struct item *item; char *name; };\nvoid box_fill(struct box *box);\n",
        ),
        (
            "box.c",
            "#include \"box.h\"\nstatic struct item item = {\"a\"};\nvoid box_fill(struct box *box) { box->item = &item; }\n",
        ),
        (
            "app.c",
            "#include <stdio.h>\n#include \"box.h\"\nint main(void)\n{\n    struct box box = {0, 0};\n\n    \
             box_fill(&box);\n    puts(box.item->name);\n    return 0;\n}\n",
        ),
    ]);
    assert_eq!(project.civguard(&["fuzz", "--runs", "40"]).status, Some(1));
    let findings = project.findings();
    let name =
        findings.iter().find(|it| it["evidence"] == "fuzzer" && it["carrier"]["field"] == "name").unwrap();
    let ran =
        project.civguard(&["fix", "--id", name["id"].as_str().unwrap(), "--at", "boundary", "--no-verify"]);
    assert!(ran.stdout.is_empty() && ran.stderr.contains("No variable holds"), "{ran:?}");
}
