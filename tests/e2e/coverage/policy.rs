//! Policies under which there is nothing to find.

use super::{BUG, POLICY, project};
use crate::support::Project;

#[test]
fn a_policy_that_yields_no_crossing_exits_with_2() {
    for (policy, file, remedy) in [
        (POLICY.replace("lib_*", "zip_*"), "a.c", "check its patterns"),
        (POLICY.replace("'lib/'", "'*.c'"), "a.c", "`sources` takes `a.c`"),
        (POLICY.replace("sandbox", "safebox"), "a.c", "name the files that define the interface"),
        (POLICY.into(), "tests/a.c", "tests = true"),
    ] {
        let ran = Project::new(&[("civguard.toml", &policy), (file, BUG)]).civguard(&["check"]);
        assert!(ran.status == Some(2) && ran.stderr.contains("no crossing of `lib`"), "{ran:?}");
        assert!(ran.stderr.contains(remedy), "{}", ran.stderr);
    }
}

#[test]
fn a_misspelt_pattern_exits_with_2_and_an_unused_one_does_not() {
    let status = |pattern: &str| {
        let policy = POLICY.replace("'lib_*'", &format!("'lib_int', '{pattern}'"));
        let code = "int lib_size(void);\nint f(int *t) { return t[lib_size()]; }\n";
        let ran = project(&[("civguard.toml", &policy), ("a.c", code)]).civguard(&["check"]);
        assert!(ran.stderr.contains("matches no function"), "{ran:?}");
        ran.status
    };
    assert_eq!([status("lib_szie"), status("lib_rewind")], [Some(2), Some(0)]);
}

#[test]
fn a_misspelt_hook_or_ring_exits_with_2_and_a_contract_is_warned_of() {
    let status = |keys: &str| {
        let code = "struct ring { int at; };\nint lib_int(void), run_one(void);\nint f(void) { return lib_int(); }\n";
        let ran =
            project(&[("civguard.toml", &format!("{POLICY}{keys}")), ("a.c", code)]).civguard(&["check"]);
        (ran.status, ran.stderr.contains("no C file in the project spells"))
    };
    assert_eq!(status("memory = ['struct ring']\nhooks = ['run_*']"), (Some(0), false));
    assert_eq!(status("memory = ['struct rign']"), (Some(2), true));
    assert_eq!(status("hooks = ['rnu_*']"), (Some(2), true));
    assert_eq!(status("[[contract]]\nfunctions = ['run_two']\nresult = '0'"), (Some(0), true));
}
