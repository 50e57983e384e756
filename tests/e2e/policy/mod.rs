//! Mistakes in the policy, as `check` reports them. In a case, `#: error: text => advice` at the end
//! of a line says what is reported on it. Nothing else may be.

use crate::support::Project;

const SOURCES: [(&str, &str); 3] = [
    ("app/main.c", "int pix_open(void);\nint main(void) { return pix_open(); }\n"),
    ("lib/pix.c", "int pix_open(void) { return 0; }\nint pix_close(void) { return 0; }\n"),
    ("lib/zip.c", "int zip_open(void) { return 0; }\n"),
];

const LOG: &str = "\
==7==ERROR: AddressSanitizer: SEGV on unknown address 0x000000001000 (pc 0x7f0000001100 bp 0x1 sp 0x2 T0)
==7==The signal is caused by a READ memory access.
    #0 0x7f0000001100 in ext_run (/usr/lib/libext.so.2+0x1100)
    #1 0x550000001200 in main /build/app/main.c:2:25

SUMMARY: AddressSanitizer: SEGV (/usr/lib/libext.so.2+0x1100) in ext_run
";

#[track_caller]
fn check(case: &str) {
    let mut expected = Vec::new();
    let mut policy = String::new();
    for (index, line) in case.lines().enumerate() {
        let mut parts = line.split(" #: ");
        policy += &format!("{}\n", parts.next().unwrap());
        expected.extend(parts.map(|part| (index + 1, part.split_once(" => ").unwrap())));
    }
    let project = Project::new(&SOURCES);
    project.write("logs/a.log", LOG);
    let runs = [policy.clone(), format!("\u{feff}{}", policy.replace('\n', "\r\n"))].map(|policy| {
        project.write("civguard.toml", policy);
        project.civguard(&["check", "--format", "json"])
    });
    let ran = &runs[0];
    assert_eq!(ran.stderr, runs[1].stderr, "a byte order mark or CRLF made a difference");

    let reported: Vec<_> = ran.stderr.split("\n\n").filter(|it| it.contains("--> civguard.toml")).collect();
    assert_eq!(reported.len(), expected.len(), "{}", ran.stderr);
    for (report, (line, (message, advice))) in reported.iter().zip(&expected) {
        let (_, help) = report.split_once("= help: ").unwrap();
        let fits =
            report.starts_with(message) && report.contains(&format!("toml:{line}:")) && help.contains(advice);
        assert!(fits, "expected on line {line}: {message} => {advice}\n{report}");
    }
    let has_error = expected.iter().any(|(_, (message, _))| message.starts_with("error"));
    let is_misspelt = expected
        .iter()
        .any(|(_, (message, advice))| message.contains("no function") && advice.contains("did you"));
    assert_eq!(
        (ran.status == Some(2), ran.stdout.is_empty()),
        (has_error || is_misspelt, has_error),
        "{ran:?}"
    );
}

#[test]
fn all_models_and_any_number_of_compartments_are_accepted() {
    check(
        r#"[[compartment]]
name = "pix"
model = "sandbox"
interface = ["pix_*", "!pix_close"]
sources = ["lib", "!zip.c"]
libraries = ["libpix.so*"]
[[compartment]]
name = "zip"
model = "safebox"
interface = ["zip_open"]
sources = ["lib/zip.c"]
protect = ["integrity"]
[[compartment]]
name = "ext"
model = "mutual"
interface = ["ext_*"]
libraries = ["libext.so*"]
[findings]
paths = ["logs/*.log"]
[run]
build = "make""#,
    );
}

#[test]
fn mistakes_of_shape_are_all_reported_at_once() {
    check(
        r#"[compartment] #: error: `compartment` is a list of tables => `[[compartment]]`
nmae = "pix" #: error: unknown key `nmae` => did you mean `name`?
model = "Sandbx" #: error: unknown model `Sandbx` => did you mean `sandbox`?
interface = "pix_*" #: error: `interface` must be a list => `interface = ["pix_*"]`
sources = ["lib/[a", 3] #: error: bad glob => `[a-z]` #: error: an entry of `sources` must be a string => quotes
isolation = "owned()" #: error: `owned()` is no isolation => bare name
protect = ["secrecy"] #: error: unknown goal `secrecy` => `confidentiality`, `integrity`, `availability`
[finding] #: error: unknown key `finding` => did you mean `findings`?
[c]
defines = ["-DX"] #: error: `-DX` does not define a macro => without `-D`
[run]
build = ["make"] #: error: `build` must be a string => quotes
tests = "make check" #: error: unknown key `tests` in `run` => did you mean `test`?"#,
    );
}

