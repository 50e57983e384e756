//! What must hold for any input to a parser. `tests/fuzz/guided` links this to libFuzzer, which brings its own `main`.
//! A form feed parts an input that stands for several texts.

#![cfg_attr(fuzzing, no_main)]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use civguard::analysis::{self, Extent, Summaries};
use civguard::c::Program;
use civguard::finding::{Effort, FileChange, Finding, Strategy};
use civguard::fix::{Consultation, FixOptions, FixRequest};
use civguard::llm::{CancellationToken, Watch};
use civguard::policy::{self, Policy};
use civguard::repair::llm::Author;
use civguard::report::{self, Terminal};
use civguard::runner::Monitor;
use civguard::text::Text;
use civguard::workspace::{Options, Snapshot, Workspace};
use civguard::{evidence, verify};

const POLICY: &str = r#"
[[compartment]]
name = "pix"
model = "sandbox"
interface = ["pix_*"]
[[compartment]]
name = "vault"
model = "safebox"
interface = ["vault_*"]
sources = ["vault.c"]
"#;
const HEADER: &[u8] = include_bytes!("../e2e/fixes/project/lib/pix.h");
const CRASH_FILES: [&str; 6] = [
    "crash0/minimal/app.log",
    "crash0/minimal/input.log",
    "crash0/minimal/mappings.txt",
    "crash0/crash_info.txt",
    "crash0/crash_trace.txt",
    "crash0/instrumented_functions.txt",
];

/// Each returns how many results the input gave.
type Target = fn(&[u8]) -> usize;
const TARGETS: [(&str, Target); 8] = [
    ("sources", sources),
    ("edits", edits),
    ("drift", drift),
    ("reports", reports),
    ("conffuzz", conffuzz),
    ("policies", policies),
    ("diffs", diffs),
    ("replies", replies),
];

static EXAMPLE: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/thumbnail"));
static THUMBNAIL: LazyLock<Arc<Snapshot>> = LazyLock::new(|| workspace(&EXAMPLE).snapshot());

/// C is analysed, shown and fixed.
fn sources(input: &[u8]) -> usize {
    let folder = tempfile::tempdir().unwrap();
    let mut workspace = workspace(folder.path());
    let fixed = [(policy::FILE_NAME, POLICY.as_bytes()), ("pix.h", HEADER)];
    for (file, text) in fixed.into_iter().chain(["main.c", "vault.c", "main.h"].into_iter().zip(parts(input)))
    {
        workspace.set_text(&folder.path().join(file), Some(text.into()));
    }
    show_and_fix(workspace)
}

/// The parts are what is before an edit, what it removes, what it adds, and what is after it. What was kept from
/// the old text must not change the new one's findings.
fn edits(input: &[u8]) -> usize {
    let [head, old, new, tail] = parts(input).collect::<Vec<_>>()[..] else { return 0 };
    let (folder, policy) = (tempfile::tempdir().unwrap(), policy::read(POLICY.as_bytes()).0);
    let with = |mut program: Program, middle| {
        program.set_text("main.c", Some([head, middle, tail].concat().into()));
        program
    };
    let blank = || {
        let mut program = Program::new(folder.path(), &Default::default());
        program.set_text("pix.h", Some(HEADER.into()));
        program
    };
    let analyse = |program: &Program, summaries: &mut Summaries| {
        analysis::static_findings(program, &policy, summaries, &Extent::default())
    };
    let interim = |program: &Program, summaries: &Summaries, earlier| {
        let findings = analysis::interim_findings(program, &policy, summaries, earlier, &["main.c"]);
        assert_placed(&findings, &|file| program.text(file));
    };

    let (before, mut summaries) = (with(blank(), old), Summaries::default());
    interim(&before, &summaries, None);
    let earlier = (before.unparsed(), analyse(&before, &mut summaries));
    let after = with(before, new);
    drop(summaries.take_edited(&after));
    interim(&after, &summaries, Some(&earlier));
    let findings = analyse(&after, &mut summaries);
    assert_eq!(findings, analyse(&with(blank(), new), &mut Summaries::default()));
    findings.len()
}

/// The example's crashes are placed in another text of its main file.
fn drift(input: &[u8]) -> usize {
    let mut workspace = workspace(&EXAMPLE);
    workspace.set_text(&EXAMPLE.join("src/main.c"), Some(input.into()));
    show_and_fix(workspace)
}

/// A log, SARIF, a stored finding or an archive.
fn reports(input: &[u8]) -> usize {
    place([("report.json", input)])
}

fn conffuzz(input: &[u8]) -> usize {
    place(CRASH_FILES.into_iter().zip(parts(input)))
}

fn policies(input: &[u8]) -> usize {
    let (policy, mistakes) = policy::read(input);
    assert!(mistakes.iter().all(|it| it.span.start <= it.span.end && it.span.end as usize <= input.len()));
    policy.compartments.len()
}

fn diffs(input: &[u8]) -> usize {
    let changes =
        verify::read_patch(input, &EXAMPLE, &|file| THUMBNAIL.text(file.as_ref())).unwrap_or_default();
    assert_diff_applies(&changes, &THUMBNAIL);
    changes.len()
}

fn replies(input: &[u8]) -> usize {
    let finding = THUMBNAIL.findings.iter().find(|it| it.entry.as_deref() == Some("pix_format")).unwrap();
    let watch = Watch { progress: &drop, cancel: &CancellationToken::new() };
    let consultation =
        Consultation { author: Author::Saved(&String::from_utf8_lossy(input)), at: None, watch };
    let accepted = THUMBNAIL.consult(finding, &consultation, &mut |_| Ok(()), &mut Effort::default());
    accepted.into_iter().inspect(|it| assert_diff_applies(&it.patch.files, &THUMBNAIL)).count()
}

