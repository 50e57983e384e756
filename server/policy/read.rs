//! Turns the policy's text into a `Policy`.

use super::patterns::{Kind, Patterns};
use super::profile::Loader;
use super::table::{Table, Written};
use super::*;
use crate::text::without_bom;

pub const MOST_BYTES: usize = 1 << 20;
const MODELS: [(&str, Model); 3] =
    [("sandbox", Model::Sandbox), ("safebox", Model::Safebox), ("mutual", Model::Mutual)];
const GOALS: [(&str, Goal); 3] = [
    ("confidentiality", Goal::Confidentiality),
    ("integrity", Goal::Integrity),
    ("availability", Goal::Availability),
];
const CHECKED: [(&str, Checked); 4] = [
    ("pointer", Checked::Pointer),
    ("string", Checked::String),
    ("scalar", Checked::Scalar),
    ("handle", Checked::Handle),
];

/// The policy, and its mistakes in the order of the text. With any mistake, the policy lacks
/// something that its author meant it to have.
pub fn read_with(bytes: &[u8], loader: Loader) -> (Policy, Vec<Mistake>) {
    with_loader(bytes, Some(loader))
}

/// The same, for a policy that has no project.
pub fn read(bytes: &[u8]) -> (Policy, Vec<Mistake>) {
    read_with(bytes, &|_| Err("there is no project".into()))
}

/// A profile is read with no `loader`.
pub(super) fn with_loader(bytes: &[u8], loader: Option<Loader>) -> (Policy, Vec<Mistake>) {
    let document = match decode(bytes).and_then(syntax::parse) {
        Ok(document) => document,
        Err(mistake) => return (Policy::default(), vec![mistake]),
    };
    let mut mistakes = Vec::new();
    let top = bytes.len() - without_bom(bytes).len();
    let policy =
        Table::new("", Span::new(top, top), &document, &mut mistakes).read(|file| policy(file, loader));
    mistakes.sort_by_key(|mistake| mistake.span.start);
    (policy, mistakes)
}

fn decode(bytes: &[u8]) -> Result<&str, Mistake> {
    if bytes.len() > MOST_BYTES {
        return Err(Mistake::new(
            0..0,
            "the policy is larger than 1 MiB",
            "use globs in place of long lists",
        ));
    }
    str::from_utf8(bytes).map_err(|error| {
        let at = error.valid_up_to();
        Mistake::new(at..at + 1, "the policy is not UTF-8, as TOML has to be", "save the file as UTF-8")
    })
}

fn policy(file: &mut Table, loader: Option<Loader>) -> Policy {
    file.require("compartment", "a `[[compartment]]` with a `name`, a `model` and an `interface`");
    let (mut names, mut profiles) = (Vec::new(), Vec::new());
    let compartments = file.tables("compartment", |table| {
        let named = table.string("profile");
        let mut profile = named.and_then(|it| profile::load(table, it, loader));
        let base = profile.as_mut().and_then(|it| it.compartments.pop());
        profiles.extend(profile);
        compartment(table, &mut names, named, base)
    });
    let contracts = file.tables("contract", stated::read);
    let mut expected_paths = Vec::new();
    let findings = file.table("findings", |table| findings(table, &mut expected_paths));
    let c = file.table("c", |table| c_settings(table, &mut expected_paths));
    let analysis = file.table("static", |table| StaticSettings {
        tests: table.flag("tests"),
        exclude: Patterns::new(Kind::Source, &table.strings("exclude"), table.mistakes),
    });
    let fix = file.table("fix", fix);
    let run = file.table("run", run::read);
    let mut policy = Policy {
        compartments,
        contracts,
        findings,
        c,
        analysis,
        fix,
        run,
        expected_paths,
        profiles: Vec::new(),
    };
    profiles.into_iter().for_each(|it| policy.build_on(it));
    policy
}