#[test]
fn compartments_need_names_models_and_interfaces() {
    check(" #: error: the policy has no `compartment` => `[[compartment]]`");
    check(
        r#"[[compartment]] #: error: this compartment has no `model` => `model = "sandbox"`
name = "Host" #: error: `host` is the name of all code outside => another name
interface = [] #: error: the interface holds no function => name the functions
[[compartment]]
name = "a"
model = "mutual"
interface = ["!pix_open"] #: error: the interface holds no function => name the functions
[[compartment]]
name = "a" #: error: two compartments are named `a` => rename
model = "" #: error: `model` is empty => fill it in
interface = ["pix_open()"] #: error: a function's name cannot hold `(` => bare name"#,
    );
}

#[test]
fn the_first_error_of_syntax_is_the_only_mistake() {
    for line in [
        r#"name = "pix #: error: bad TOML: this string is not closed => double quotes"#,
        "model = sandbox #: error: bad TOML => double quotes",
        r#"interface = ["a" "b"] #: error: bad TOML: missing comma => ["one", "two"]"#,
        r#"sources = ["lib\pix.c"] #: error: bad TOML => with `/`"#,
        "protect = [\"integrity\"\nname = \"pix\" #: error: bad TOML => end it with `]`",
    ] {
        check(&format!("[[compartment]]\nlibrarys = []\n{line}\n[findings]\npaths = logs"));
    }
    check("[[compartment] #: error: bad TOML => `[[table]]`\nname = \"pix\"");
    check(
        "[[compartment]]\nname = \"a\"\nname = \"b\" #: error: bad TOML: duplicate key => its own `[[compartment]]`",
    );
    check("[[compartment]]\ninterface = [\n\"a\"\n\"b\", #: error: bad TOML: missing comma => list\n]");
}

#[test]
fn fix_settings_are_checked() {
    let compartment = "[[compartment]]\nname = \"pix\"\nmodel = \"sandbox\"\ninterface = [\"pix_*\"]\n";
    for header in ["../a.h", "src/../../a.h", "/tmp/a.h", r"..\a.h", "C:/a.h"] {
        check(&format!(
            "{compartment}[fix]\nheader = '{header}' #: error: `{header}` has to be inside => relative"
        ));
    }
    check(&format!(
        r#"{compartment}[fix]
header = "Makefile" #: error: `Makefile` is not a header's name => `.h`
[[fix.validator]] #: error: this fix.validator has no `checks` => "pointer"
function = "ok()" #: error: `ok()` is not a function's name => bare
arguments = ["{{valeu}}"] #: error: unknown placeholder `valeu` => `value`
[[fix.validator]]
function = "ok"
checks = "pointers" #: error: unknown kind of value => `pointer`
arguments = ["{{size}}"] #: error: the validator is never given the value => `{{value}}`
[[fix.bound]] #: error: this fix.bound has no `unit` => unit =
function = "f"
min = 0x10 #: error: `min` is greater than `max` => swap
max = "9""#
    ));
}

#[test]
fn a_file_has_one_compartment() {
    check(
        r#"[[compartment]]
name = "pix"
model = "sandbox"
interface = ["pix_*"]
sources = ["lib/"]
[[compartment]]
name = "zip"
model = "sandbox"
interface = ["zip_*"]
sources = ["zip.c"] #: error: `lib/zip.c` is claimed by both `pix` and `zip` => "!/lib/zip.c"
protect = ["integrty"] #: error: unknown goal => `integrity`"#,
    );
}

#[test]
fn a_pattern_that_matches_nothing_is_a_warning() {
    check(
        r#"[[compartment]]
name = "pix"
model = "sandbox"
interface = [
    "!pix_close", #: warning: `!pix_close` takes nothing out => after
    "pix_*",
    "ext_run",
    "pix_opem", #: warning: `pix_opem` matches no function => check the spelling
    "zip_opne", #: warning: `zip_opne` matches no function => did you mean `zip_open`?
    "zpi_*", #: warning: `zpi_*` matches no function => did you mean `zip_*`?
    "zip_", #: warning: `zip_` matches no function => did you mean `zip_*`?
]
sources = [
    "lib/pix.c",
    "libs/*.c", #: warning: `libs/*.c` matches no C file => did you mean `lib/*.c`?
    'lib\zip.c', #: warning: `lib\zip.c` matches no C file => with `/`
    "!vendor", #: warning: `vendor` matches no C file => relative to the project's root
]
libraries = ["libabsent.so*", "libext.so"] #: warning: `libext.so` matches no binary => `libext.so.2`
[findings]
paths = ["logs", "crashes"] #: warning: `crashes` does not exist => put crash reports there
path_map = { "/build" = "src" } #: warning: `src` does not exist => relative
[c]
include_dirs = ["lib", "include"] #: warning: `include` does not exist => relative"#,
    );
}

