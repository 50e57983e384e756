//! What an earlier release has stored in a project still opens.

use crate::support::Project;

/// The fixture is the keyring example after `fuzz` and `fix --all --apply` of the release that has version 1 of
/// findings and verdicts. That release printed these IDs and statuses, but for the last: static analysis sees a second
/// fetch of that value, which no verdict may hide. Never regenerate it.
#[test]
fn findings_and_verdicts_of_version_1_keep_their_ids() {
    let ran = Project::copy_of("tests/fixtures/stored-1").civguard(&["check", "--format", "json"]);
    let findings = ran.json()["findings"].take();
    let crashes = findings.as_array().unwrap().iter().filter(|it| it["evidence"] == "fuzzer");
    let mut found =
        Vec::from_iter(crashes.map(|it| ["id", "status"].map(|key| it[key].as_str().unwrap()).join(" ")));
    found.sort();
    assert_eq!(
        found,
        [
            "23ad23d614bd narrowed",
            "4bde5b832987 narrowed",
            "511c9ab20929 narrowed",
            "7b1d8549db3c closed",
            "9be8a4ae2cac closed",
            "9bfaadfb76b6 narrowed",
            "b3da3785b39f closed",
            "dde96ba55182 guarded"
        ]
    );
    assert_eq!((ran.stderr.as_str(), ran.status), ("", Some(1)));
}
