//! Turns the policy's text into a `Policy`.

use toml::de::DeTable;

use super::patterns::{Kind, Patterns};
use super::schema::RUN_KEYS;
use super::table::{Table, Written};
use super::*;
use crate::text::Lines;

const MAX_BYTES: usize = 1 << 20;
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
pub fn read(bytes: &[u8]) -> (Policy, Vec<Mistake>) {
    let text = match decode(bytes) {
        Ok(text) => text,
        Err(mistake) => return (Policy::default(), vec![mistake]),
    };
    let (document, errors) = DeTable::parse_recoverable(text);
    let lines = Lines::new(bytes);
    let top = lines.start(1).unwrap_or(0);
    let mut mistakes = Vec::new();
    let top = Span { start: top, end: top };
    let policy = Table::read(String::new(), top, document.get_ref(), &mut mistakes, policy);
    if !errors.is_empty() {
        // What seems to be missing or misplaced may only have been lost to the bad syntax.
        mistakes.retain(|mistake| mistake.message.starts_with("unknown"));
        mistakes.splice(0..0, errors.iter().map(syntax));
        mistakes.sort_by_key(|mistake| lines.line(mistake.span.start));
        mistakes.dedup_by_key(|mistake| lines.line(mistake.span.start));
    }
    mistakes.sort_by_key(|mistake| mistake.span.start);
    (policy, mistakes)
}

fn decode(bytes: &[u8]) -> Result<&str, Mistake> {
    if bytes.len() > MAX_BYTES {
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

fn syntax(error: &toml::de::Error) -> Mistake {
    let message = error.message();
    let suggestion = if message.contains("duplicate key") {
        "give each key once; every compartment starts with its own `[[compartment]]`"
    } else if message.contains("escape") {
        r"write paths with `/`, and double any other `\`"
    } else if message.contains("array") && !message.contains("table") {
        r#"write a list as ["one", "two"]"#
    } else if message.contains("string") {
        "put the text between straight double quotes, on one line"
    } else {
        r#"each line is `key = "value"`, `[table]`, `[[table]]` or a `#` comment"#
    };
    Mistake::new(error.span().unwrap_or(0..0), format!("bad TOML: {message}"), suggestion)
}

fn policy(file: &mut Table) -> Policy {
    file.require("compartment", "a `[[compartment]]` with a `name`, a `model` and an `interface`");
    let mut names = Vec::new();
    let compartments = file.tables("compartment", |table| compartment(table, &mut names));
    let findings = file.table("findings", findings);
    let c = file.table("c", c_settings);
    let fix = file.table("fix", fix);
    file.table("run", |table| {
        for (key, _) in RUN_KEYS {
            table.string(key);
        }
    });
    Policy { compartments, findings, c, fix }
}

fn compartment(table: &mut Table, names: &mut Vec<String>) -> Option<Compartment> {
    table.require("name", r#"a line such as `name = "libpng"`"#);
    table.require(
        "model",
        r#"`model = "sandbox"` if it is distrusted, `"safebox"` if it is protected, or `"mutual"`"#,
    );
    table.require("interface", r#"the functions through which it is called, as in `interface = ["png_*"]`"#);

    let name = table.string("name");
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

    let functions = table.strings("interface");
    let only_negated = functions.first().filter(|_| functions.iter().all(|(text, _)| text.starts_with('!')));
    if let Some(span) = table.empty_list("interface").or(only_negated.map(|&(_, span)| span)) {
        let suggestion = r#"name the functions through which the compartment is called, as in ["png_*"]"#;
        table.note(span, "the interface holds no function", suggestion);
    }
    let interface = Patterns::new(Kind::Function, &functions, table.mistakes);
    let sources = Patterns::new(Kind::Source, &table.strings("sources"), table.mistakes);
    let libraries = Patterns::new(Kind::Library, &table.strings("libraries"), table.mistakes);

    if let Some(span) = table.empty_list("protect") {
        table.note(span, "`protect` is empty", "name a goal, or remove the key to protect all three");
    }
    let words = table.strings("protect");
    let mut protect: Vec<_> =
        words.into_iter().filter_map(|word| table.choose("goal", word, &GOALS)).collect();
    if protect.is_empty() {
        protect = GOALS.map(|(_, goal)| goal).into();
    }
    Some(Compartment { name: name?.0.into(), model: model?, interface, sources, libraries, protect })
}

fn findings(table: &mut Table) -> FindingSettings {
    let mut settings = FindingSettings::default();
    for (text, span) in table.strings("paths") {
        match ReportPath::new(text, span) {
            Ok(path) => settings.paths.push(path),
            Err(mistake) => table.mistakes.push(mistake),
        }
    }
    for ((prefix, _), folder) in table.string_map("path_map", r#"{ "/build/src" = "src" }"#) {
        let prefix = prefix.replace('\\', "/").trim_end_matches('/').to_owned();
        settings.path_map.extend(inside_project(table, folder).map(|folder| (prefix, folder)));
    }
    // Where one prefix starts another, the longer is the one that was meant.
    settings.path_map.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
    settings.binaries = texts(table.strings("binaries"));
    settings
}

fn c_settings(table: &mut Table) -> CSettings {
    let include_dirs = texts(table.strings("include_dirs"));
    let defines = table.strings("defines");
    for &(define, span) in &defines {
        if !is_identifier(define.split(['=', '(']).next().unwrap_or(define)) {
            let suggestion = "write `NAME` or `NAME=VALUE`, without `-D`";
            table.note(span, format!("`{define}` does not define a macro"), suggestion);
        }
    }
    let compile_commands = table.string("compile_commands").map(|(text, _)| text.into());
    CSettings { include_dirs, defines: texts(defines), compile_commands }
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
                &["value", "size", "min", "max"].map(|name| (name, ())),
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
    Some(Validator { function: function?, checks: checks?, of_type, arguments })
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
fn inside_project(table: &mut Table, (path, span): Written) -> Option<String> {
    let parts: Vec<_> = path.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if path.starts_with(['/', '\\', '~']) || path.get(1..2) == Some(":") || parts.contains(&"..") {
        let suggestion = "write a path relative to the project's root, without `..`";
        table.note(span, format!("`{path}` has to be inside the project"), suggestion);
        return None;
    }
    Some(parts.join("/"))
}

fn is_identifier(word: &str) -> bool {
    word.starts_with(|c: char| !c.is_ascii_digit()) && word.chars().all(|c| c.is_alphanumeric() || c == '_')
}

fn texts(written: Vec<Written>) -> Vec<String> {
    written.into_iter().map(|(text, _)| text.into()).collect()
}
