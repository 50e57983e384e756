//! What a change makes the workspace redo. Files are changed behind its back to show what it does not read again.

use std::fs;

use super::*;

const POLICY: &str = r#"[[compartment]]
name = "lib"
model = "sandbox"
interface = ["lib_*"]
[findings]
paths = ["logs"]
"#;
const SOURCE: &str = "int *lib_get(void);\nint main(void)\n{\n\tint *p = lib_get();\n\treturn *p;\n}\n";
const LOG: &str = "\
==7==ERROR: AddressSanitizer: SEGV on unknown address 0x000000100000 (pc 0x550000001200 bp 0x1 sp 0x2 T0)
==7==The signal is caused by a READ memory access.
    #0 0x550000001200 in main /build/main.c:5:9

SUMMARY: AddressSanitizer: SEGV /build/main.c:5:9 in main
";

struct Fixture {
    folder: tempfile::TempDir,
    workspace: Workspace,
}

impl Fixture {
    fn new(policy: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().to_path_buf();
        let workspace =
            Workspace::new(Options { policy: root.join(policy::FILE_NAME), root, findings: Vec::new() })
                .only(Some(Evidence::Fuzzer));
        let mut fixture = Self { folder, workspace };
        for (file, text) in [(policy::FILE_NAME, policy), ("main.c", SOURCE), ("logs/a.log", LOG)] {
            fixture.write(file, text);
        }
        fixture.workspace.snapshot();
        fixture
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn edit(&mut self, file: &str, text: &str) {
        self.workspace.set_text(&self.path(file), Some(text.as_bytes().into()));
    }

    fn notify(&mut self, file: &str) -> bool {
        self.workspace.changed_on_disk(&self.path(file))
    }

    /// The lines of the sites, and the number of problems.
    fn state(&mut self) -> (Vec<u32>, usize) {
        let snapshot = self.workspace.snapshot();
        (
            snapshot.findings.iter().map(|it| it.site.as_ref().map_or(0, |site| site.line)).collect(),
            snapshot.problems.len(),
        )
    }
}

#[test]
fn a_source_edit_reads_no_report_and_judges_no_pattern() {
    let mut project = Fixture::new(POLICY);
    fs::remove_dir_all(project.path("logs")).unwrap();
    project.edit("main.c", &format!("\n{}", SOURCE.replace("lib_get", "other_get")));
    assert_eq!(project.state(), (vec![6], 0));
    project.workspace.set_text(&project.path("main.c"), None);
    assert_eq!(project.state(), (vec![5], 0));
    assert!(project.notify("logs"));
    assert_eq!(project.state(), (vec![], 1));
}

#[test]
fn a_policy_edit_reads_reports_only_for_new_paths() {
    let mut project = Fixture::new(POLICY);
    fs::remove_file(project.path("logs/a.log")).unwrap();
    project.edit(policy::FILE_NAME, &POLICY.replace("\"lib\"", "\"renamed\""));
    assert_eq!(project.workspace.snapshot().findings[0].attacker.as_deref(), Some("renamed"));
    project.edit(policy::FILE_NAME, &POLICY.replace("logs", "elsewhere"));
    assert_eq!(project.state(), (vec![], 1));
    assert!(project.workspace.snapshot().evidence_paths.contains(&project.path("elsewhere")));
}

#[test]
fn findings_outlast_a_broken_policy_but_not_a_removed_one() {
    let mut project = Fixture::new(POLICY);
    project.edit(policy::FILE_NAME, &POLICY.replace("sandbox", "sandb"));
    project.edit("main.c", &format!("\n{SOURCE}"));
    assert_eq!(project.state(), (vec![6], 1));
    project.workspace.set_text(&project.path(policy::FILE_NAME), None);
    assert_eq!(project.state(), (vec![6], 0));
    fs::remove_file(project.path(policy::FILE_NAME)).unwrap();
    assert!(project.notify(policy::FILE_NAME));
    assert_eq!(project.state(), (vec![], 1));
}

#[test]
fn unsaved_text_outlasts_the_disk_and_new_settings() {
    let mut project = Fixture::new(POLICY);
    project.edit("main.c", &format!("\n{SOURCE}"));
    project.edit(policy::FILE_NAME, &format!("{POLICY}[c]\ndefines = [\"A\"]\n"));
    assert_eq!(project.state(), (vec![6], 0));
    project.write("main.c", &format!("\n\n{SOURCE}"));
    assert!(!project.notify("main.c"));
    assert_eq!(project.state(), (vec![6], 0));
}

#[test]
fn a_glob_sees_new_reports_and_nothing_else() {
    let mut project = Fixture::new(&POLICY.replace("\"logs\"", "\"run*/*.log\""));
    assert_eq!(project.state(), (vec![], 1));
    for file in ["main.o", "logs/b.log", "run1/notes.txt"] {
        project.write(file, LOG);
        assert!(!project.notify(file), "{file}");
    }
    project.write("run1/a.log", LOG);
    assert!(project.notify("run1/a.log"));
    assert_eq!(project.state(), (vec![5], 0));
}

#[test]
fn folders_that_come_and_go_are_noticed() {
    let mut project = Fixture::new(&POLICY.replace("[findings]", "sources = [\"vendor\"]\n[findings]"));
    assert_eq!(project.state(), (vec![5], 1));
    project.write("vendor/lib.c", "int lib_other;\n");
    assert!(project.notify("vendor"));
    assert_eq!(project.state(), (vec![5], 0));
    fs::remove_dir_all(project.path("vendor")).unwrap();
    assert!(project.notify("vendor"));
    assert_eq!(project.state(), (vec![5], 1));
}

#[test]
fn a_large_project_reads_its_reports_after_the_first_snapshot() {
    let mut project = Fixture::new(POLICY);
    (0..41).for_each(|index| project.write(&format!("other{index}.c"), ""));
    let (wake, woken) = std::sync::mpsc::channel();
    project.workspace =
        Workspace::new(project.workspace.options.clone()).in_background(Arc::new(move || _ = wake.send(())));
    let first = project.workspace.snapshot();
    assert!(first.lacks_crashes && first.problems.is_empty() && project.workspace.crashes().is_empty());

    project.write("logs/a.log", &LOG.replace("READ", "WRITE"));
    while project.workspace.snapshot().lacks_crashes {
        woken.recv().unwrap();
        project.workspace.catch_up();
    }
    assert_eq!(project.workspace.crashes()[0].access, Some(crate::finding::Access::Write));
    assert_eq!(project.workspace.snapshot().findings[0].evidence, Evidence::Fuzzer);
}
