//! `civguard init`: each policy that it writes has to give findings with no editing.

use crate::support::{BINARY, Project};

const HEADER: &str =
    "int pix_kind(void);\nconst char *pix_name(void);\nint pix_size(void);\nint pix_depth(void);\n";
const LIBRARY: &str = "int pix_kind(void) { return 1; }\nconst char *pix_name(void) { return \"x\"; }\n\
    int pix_size(void) { return 2; }\nint pix_depth(void) { return 3; }\n";
const MAIN: &str = "#include \"pix.h\"\nint weights[4];\nint *pix_own(void) { return weights; }\n\
    int main(void) { return pix_own()[pix_kind()] + pix_size() + pix_depth() + !pix_name(); }\n";

fn flat(file: &str, build: &str) -> Project {
    Project::new(&[("pix.h", HEADER), ("pix.c", LIBRARY), ("main.c", MAIN), (file, build)])
}

/// The policy, and the entries of the findings that it gives without a warning.
fn initialized(project: &Project, arguments: &[&str]) -> (toml::Table, Vec<String>) {
    let ran = project.civguard(&[&["init"], arguments].concat());
    assert_eq!(ran.status, Some(0), "{ran:?}");
    assert_eq!(project.civguard(&["check"]).stderr, "");
    let entries = project.findings().iter().map(|it| it["entry"].as_str().unwrap().to_owned()).collect();
    (project.read("civguard.toml").parse().unwrap(), entries)
}