fn parts(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.split(|&byte| byte == b'\x0c')
}

fn workspace(root: &Path) -> Workspace {
    Workspace::new(Options { root: root.into(), policy: root.join(policy::FILE_NAME), findings: Vec::new() })
}

/// Reads the files of a folder, and places their crashes in the example.
fn place<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> usize {
    static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::new(&EXAMPLE, &Default::default()));
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir_all(folder.path().join("crash0/minimal")).unwrap();
    for (file, text) in files {
        fs::write(folder.path().join(file), text).unwrap();
    }
    let reports =
        evidence::read(&EXAMPLE, &evidence::Paths::named([folder.path().into()]), &Default::default());
    let policy: &Policy = THUMBNAIL.policy().unwrap();
    let findings = analysis::findings(&PROGRAM, policy, &reports.crashes);
    show(&findings, &THUMBNAIL);
    findings.iter().filter(|it| it.site.is_some()).count()
}

fn show(findings: &[Finding], snapshot: &Snapshot) {
    assert_placed(findings, &|file| snapshot.text(file.as_ref()));
    let root = &snapshot.root;
    let terminal = Terminal { root, here: root, text: &|file| snapshot.text(file), colour: false };
    let mut text = terminal.findings(findings, snapshot.coverage.as_ref(), true);
    text.extend(snapshot.problems.iter().map(|it| terminal.problem(it)));
    text.extend(findings.iter().map(|it| terminal.explanation(it)));
    assert!(!text.contains('\x1b'), "an input drives the terminal");
    findings.iter().for_each(|it| drop(report::markdown(it)));
    report::sarif(root, findings, &snapshot.problems, snapshot.coverage.as_ref());
}

fn show_and_fix(mut workspace: Workspace) -> usize {
    let snapshot = workspace.snapshot();
    show(&snapshot.findings, &snapshot);
    // Each fix analyses the project again.
    let few = Vec::from_iter(snapshot.findings.iter().take(3));
    for finding in &few {
        let _ = snapshot.prompt(finding, None, 8000);
        for strategy in [Strategy::Site, Strategy::Boundary] {
            let _ = snapshot.sketch(finding, strategy);
            let _ = snapshot.template(finding, strategy, None);
        }
    }
    let options = FixOptions {
        request: FixRequest::default(),
        uses_templates: true,
        uses_layers: false,
        author: None,
        verification: None,
    };
    let changes = snapshot.fix(&few, &options, &Monitor::new(drop)).unwrap().changes;
    assert_diff_applies(&changes, &snapshot);
    changes.len()
}

fn assert_placed(findings: &[Finding], text: &dyn Fn(&str) -> Option<Text>) {
    for place in findings.iter().flat_map(|it| it.places().chain(&it.boundary)) {
        let (span, length) = (place.span, text(&place.file).unwrap().len());
        assert!(span.start <= span.end && span.end as usize <= length, "{place:?} is outside its file");
    }
}

/// The diff that is printed makes the same change.
fn assert_diff_applies(changes: &[FileChange], snapshot: &Snapshot) {
    let texts = |changes: &[FileChange]| {
        let real = changes.iter().filter(|it| it.before.as_deref().unwrap_or_default() != it.after());
        Vec::from_iter(real.map(|it| (it.file.clone(), bstr::BString::from(it.after()))))
    };
    let diff = report::diff(changes);
    if !diff.is_empty() {
        let read = verify::read_patch(&diff, &snapshot.root, &|file| snapshot.text(file.as_ref())).unwrap();
        assert_eq!(texts(&read), texts(changes));
    }
}

fn target(name: &str) -> Target {
    TARGETS.iter().find(|it| it.0 == name).unwrap().1
}

/// # Safety
/// `data` points to `size` bytes.
#[cfg(fuzzing)]
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
    static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread();
        pool.build_global().unwrap();
        target(&std::env::var("TARGET").unwrap())
    });
    // SAFETY: libFuzzer keeps that promise.
    CHOSEN(unsafe { std::slice::from_raw_parts(data, size) });
    0
}

/// A target that gave up early would find nothing, however long it ran.
#[test]
fn a_sound_input_reaches_the_end_of_each_target() {
    let read = |file: &str| fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join(file)).unwrap();
    let source =
        "#include \"pix.h\"\nint *pix_get(void);\nint f(void)\n{\n\tint *p = pix_get();\n\treturn *p;\n}\n";
    let log = "==7==ERROR: AddressSanitizer: SEGV on unknown address 0x100000 (pc 0x1200 bp 0x1 sp 0x2 T0)\n    \
        #0 0x1200 in print_heading /build/src/main.c:28\n\n";
    for (name, input) in [
        ("sources", source.into()),
        ("edits", source.replace("*p;", "\x0c0\x0c*p\x0c;").into()),
        ("drift", read("examples/thumbnail/src/main.c")),
        ("reports", log.into()),
        ("conffuzz", log.into()),
        ("policies", POLICY.into()),
        ("diffs", "--- /dev/null\n+++ b/new.h\n@@ -0,0 +1 @@\n+int a;\n".into()),
        ("replies", read("tests/fixtures/editors/reply.json")),
    ] {
        assert_ne!(target(name)(&input), 0, "{name}");
    }
}
