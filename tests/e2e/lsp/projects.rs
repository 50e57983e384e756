//! Finding projects: workspace folders, policies in sub-folders, settings, links and odd names.

use std::fs;
use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::editor::{Editor, uri_of};
use super::{APP, LOG, POLICY, assert_says, fixture, only, range};
use crate::support::Project;

/// A folder with a copy of the fixture under each of `names`.
fn copies(names: &[&str]) -> Project {
    let top = Project::new(&[]);
    for name in names {
        let (copy, folder) = (fixture(), top.root().join(name));
        fs::create_dir_all(&folder).unwrap();
        fs::rename(copy.root(), folder).unwrap();
    }
    top
}

#[test]
fn each_workspace_folder_is_a_project_of_its_own() {
    let top = copies(&["one", "two", "three"]);
    top.write("two/civguard.toml", top.read("two/civguard.toml").replace("libshape", "geometry"));
    let folder = |name: &str| json!({"uri": uri_of(&top.root().join(name)), "name": name});
    let mut editor = Editor::start(top.root(), json!({"workspaceFolders": [folder("one"), folder("two")]}));
    assert_says(&only(editor.diagnostics("one/src/app.c"))["message"], "libshape");
    assert_says(&only(editor.diagnostics("two/src/app.c"))["message"], "geometry");

    let event = json!({"added": [folder("three")], "removed": [folder("one")]});
    editor.client.notify("workspace/didChangeWorkspaceFolders", json!({"event": event}));
    assert!(editor.diagnostics("one/src/app.c").is_empty());
    assert_eq!(editor.diagnostics("three/src/app.c").len(), 1);
}

#[test]
fn opening_a_file_finds_the_policy_above_it() {
    let top = copies(&["tools/shapes"]);
    let (header, app) = ("tools/shapes/lib/shape.h", "tools/shapes/src/app.c");
    for (root_uri, outlives_the_file) in [(json!(uri_of(top.root())), true), (Value::Null, false)] {
        let mut editor = Editor::start(top.root(), json!({"rootUri": root_uri}));
        assert!(editor.open(header).is_empty());
        assert_eq!(editor.diagnostics(app).len(), 1);
        editor.close(header);
        if outlives_the_file {
            editor.write(app, format!("\n{}", top.read(app)));
            assert_eq!(only(editor.diagnostics(app))["range"], range(5, 11, 12));
        } else {
            assert!(editor.diagnostics(app).is_empty());
        }
    }
}

#[test]
fn files_come_back_under_the_name_that_the_client_uses() {
    let top = copies(&["real"]);
    let link = top.root().join("c++ é");
    symlink("real", &link).unwrap();
    let root_uri = format!("{}/c%2B%2B%20%C3%A9", uri_of(top.root()));
    // As a workspace folder, and as a project that an open file leads to.
    let elsewhere = Project::new(&[]);
    for folders in [Value::Null, json!([{"uri": uri_of(elsewhere.root()), "name": "elsewhere"}])] {
        let mut editor = Editor::start(&link, json!({"rootUri": root_uri, "workspaceFolders": folders}));
        editor.open("lib/shape.h");
        let path = only(editor.diagnostics(APP))["relatedInformation"].clone();
        for step in path.as_array().unwrap() {
            assert_says(&step["location"]["uri"], &root_uri);
        }
        editor.open(APP);
        assert_eq!(only(editor.replace(APP, "static", "\nstatic"))["range"], range(5, 11, 12));
    }
}

#[test]
fn a_file_that_is_opened_through_a_link_takes_its_diagnostics_along() {
    let project = fixture();
    symlink("src/app.c", project.root().join("shortcut")).unwrap();
    let mut editor = Editor::start(project.root(), json!({}));
    editor.diagnostics(APP);
    assert_eq!(editor.open("shortcut").len(), 1);
    assert!(editor.diagnostics(APP).is_empty());
    assert_eq!(editor.hover("shortcut", "p->")["range"], range(4, 11, 12));
}

#[test]
fn settings_name_the_policy_and_further_findings() {
    let project = fixture();
    project.write("config/rules.toml", project.read(POLICY).split("[findings]").next().unwrap());
    project.write("logs/asan.txt", project.read(LOG));
    fs::remove_file(project.root().join(POLICY)).unwrap();
    let options = json!({"policy": "config/rules.toml", "findings": ["logs"]});
    let mut editor = Editor::start(project.root(), json!({"initializationOptions": options}));
    assert_eq!(editor.diagnostics(APP).len(), 1);

    let configure = |editor: &mut Editor, settings| {
        editor.client.notify("workspace/didChangeConfiguration", json!({"settings": settings}));
    };
    configure(&mut editor, Value::Null);
    configure(&mut editor, json!({"clangd": {}}));
    configure(&mut editor, json!({"civguard": {"findings": "logs"}}));
    assert_says(
        &editor.client.expect("window/showMessage")["params"]["message"],
        "`findings` must be a list",
    );
    assert_eq!(editor.open(APP).len(), 1);

    configure(&mut editor, json!({"civguard": {"policy": "config/rules.toml", "findings": ["lgos"]}}));
    assert_eq!(only(editor.diagnostics(APP))["severity"], 2);
    assert_says(&only(editor.diagnostics("config/rules.toml"))["message"], "lgos: cannot read the findings");

    configure(&mut editor, json!({"civguard": {"policy": "rules.toml"}}));
    assert!(editor.diagnostics(APP).is_empty());
    assert!(editor.diagnostics("config/rules.toml").is_empty());
    assert_says(&only(editor.diagnostics("rules.toml"))["message"], "the policy does not exist");
}

#[test]
fn an_include_offers_a_first_policy() {
    let project = fixture();
    fs::remove_file(project.root().join(POLICY)).unwrap();
    project.write("lib/LICENSE", "");
    project.write(APP, format!("#include <stdio.h>\n{}", project.read(APP)));
    let mut editor = Editor::start(project.root(), json!({}));
    assert!(editor.open(APP).is_empty());
    assert!(editor.actions(APP, "stdio.h").is_empty());
    let action = only(editor.actions(APP, "shape.h"));
    editor.accept(&action);
    assert_says(&editor.client.expect("window/showMessage")["params"]["message"], "wrote civguard.toml");
    assert_says(&only(editor.diagnostics(APP))["message"], "through `shape_load`");
    assert!(editor.actions(APP, "shape.h").is_empty());
}