#[test]
fn libraries_are_read_from_each_build_system() {
    let builds = [
        ("Makefile", "OBJS = \\\n\tpix.o\nlibpix.a: $(OBJS)\ntest:\n", "make", "make test"),
        ("Makefile.am", "libpix_la_SOURCES = pix.h \\\n\tpix.c # main.c\n", "autoreconf", "make check"),
        (
            "CMakeLists.txt",
            "SET(PIX pix.c)\nadd_library(pix STATIC ${PIX})\nenable_testing()\n",
            "cmake",
            "ctest --test-dir build",
        ),
        (
            "meson.build",
            "own = files('pix.c')\npix = static_library('pix', own, c_args: get_option('x'))\ntest('a', b)\n",
            "meson",
            "meson test -C build",
        ),
    ];
    for (file, text, build, test) in builds {
        for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let project = flat(file, &text);
            if file == "Makefile.am" {
                project.write("configure.ac", "");
            }
            let (policy, entries) = initialized(&project, &[]);
            let compartment = &policy["compartment"][0];
            assert_eq!(compartment["name"].as_str(), Some("libpix"), "{file}");
            assert_eq!(compartment["interface"].to_string(), r#"["pix_*", "!pix_own"]"#, "{file}");
            assert_eq!(compartment["sources"].to_string(), r#"["/pix.c"]"#, "{file}");
            assert!(policy["run"]["build"].as_str().unwrap().starts_with(build), "{file}");
            assert_eq!(policy["run"]["test"].as_str(), Some(test));
            assert_eq!(entries, ["pix_kind"], "{file}");
        }
    }
}

#[test]
fn a_vendored_folder_with_an_odd_name() {
    let files = [("vendor/pi\"x [1]/pix.h", HEADER), ("vendor/pi\"x [1]/pix.c", LIBRARY), ("main.c", MAIN)];
    let (policy, entries) = initialized(&Project::new(&files), &["--model", "mutual"]);
    assert_eq!(policy["compartment"][0]["model"].as_str(), Some("mutual"));
    assert_eq!(entries, ["pix_kind"]);
}

#[test]
fn a_linked_library_with_and_without_its_headers() {
    let project = Project::new(&[("main.c", &MAIN.replace("\"pix.h\"", "<pix/pix.h>\n#include <stdio.h>"))]);
    let listed = project.civguard(&["init", "--list"]).stdout;
    assert_eq!(
        listed,
        "  1  libpix  a linked library whose headers are not installed, called through 4 functions\n"
    );

    let system =
        Project::new(&[("include/pix/pix.h", "#include <pix/all.h>\n"), ("include/pix/all.h", HEADER)]);
    let path = format!("CPATH={}", system.root().join("include").display());
    let listed = project.exec("env", &[&path, BINARY, "init", "--list"]).stdout;
    assert_eq!(listed, "  1  libpix  a linked library, called through 4 functions\n");
    assert_eq!(project.exec("env", &[&path, BINARY, "init"]).status, Some(0));
    assert!(project.exec("env", &[&path, BINARY, "check"]).stdout.contains("pix_kind"));
}

#[test]
fn a_library_that_only_cpp_calls() {
    let project = flat("Makefile", "libpix.a: pix.o\n\tar rcs $@ $^\n");
    std::fs::rename(project.root().join("main.c"), project.root().join("main.cpp")).unwrap();
    let listed = project.civguard(&["init", "--list"]).stdout;
    assert!(listed.contains("libpix  a library that Makefile builds"), "{listed}");

    let project = Project::new(&[("main.cpp", &MAIN.replace("\"pix.h\"", "<pix/pix.h>"))]);
    assert_eq!(project.civguard(&["init"]).status, Some(0));
    let ran = project.civguard(&["check"]);
    assert!(ran.status == Some(2) && ran.stdout.contains("Not analysed: main.cpp"), "{ran:?}");
}

fn with_plugin() -> Project {
    let project = flat("Makefile", "libpix.so: pix.o\n");
    project.write("plugin.h", "struct plugin { int (*slot)(void); };\n");
    project.write(
        "run.c",
        "#include \"plugin.h\"\nint run(struct plugin *p, int *all) { return all[p->slot()]; }\n",
    );
    project.write(
        "mod_x.c",
        "#include \"plugin.h\"\nstatic int x_slot(void) { return 0; }\nstruct plugin x = { .slot = x_slot };\n",
    );
    project
}

#[test]
fn several_are_chosen_by_name() {
    assert_eq!(initialized(&with_plugin(), &["--boundary", "mod_x,PIX"]).1, ["pix_kind", "x_slot"]);
    let unknown = with_plugin().civguard(&["init", "--boundary", "png"]);
    assert_eq!(unknown.status, Some(2));
    assert!(unknown.stderr.contains("`png`") && unknown.stderr.contains("--list"), "{unknown:?}");
}

#[test]
fn a_terminal_is_asked_until_it_answers() {
    let project = with_plugin();
    let script = format!("printf '7\\n2\\n' | script -qec \"'{BINARY}' init\" /dev/null");
    let ran = project.exec("sh", &["-c", &script]);
    assert!(ran.stdout.contains("there is no boundary `7`") && ran.stdout.contains("for mod_x."), "{ran:?}");
}

#[test]
fn nothing_is_overwritten_or_made_up() {
    let project = with_plugin();
    project.write("civguard.toml", "mine");
    assert_eq!(project.civguard(&["init"]).status, Some(2));
    assert_eq!(project.read("civguard.toml"), "mine");

    let alone = Project::new(&[("main.c", "#include <stdio.h>\nint main(void) { puts(\"\"); }\n")]);
    assert_eq!(alone.civguard(&["init"]).status, Some(2));
    assert!(!alone.root().join("civguard.toml").exists());
}

#[test]
fn a_platform_with_a_profile_is_offered_first() {
    let project = flat("Makefile", "libpix.a: pix.o\n");
    project.write(
        "peer.c",
        "struct imsg { void *data; };\nint imsg_get(void *, struct imsg *);\nstatic int table[4];\n\
         int serve(void *channel) { struct imsg message; imsg_get(channel, &message); return table[*(int *)message.data]; }\n",
    );
    let (policy, entries) = initialized(&project, &[]);
    assert_eq!(
        (policy["compartment"][0]["profile"].as_str(), &entries[..]),
        (Some("imsg"), &["imsg_get".to_owned()][..])
    );
}

#[test]
fn a_module_of_a_server_is_chosen_by_its_file() {
    let project = Project::new(&[
        (
            "server/run.c",
            "struct request { char *uri; };\nint ap_run_handler(struct request *), ap_run_insert_filter(struct request *);\n\
             int serve(struct request *r) { ap_run_insert_filter(r); return ap_run_handler(r) + *r->uri; }\n",
        ),
        ("modules/mod_echo.c", "struct request;\nint echo(struct request *r) { return !r; }\n"),
    ]);
    let (policy, _) = initialized(&project, &["--boundary", "mod_echo"]);
    let compartment = policy["compartment"][0].to_string();
    for part in ["profile = \"httpd\"", "name = \"mod_echo\"", "modules/", "mod_echo.so*"] {
        assert!(compartment.contains(part), "{compartment} lacks {part}");
    }
}
