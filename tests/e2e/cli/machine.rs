//! The commands that need no project: `doctor` and `completions`.

use crate::support::{BINARY, Project};

#[test]
fn the_doctor_gives_a_remedy_for_all_that_is_missing() {
    let project = Project::new(&[]);
    let home = format!("HOME={}", project.root().display());
    let bare = project.exec("env", &["-i", &home, "PATH=/nowhere", BINARY, "doctor"]);
    assert_eq!(bare.status, Some(1));
    for words in ["missing  compiler", "install gcc", "libasan", "confinement", "CIVGUARD_MODEL"] {
        assert!(bare.stdout.contains(words), "{words}: {}", bare.stdout);
    }
    let model =
        ["CIVGUARD_MODEL=small", "CIVGUARD_BASE_URL=http://model.invalid/v1", "CIVGUARD_API_KEY=secret"];
    let whole = project.exec("env", &[&[home.as_str()], &model[..], &[BINARY, "doctor"]].concat());
    assert_eq!(whole.status, Some(0), "{whole:?}");
    assert!(
        whole.stdout.contains("ok       AddressSanitizer") && whole.stdout.contains("ok       model: small")
    );
    assert!(!whole.stdout.contains("secret"));
}

#[test]
fn bash_completes_a_flags_values() {
    let script = format!(
        "source <('{BINARY}' completions bash); COMP_WORDS=(civguard check --format s); COMP_CWORD=3; \
         _civguard civguard s --format; echo ${{COMPREPLY[*]}}"
    );
    assert_eq!(Project::new(&[]).exec("bash", &["-c", &script]).stdout, "sarif\n");
}