/// `base` is the compartment of the `profile`.
fn compartment(
    table: &mut Table,
    names: &mut Vec<String>,
    profile: Option<Written>,
    base: Option<Compartment>,
) -> Option<Compartment> {
    if profile.is_none() {
        table.require("name", r#"a line such as `name = "libpng"`"#);
        table.require(
            "model",
            r#"`model = "sandbox"` if it is distrusted, `"safebox"` if it is protected, or `"mutual"`"#,
        );
    }
    let at = profile.map(|it| it.1).unwrap_or_default();
    let (first_functions, first_sources) = base.as_ref().map(Compartment::patterns).unwrap_or_default();
    let after = |first: &'_ [String], own: Vec<Written>| -> Vec<(String, Span)> {
        first
            .iter()
            .map(|it| (it.clone(), at))
            .chain(own.into_iter().map(|(text, span)| (text.into(), span)))
            .collect()
    };
    let base_name = base.as_ref().map(|it| it.name.clone());

    let name = table.string("name").or(base_name.as_deref().map(|it| (it, at)));
    if let Some((name, span)) = name {
        if name.eq_ignore_ascii_case(HOST) {
            table.note(
                span,
                "`host` is the name of all code outside the compartments",
                "choose another name",
            );
        } else if names.iter().any(|taken| taken == name) {
            table.note(span, format!("two compartments are named `{name}`"), "rename one, or merge them");
        }
        names.push(name.into());
    }
    let model = table.string("model").and_then(|word| table.choose("model", word, &MODELS));
    let model = model.or(base.as_ref().map(|it| it.model));

    let entries = Entries::read(table, model, base.as_ref().map(|it| it.entries.clone()).unwrap_or_default());
    if profile.is_none() && entries.is_empty() {
        table.require(
            "interface",
            r#"the functions through which it is called, as in `interface = ["png_*"]`"#,
        );
    }
    let (functions, sources) = (
        after(&first_functions, table.strings("interface")),
        after(&first_sources, table.strings("sources")),
    );
    let [functions, sources] =
        [&functions, &sources].map(|all| Vec::from_iter(all.iter().map(|it| (it.0.as_str(), it.1))));
    let only_negated = functions.first().filter(|_| functions.iter().all(|(text, _)| text.starts_with('!')));
    if let Some(span) =
        table.empty_list("interface").or(only_negated.map(|&(_, span)| span)).filter(|_| entries.is_empty())
    {
        let suggestion = r#"name the functions through which the compartment is called, as in ["png_*"]"#;
        table.note(span, "the interface holds no function", suggestion);
    }
    let interface = Patterns::new(Kind::Function, &functions, table.mistakes);
    let sources = Patterns::new(Kind::Source, &sources, table.mistakes);
    let libraries = Patterns::new(Kind::Library, &table.strings("libraries"), table.mistakes);

    if let Some(span) = table.empty_list("protect") {
        table.note(span, "`protect` is empty", "name a goal, or remove the key to protect all three");
    }
    let words = table.strings("protect");
    let mut protect: Vec<_> =
        words.into_iter().filter_map(|word| table.choose("goal", word, &GOALS)).collect();
    if protect.is_empty() {
        protect = base.as_ref().map_or(GOALS.map(|(_, goal)| goal).into(), |it| it.protect.clone());
    }
    let isolation = table.string("isolation").map(|written| isolation(table, written, model));
    let (mut trust, isolation) =
        (Trust::read(table), isolation.or(base.as_ref().and_then(|it| it.isolation.clone())));
    trust.extend(base.map(|it| it.trust).unwrap_or_default());
    Some(Compartment {
        profile: profile.map(|it| it.0.into()),
        trust,
        entries,
        name: name?.0.into(),
        model: model?,
        interface,
        sources,
        libraries,
        protect,
        isolation,
        layer: None,
    })
}

