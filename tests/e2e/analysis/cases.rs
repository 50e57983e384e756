//! Cases written as C, with what civguard should find marked under the code.
//!
//! - `//= TITLE` starts a case, and `//- FILE` one of its files. The first file is `main.c`.
//! - `// ^^^ ROLE CLASS KEY=VALUE...` marks a finding's site. A key is a path into its JSON, with `.`
//!   between the parts. `// ^^^ use` marks one of a finding's further uses.
//! - `//? KEY=VALUE...` stands for a finding with no site.
//! - A line that starts with `+` was added after the crash, and one that starts with `-` was removed.
//! - The default policy sandboxes `lib_*` in `lib.c`. `//! MODEL` gives it another model, and
//!   `//! KEY = VALUE` another key or table. With a `profile`, those are all of it.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde_json::Value;

use crate::support::{Project, repository};

#[derive(Default)]
pub struct Case {
    pub title: String,
    /// Each file's text at the time of the crash, and now.
    files: BTreeMap<String, [String; 2]>,
    model: Option<String>,
    keys: String,
    marks: Vec<Mark>,
}

struct Mark {
    /// File, line, column and end column.
    place: Option<(String, u64, u64, u64)>,
    words: Vec<String>,
}

/// Runs `findings` on each case of a fixture, and fails with all that differ from their marks.
pub fn check(fixture: &str, findings: impl Fn(&Case) -> Vec<Value> + Sync) {
    let cases = read(&std::fs::read_to_string(repository(&format!("tests/cases/{fixture}"))).unwrap());
    assert!(!cases.is_empty());
    let faults: Vec<String> = cases.par_iter().filter_map(|case| case.fault(&findings(case))).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

fn read(fixture: &str) -> Vec<Case> {
    let (mut cases, mut file) = (Vec::<Case>::new(), String::new());
    for line in fixture.lines() {
        if let Some(title) = line.strip_prefix("//= ") {
            cases.push(Case { title: title.into(), ..Case::default() });
            file = "main.c".into();
            continue;
        }
        let Some(case) = cases.last_mut() else { continue };
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        if let Some(name) = line.strip_prefix("//- ") {
            file = name.into();
        } else if let Some(key) = line.strip_prefix("//! ").filter(|it| it.contains(['=', '['])) {
            case.keys += &format!("{key}\n");
        } else if let Some(model) = line.strip_prefix("//! ") {
            case.model = Some(model.into());
        } else if let Some(rest) = line.strip_prefix("//? ") {
            case.marks.push(Mark { place: None, words: words(rest) });
        } else if let (true, Some(start), Some(end)) =
            (line.starts_with("//"), line.find('^'), line.rfind('^'))
        {
            let number = case.files[&file][1].lines().count() as u64;
            let place = Some((file.clone(), number, start as u64 + 1, end as u64 + 2));
            case.marks.push(Mark { place, words: words(&line[end + 1..]) });
        } else {
            let [then, now] = case.files.entry(file.clone()).or_default();
            let (sign, rest) = line.split_at(usize::from(line.starts_with(['+', '-'])));
            let text = format!("{}{rest}\n", " ".repeat(sign.len()));
            then.extend((sign != "+").then_some(text.as_str()));
            now.extend((sign != "-").then_some(text.as_str()));
        }
    }
    cases
}

impl Case {
    /// The project as it was at the time of the crash.
    pub fn before(&self) -> Project {
        let model = self.model.as_deref().unwrap_or("sandbox");
        let interface = if self.keys.contains("interface") { "" } else { "interface = ['lib_*']\n" };
        let policy = format!(
            "[[compartment]]\nname = 'lib'\nmodel = '{model}'\n{interface}sources = ['lib.c']\n{}",
            self.keys
        );
        let policy =
            if self.keys.starts_with("profile") { format!("[[compartment]]\n{}", self.keys) } else { policy };
        let project = Project::new(&[("civguard.toml", &policy)]);
        project.write("civguard.h", std::fs::read(repository("snippets/civguard.h")).unwrap());
        self.files.iter().for_each(|(file, [then, _])| project.write(file, then));
        project
    }

    pub fn bring_up_to_date(&self, project: &Project) {
        self.files.iter().for_each(|(file, [_, now])| project.write(file, now));
    }

    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str).filter(|file| file.ends_with(".c"))
    }

    pub fn assert_compiles(&self, project: &Project) {
        let arguments: Vec<&str> = ["-fsyntax-only"].into_iter().chain(self.sources()).collect();
        let compiled = project.exec("gcc", &arguments);
        assert_eq!(compiled.status, Some(0), "{}: {compiled:?}", self.title);
    }

    fn fault(&self, findings: &[Value]) -> Option<String> {
        let mut found: Vec<(&Value, &Value, bool)> = Vec::new();
        for finding in findings {
            found.push((finding, &finding["site"], false));
            found.extend(finding["uses"].as_array().unwrap().iter().map(|place| (finding, place, true)));
        }
        let shown: Vec<String> =
            found.iter().map(|&(finding, place, is_use)| show(finding, place, is_use)).collect();
        let mut missing = Vec::new();
        for mark in &self.marks {
            match found.iter().position(|&(finding, place, is_use)| mark.fits(finding, place, is_use)) {
                Some(index) => drop(found.remove(index)),
                None => missing.push(format!("{:?} {}", mark.place, mark.words.join(" "))),
            }
        }
        (!missing.is_empty() || !found.is_empty()).then(|| {
            format!(
                "{}\n  missing:\n    {}\n  found:\n    {}",
                self.title,
                missing.join("\n    "),
                shown.join("\n    ")
            )
        })
    }
}

impl Mark {
    fn fits(&self, finding: &Value, place: &Value, is_use: bool) -> bool {
        let number = |key: &str| place[key].as_u64().unwrap();
        let own = place["file"]
            .as_str()
            .map(|it| (it.into(), number("line"), number("column"), number("end_column")));
        let holds = |word: &String| match word.split_once('=') {
            Some((key, wanted)) => {
                finding.pointer(&format!("/{}", key.replace('.', "/"))).is_some_and(|value| {
                    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
                    // `~` asks for a part of the value, with `_` for a space.
                    wanted
                        .strip_prefix('~')
                        .map_or(text == wanted, |part| text.replace(' ', "_").contains(part))
                })
            }
            None => word == "use" || place["role"] == **word || finding["class"] == **word,
        };
        own == self.place
            && is_use == self.words.iter().any(|word| word == "use")
            && self.words.iter().all(holds)
    }
}

fn show(finding: &Value, place: &Value, is_use: bool) -> String {
    let [file, line, column, role, unit] = ["file", "line", "column", "role", "unit"].map(|key| &place[key]);
    let keys =
        ["class", "status", "entry", "carrier", "category", "check", "gap", "confidence", "reason", "notes"];
    let rest =
        if is_use { "use".into() } else { keys.map(|key| format!("{key}={}", finding[key])).join(" ") };
    format!("{file}:{line}:{column} {unit} {role} {rest}")
}