#[test]
fn a_policy_that_cannot_be_read_says_why() {
    let project = Project::new(&[]);
    let complaint = |arguments: &[&str]| {
        let ran = project.civguard(arguments);
        assert_eq!((ran.status, ran.stdout.as_str()), (Some(2), ""));
        ran.stderr
    };
    assert!(complaint(&["check"]).contains("there is no civguard.toml here or in a folder above"));
    assert!(complaint(&["check", "."]).contains("the policy does not exist\n--> civguard.toml"));
    assert!(complaint(&["check", "--policy", "."]).contains("cannot read the policy"));
    assert!(complaint(&["check", "nowhere"]).contains("nowhere is not a folder"));
    project.write("civguard.toml", b"# caf\xe9");
    assert!(complaint(&["check"]).contains("save the file as UTF-8"));
    project.write("civguard.toml", format!("a = {}", "[".repeat(100_000)));
    assert!(complaint(&["check"]).contains("bad TOML"));
}

#[test]
fn contracts_and_profiles_name_their_mistakes() {
    check(
        r#"[[compartment]]
profile = "zephir" #: error: unknown profile `zephir` => did you mean `zephyr`?
[[compartment]]
profile = "absent.toml" #: error: cannot read `absent.toml` => relative to the project's root
[[contract]]
functions = ["copy_in"]
parameters = ["to", "n"]
requires = ["writable(to, size)"] #: error: in `writable(to, size)`: `size` is no parameter => name each value in `parameters`
given = ["to arry(n)"] #: error: `arry(n)` is no rule => write a value and a rule
succeeds = "zeros" #: error: unknown sign of success => did you mean `zero`?
receives = ["from"] #: error: `from` is no parameter => name it in `parameters`"#,
    );
}

#[test]
fn each_shipped_profile_is_whole() {
    for (name, _) in civguard::policy::PROFILES {
        let (policy, mistakes) =
            civguard::policy::read(format!("[[compartment]]\nprofile = {name:?}").as_bytes());
        assert!(
            mistakes.is_empty() && civguard::checks::mistakes(&policy).is_empty(),
            "{name}: {mistakes:?}"
        );
    }
    assert_eq!(
        std::fs::read_dir(crate::support::repository("profiles")).unwrap().count(),
        civguard::policy::PROFILES.len()
    );
}

#[test]
fn a_project_keeps_its_own_profile_which_runs_nothing_and_whose_check_a_guard_calls() {
    let profile = "\u{feff}[[compartment]]\r\nname = 'core'\r\nmodel = 'safebox'\r\ninterface = ['svc_*', 'absent_*']\r\nsources = ['.']\r\n";
    let project = Project::new(&[
        ("civguard.toml", "[[compartment]]\nprofile = 'tools/own.toml'\n"),
        ("tools/own.toml", profile),
        (
            "a.c",
            "struct status { int code; };\nint denied(void *, unsigned long), rom(struct status *);\n\nint svc_status(unsigned long r1)\n{\n    return rom((struct status *)r1);\n}\n",
        ),
    ]);
    assert_eq!((project.findings().len(), project.civguard(&["check"]).stderr.as_str()), (1, ""));
    let fix = || project.civguard(&["fix", "--all", "--no-verify", "--apply"]);
    assert!(
        fix().stderr.contains("Name that in a `[[fix.validator]]`")
            && !project.read("a.c").contains("civguard")
    );
    let validator = "[[fix.validator]]\nfunction = 'denied'\nchecks = 'pointer'\narguments = ['{value}', '{size}']\nsucceeds = 'zero'\n";
    project.write("tools/own.toml", format!("{profile}{validator}"));
    fix();
    assert!(
        project.read("a.c").contains(") != 0)") && project.findings().is_empty(),
        "{}",
        project.read("a.c")
    );
    project.write("tools/own.toml", format!("{profile}[run]\nbuild = 'make'\n"));
    assert!(project.civguard(&["check"]).stderr.contains("holds more than a profile can"));
}