fn isolation(table: &mut Table, (name, span): Written, model: Option<Model>) -> Isolation {
    if name.eq_ignore_ascii_case(WASM2C) {
        if model.is_some_and(|it| it != Model::Sandbox) {
            table.note(span, "wasm2c protects only the host", r#"write `model = "sandbox"`"#);
        }
        return Isolation::Wasm2c;
    } else if !is_identifier(name) {
        let suggestion =
            "write `wasm2c`, or the bare name of a function `size_t f(const void *at, int access)`";
        table.note(span, format!("`{name}` is no isolation"), suggestion);
    }
    Isolation::Function(name.into())
}

fn findings(table: &mut Table, expected: &mut Vec<(String, Span)>) -> FindingSettings {
    let mut settings = FindingSettings::default();
    for (text, span) in table.strings("paths") {
        match ReportPath::new(text, span) {
            Ok(path) => settings.paths.push(path),
            Err(mistake) => table.mistakes.push(mistake),
        }
    }
    for ((prefix, _), folder) in table.string_map("path_map", r#"{ "/build/src" = "src" }"#) {
        let prefix = prefix.replace('\\', "/").trim_end_matches('/').to_owned();
        if let Some(path) = inside_project(table, folder) {
            expected.push((path.clone(), folder.1));
            settings.path_map.push((prefix, path));
        }
    }
    // Where one prefix starts another, the longer is the one that was meant.
    settings.path_map.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
    settings.binaries = texts(table.strings("binaries"));
    settings
}

fn c_settings(table: &mut Table, expected: &mut Vec<(String, Span)>) -> CSettings {
    let include_dirs = table.strings("include_dirs");
    let defines = table.strings("defines");
    for &(define, span) in &defines {
        if !is_identifier(define.split(['=', '(']).next().unwrap_or(define)) {
            let suggestion = "write `NAME` or `NAME=VALUE`, without `-D`";
            table.note(span, format!("`{define}` does not define a macro"), suggestion);
        }
    }
    let compile_commands = table.string("compile_commands");
    expected.extend(include_dirs.iter().chain(&compile_commands).map(|&(path, span)| (path.into(), span)));
    let compile_commands = compile_commands.map(|(path, _)| path.into());
    CSettings { include_dirs: texts(include_dirs), defines: texts(defines), compile_commands }
}

fn fix(table: &mut Table) -> FixSettings {
    let header = table.string("header").and_then(|written| {
        let header = inside_project(table, written)?;
        // The name ends up between the quotes of an `#include`.
        if !header.ends_with(".h") || header.contains(|c: char| c == '"' || c.is_control()) {
            let suggestion = "name a file that ends in `.h`, such as `src/civguard.h`";
            table.note(written.1, format!("`{}` is not a header's name", written.0), suggestion);
        }
        Some(header)
    });
    FixSettings {
        header,
        on_failure: table.string("on_failure").map(|(text, _)| text.trim().replace("\r\n", "\n")),
        stop: table.string("stop").map(|(text, _)| text.trim().trim_end_matches(';').into()),
        error_codes: texts(table.strings("error_codes")),
        validators: table.tables("validator", validator),
        bounds: table.tables("bound", bound),
    }
}

fn validator(table: &mut Table) -> Option<Validator> {
    table.require("function", r#"a line such as `function = "image_is_valid"`"#);
    table.require("checks", r#"`checks = "pointer"`, `"string"`, `"scalar"` or `"handle"`"#);
    let function = function_name(table);
    let checks = table.string("checks").and_then(|word| table.choose("kind of value", word, &CHECKED));
    let of_type = table.string("type").map(|(text, _)| text.trim().into());
    let arguments = table.strings("arguments");
    let before = table.mistakes.len();
    for &(argument, span) in &arguments {
        let braced = argument.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        for word in braced.filter(|word| is_identifier(word)) {
            table.choose(
                "placeholder",
                (word, span),
                &["value", "size", "min", "max", "access"].map(|name| (name, ())),
            );
        }
    }
    let first = table.empty_list("arguments").or(arguments.first().map(|&(_, span)| span));
    let is_given =
        table.mistakes.len() > before || arguments.iter().any(|(text, _)| text.contains("{value}"));
    if let Some(span) = first.filter(|_| !is_given) {
        table.note(span, "the validator is never given the value", "put `{value}` in one of its arguments");
    }
    let arguments = if arguments.is_empty() { vec!["{value}".into()] } else { texts(arguments) };
    let succeeds = stated::success(table);
    if let Some((_, span)) = table.peek("succeeds").filter(|_| succeeds == Success::Returning) {
        table.note(
            span,
            "a guard has to be told the outcome",
            "write a `[[contract]]` for a check that leaves by itself",
        );
    }
    let [read, write] = stated::accesses(table, arguments.iter().any(|it| it.contains("{access}")));
    Some(Validator { function: function?, checks: checks?, of_type, arguments, read, write, succeeds })
}

fn bound(table: &mut Table) -> Option<Bound> {
    table.require("function", r#"the function that gets the guard, as in `function = "draw"`"#);
    table.require("unit", r#"the expression that holds the value, as in `unit = "count"`"#);
    table.require("min", "the least value that is allowed, as in `min = 0`");
    table.require("max", r#"the greatest value that is allowed, as in `max = "MAX_ROWS - 1"`"#);
    let (function, unit) = (function_name(table), table.string("unit"));
    let (min, max) = (table.expression("min"), table.expression("max"));
    let ((min, span), (max, _)) = (min?, max?);
    if is_empty_range(&min, &max) {
        table.note(span, "`min` is greater than `max`", "swap them");
    }
    Some(Bound { function: function?, unit: unit?.0.trim().into(), min, max })
}

/// Whether both are numbers, with no value from the one to the other.
pub fn is_empty_range(min: &str, max: &str) -> bool {
    matches!((min.parse::<i128>(), max.parse::<i128>()), (Ok(min), Ok(max)) if min > max)
}

fn function_name(table: &mut Table) -> Option<String> {
    let (name, span) = table.string("function")?;
    if !is_identifier(name) {
        table.note(span, format!("`{name}` is not a function's name"), "write the bare name");
    }
    Some(name.into())
}

/// The path with `/` between its parts and no `.` among them. The root itself is the empty path.
pub(super) fn inside_project(table: &mut Table, (path, span): Written) -> Option<String> {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with(['/', '\\', '~']) || path.get(1..2) == Some(":") || parts.contains(&"..") {
        let suggestion = "write a path relative to the project's root, without `..`";
        table.note(span, format!("`{path}` has to be inside the project"), suggestion);
        return None;
    }
    Some(parts.join("/"))
}

pub(super) fn is_identifier(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}

pub(super) fn texts(written: Vec<Written>) -> Vec<String> {
    written.into_iter().map(|(text, _)| text.into()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::Value;
    use toml::de::DeTable;

    use super::*;

    const FULL: &str = r#"
[[compartment]]
name = "z"
model = "mutual"
interface = [
    "z_*",
]
sources = ["z"]
libraries = ["libz.so*"]
protect = ["integrity"]
[findings]
paths = ["logs/*.log"]
path_map = { "/b" = ".", 'C:\b\src\' = "./lib/" }
binaries = ["build"]
[c]
include_dirs = ["include"]
defines = ["A", "B=1", "C(x)=x"]
compile_commands = "build/compile_commands.json"
[fix]
header = "./src/guard.h"
on_failure = """
log();
abort();
"""
[[fix.validator]]
function = "ok"
checks = "handle"
type = "FILE *"
[[fix.validator]]
function = "within"
checks = "scalar"
arguments = ["{value}", "{max} + 1"]
[[fix.bound]]
function = "f"
unit = "n"
min = -1_000
max = "N - 1"
[run]
build = "make"
workload = "./a"
test = "make check"
"#;

    #[test]
    fn every_key_is_read_whatever_the_line_ends() {
        for text in [FULL.into(), format!("\u{feff}{}", FULL.replace('\n', "\r\n"))] {
            let (Policy { compartments, findings, c, fix, .. }, mistakes) = read(text.as_bytes());
            assert!(mistakes.is_empty(), "{mistakes:?}");
            assert_eq!(
                (compartments[0].model, &compartments[0].protect[..]),
                (Model::Mutual, &[Goal::Integrity][..])
            );
            assert_eq!(findings.path_map, [("C:/b/src".into(), "lib".into()), ("/b".into(), String::new())]);
            assert_eq!(c.defines, ["A", "B=1", "C(x)=x"]);
            assert_eq!(fix.header.unwrap(), "src/guard.h");
            assert_eq!(fix.on_failure.unwrap(), "log();\nabort();");
            assert_eq!(fix.validators[0].arguments, ["{value}"]);
            assert_eq!(fix.validators[0].of_type.as_deref(), Some("FILE *"));
            assert_eq!([&fix.bounds[0].min, &fix.bounds[0].max], ["-1000", "N - 1"]);
        }
    }

    /// Each table of the schema, when written empty and with a stray key, makes the reader list its keys.
    #[test]
    fn the_schema_and_the_reader_agree_on_keys() {
        let mut tables =
            vec![(String::new(), String::new(), serde_json::from_str::<Value>(&schema()).unwrap())];
        while let Some((name, header, table)) = tables.pop() {
            let text = format!("{header}\nunheard_of = 1");
            let mistakes = read(text.as_bytes()).1;
            let listed = mistakes.last().unwrap().suggestion.as_ref().unwrap();
            let mut known: Vec<_> = listed.split('`').skip(1).step_by(2).collect();
            known.sort_unstable();
            let properties = table["properties"].as_object().unwrap();
            assert_eq!(known, properties.keys().collect::<Vec<_>>(), "{name}");

            let own = mistakes
                .iter()
                .filter(|it| it.span.range() == (header.rfind('\n').map_or(0, |it| it + 1)..header.len()));
            let missing: Vec<_> = own.map(|it| it.message.split('`').nth(1).unwrap()).collect();
            let required = table["anyOf"][0]["required"].as_array().or(table["required"].as_array());
            assert_eq!(missing, required.cloned().unwrap_or_default(), "{name}");
            for (key, value) in properties {
                assert!(value["description"].is_string(), "{name}{key}");
                if value["properties"].is_object() {
                    tables.push((format!("{name}{key}."), format!("{header}\n[{name}{key}]"), value.clone()));
                } else if value["items"]["properties"].is_object() {
                    tables.push((
                        format!("{name}{key}."),
                        format!("[[{name}{key}]]"),
                        value["items"].clone(),
                    ));
                }
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn damage_gives_mistakes_inside_the_text(
            edits in prop::collection::vec((0..FULL.len() - 30, 0..6usize, "[\\[\\]{}\"'=,.\n\r é#\\\\!]{0,3}"), 1..5),
        ) {
            let mut text = FULL.as_bytes().to_vec();
            for (at, length, new) in edits {
                text.splice(at..at + length, new.bytes());
            }
            let mistakes = read(&text).1;
            prop_assert!(mistakes.iter().all(|it| it.span.end as usize <= text.len()));
            let is_toml = str::from_utf8(&text).is_ok_and(|text| DeTable::parse(text).is_ok());
            prop_assert!(is_toml || mistakes.len() == 1);
        }
    }
}
