//! A whole project, as Windows and editors save it, gives the findings of a clean one.

use serde_json::Value;

use crate::support::{Project, repository};

type Saving = fn(&str) -> Vec<u8>;

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn sarif_is_known_in_any_order_of_keys() {
    let project = Project::copy_of("examples/thumbnail");
    let text = std::fs::read(repository("tests/fuzz/seeds/analyser.sarif")).unwrap();
    let mut sarif: Value = serde_json::from_slice(&text).unwrap();
    sarif.sort_all_objects();
    project.write("lint/results", format!("{sarif:#}"));
    assert!(
        project.civguard(&["check", "--findings", "lint", "--format", "json"]).stdout.contains("results#1")
    );
}

#[test]
fn every_kind_of_file() {
    let all = &[".c", ".h", ".toml", ".log", ".json"][..];
    let savings: [(&str, &[&str], Saving); 5] = [
        ("Notepad", all, |it| format!("\u{feff}{}", it.replace('\n', "\r\n")).into()),
        ("no last line end", all, |it| it.trim_end().into()),
        ("PowerShell", &all[2..], utf16),
        ("a web page", &[".log"], |it| it.replace(' ', "\u{a0}").into()),
        ("Latin-1", &all[..2], |it| [it.as_bytes(), b"/* caf\xe9 */\n"].concat()),
    ];
    let check = ["check", "--format", "json", "--baseline", "baseline.json"];
    let clean = Project::with_logs();
    let expected = clean.civguard(&[&check[..], &["--update-baseline"]].concat());
    assert!(expected.json()["findings"].as_array().unwrap().len() > 8);
    for (name, endings, save) in savings {
        let project = Project::new(&[]);
        for (file, text) in clean.files() {
            let is_saved = endings.iter().any(|it| file.ends_with(it));
            project.write(&file, if is_saved { save(str::from_utf8(&text).unwrap()) } else { text });
        }
        let ran = project.civguard(&check);
        assert_eq!((ran.json(), &*ran.stderr), (expected.json(), ""), "{name}");
    }
}
