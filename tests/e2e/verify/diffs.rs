//! `verify --patch`, with what git and diff really write.

use crate::support::Project;

const POLICY: &str = "[[compartment]]\nname = \"lib\"\nmodel = \"sandbox\"\ninterface = [\"lib_*\"]\n";
const SOURCE: &str = "int lib_slot(void);\nint slots[4];\nint get(void)\n{\n    int slot = lib_slot();\n    return slots[slot];\n}\n";
/// Each line could be taken for part of a diff.
const MESSAGE: &str = "Bound the slot\n\ndeleted file mode bits were stale, and the\nrename from last week broke it.\n\
                       Binary files a and b differ\n- one\n+ two\n    @@ -1 +1 @@\n";

#[test]
fn a_patch_is_judged_whole_or_refused() {
    let (before, outside) = (format!("{SOURCE}{}int last;\n", "\n".repeat(9)), Project::new(&[]));
    let after = before.replace("    return", "    if (slot < 0 || slot > 3)\n        return 0;\n    return");
    let project = Project::new(&[("civguard.toml", POLICY), ("a.c", &before)]);
    outside.write("edited.c", after.replace("last", "final"));
    outside.write("message", MESSAGE);
    let id = project.findings()[0]["id"].as_str().unwrap().to_owned();
    let shell = |script: &str| {
        let script = format!(
            "O={}; g() {{ git -c user.name=a -c user.email=a@b \"$@\"; }}; {script}",
            outside.root().display()
        );
        project.exec("sh", &["-c", &script]).stdout
    };
    shell(
        "g init; g add .; g commit -m a; cp $O/edited.c a.c; g commit -aF $O/message; g tag fix; g reset --hard HEAD~",
    );
    let verify = |script: &str| {
        outside.write("patch", shell(script));
        let patch = outside.root().join("patch");
        project.civguard(&["verify", "--id", &id, "--format", "json", "--patch", patch.to_str().unwrap()])
    };
    for script in [
        "g format-patch -1 --stdout fix",
        "g show fix",
        "diff -u a.c $O/edited.c",
        "cp $O/edited.c a.c.new; diff -u a.c a.c.new",
        "cp a.c a.c.orig; cp $O/edited.c a.c; diff -u a.c.orig a.c; g checkout -q a.c",
    ] {
        let ran = verify(script);
        assert!(
            ran.status == Some(1) && ran.json()["results"][0]["verdict"] == "unverified",
            "{script}: {ran:?}"
        );
    }
    for (script, why) in [
        (
            "g diff HEAD fix | awk '/^@@/ && n++ { print \"\" } 1'",
            "follows neither a file's header nor another hunk",
        ),
        ("g diff HEAD fix; echo '+int more;'", "past the end of a hunk"),
        ("g diff HEAD fix; diff -c civguard.toml /dev/null", "starts no hunk of a unified diff"),
    ] {
        let ran = verify(script);
        assert!(ran.status == Some(2) && ran.stderr.contains(why), "{script}: {ran:?}");
    }
}
