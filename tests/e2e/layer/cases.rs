//! Each file of `tests/cases/layer/` is a header, a shared library and a host. It says what is expected of their layer:
//!
//! - `same`: the program does what it did without one.
//! - `refused` and `harmless`: so too, and where `LIES` is true, the layer stops it, or it ends well and shows no secret.
//! - `still open`: `check` has a finding left.
//! - `no layer`: civguard writes none, and says why.

use super::{HEADER, generate, shell};
use crate::support::{Project, repository};

const INCLUDES: &str =
    "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include \"../lib/box.h\"\n";
const BUILD: &str = "cc -O1 -pthread -o app src/app.c -L. -lbox -Wl,-rpath,'$ORIGIN'";

#[test]
fn honest_programs_stay_as_they_are_and_lies_do_no_harm() {
    for file in std::fs::read_dir(repository("tests/cases/layer")).unwrap() {
        let path = file.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        let parts = Vec::from_iter(text.split("/* ---- ").map(|it| it.split_once("*/\n").unwrap()));
        let [(head, _), (_, header), (_, library), (_, host)] = parts[..] else { panic!("{path:?}") };
        let expected = head.split("Expected: ").nth(1).unwrap().trim();
        let project = Project::new(&[
            (
                "civguard.toml",
                "[[compartment]]\nname = \"box\"\nmodel = \"sandbox\"\ninterface = [\"box_*\"]\n",
            ),
            ("lib/box.h", &format!("#ifndef BOX_H\n#define BOX_H\n#include <stddef.h>\n{header}#endif\n")),
            ("lib/box.txt", &format!("{INCLUDES}#define LIES getenv(\"LIES\")\n{library}")),
            ("src/app.c", &format!("{INCLUDES}{host}")),
        ]);
        if expected == "no layer" {
            let ran = project.civguard(&["layer"]);
            assert!(
                ran.status == Some(2) && ran.stderr.contains("no macro can pass on"),
                "{path:?}: {ran:?}"
            );
            continue;
        }
        if expected == "still open" {
            generate(&project);
            assert_eq!(project.civguard(&["check"]).status, Some(1), "{path:?}");
            continue;
        }
        let plain =
            shell(&project, &format!("cc -shared -fPIC -o libbox.so -x c lib/box.txt && {BUILD} && ./app"));
        assert_eq!(plain.status, Some(0), "{path:?}: {plain:?}");
        generate(&project);
        let (ran, contracts) = (shell(&project, &format!("{BUILD} && ./app")), project.read(HEADER));
        assert_eq!((ran.status, &ran.stdout), (Some(0), &plain.stdout), "{path:?}: {ran:?}\n{contracts}");
        if expected != "same" {
            let ran = shell(&project, "LIES=1 ./app");
            let status = if expected == "refused" { 70 } else { 0 };
            assert!(
                ran.status == Some(status) && !ran.stdout.contains("SECRET"),
                "{path:?}: {ran:?}\n{contracts}"
            );
        }
    }
}
