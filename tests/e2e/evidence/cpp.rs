//! A crash in C++ is shown at its line, with a unit only if that has one operand.

use serde_json::{Value, json};

use crate::support::Project;

const POLICY: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n\
    sources = ['lib/*.cc']\n[findings]\npaths = ['log']\n[static]\nexclude = ['src/']\n";
const LIBRARY: &str = "static int peek(int *at) { return *at; }\n\
    extern \"C\" int *lib_get(int how) { return how == 3 && peek(0) ? 0 : (int *)0x41410000; }\n";
const VIEW: &str = "namespace ui {
template <class T> struct View {
    T *cells;
    T first() const
    {
        return cells[0];
    }
};
}
";
const MAIN: &str = "#include <string>
#include \"view.h\"
extern \"C\" int *lib_get(int how);
int main(int how, char **) {
    ui::View<int> view{lib_get(how)};
    if (how == 1)
        return view.first();
    return std::string((char *)view.cells).size();
}
";

#[test]
fn a_crash_is_shown_at_its_line() {
    let files =
        [("civguard.toml", POLICY), ("lib/lib.cc", LIBRARY), ("src/view.h", VIEW), ("src/main.cpp", MAIN)];
    let project = Project::new(&files);
    project.write("plain.c", "int *lib_get(int how);\nvoid start(void) { lib_get(0); }\n");
    let built = project.exec("g++", &["-g", "-fsanitize=address", "src/main.cpp", "lib/lib.cc", "-o", "app"]);
    assert_eq!(built.status, Some(0), "{built:?}");
    let crash = |arguments: &[&str]| {
        project.write("log", project.exec("./app", arguments).stderr);
        let [finding] = <[Value; 1]>::try_from(project.findings()).unwrap();
        finding
    };
    let site = |it: &Value| json!(["file", "line", "function", "unit"].map(|key| &it["site"][key]));

    assert_eq!(site(&crash(&[])), json!(["src/view.h", 6, "ui::View::first", "cells"]));
    assert_eq!(crash(&["the library", "crashes itself"])["status"], "dismissed");
    let in_string = crash(&["in the standard library"]);
    assert_eq!(site(&in_string), json!(["src/main.cpp", 8, "main", null]));
    assert!(in_string["notes"][0].as_str().unwrap().contains("C++"));

    let shown = project.civguard(&["check"]);
    assert!(shown.stdout.contains("8 |     return std::string(") && shown.stderr.is_empty(), "{shown:?}");
    let fixed = project.civguard(&["fix", "--all"]);
    assert_eq!((fixed.status, &*fixed.stdout), (Some(1), ""), "{fixed:?}");

    // Another program's `main.cpp` is not this one.
    project.write("log", project.read("log").replace("src/main.cpp", "tool/main.cpp"));
    assert_eq!(project.findings()[0]["site"], Value::Null);
}
