//! The generated header of one function, which holds its allowlist and its wrapper. The user may edit it.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::RUNTIME;
use super::allowlist::Allowlist;
use crate::c::{Program, Source, Type};
use crate::paths::base_name;

const PREFIX: &str = "contained_";

#[derive(Clone)]
pub struct Header {
    pub file: String,
    pub text: String,
    function: String,
}

/// The function whose header `file` is, going by its name.
pub fn function_of(file: &str) -> Option<&str> {
    base_name(file).strip_prefix(PREFIX)?.strip_suffix(".h")
}

impl Header {
    /// A header that allows nothing. `caller` has the function's declaration.
    pub fn new(program: &Program, caller: &Arc<Source>, function: &str, folder: &Path) -> Result<Self> {
        let file = folder.join(format!("{PREFIX}{function}.h")).to_string_lossy().into_owned();
        Ok(Self { file, text: wrapper(program, caller, function)?, function: function.into() })
    }

    pub fn existing(program: &Program, function: &str) -> Option<Self> {
        let source = program.namesakes(&format!("{PREFIX}{function}.h")).next()?;
        let text = String::from_utf8_lossy(source.text()).into_owned();
        Some(Self { file: source.name.to_string(), text, function: function.into() })
    }

    /// The runtime that it includes.
    pub fn runtime(&self) -> String {
        Path::new(&self.file).with_file_name(RUNTIME).to_string_lossy().into_owned()
    }

    /// Where the variable that ends in `part` is followed by `pattern`, the pattern's group.
    fn find(&self, part: &str, pattern: &str) -> Result<Range<usize>> {
        let variable = format!("{PREFIX}{}_{part}", self.function);
        let found = Regex::new(&format!(r"\b{}{pattern}", regex::escape(&variable)))?.captures(&self.text);
        found.and_then(|it| it.get(1)).map(|it| it.range()).with_context(|| {
            format!(
                "{} no longer defines `{variable}` as civguard wrote it; put that back, or remove the file",
                self.file
            )
        })
    }

    fn switch(&self) -> Result<Range<usize>> {
        self.find("only_reports", r"\s*=\s*(\w+)\s*;")
    }

    pub fn denies(&self) -> bool {
        self.switch().is_ok_and(|it| &self.text[it] == "0")
    }

    /// This header, with `list` added to what it allows already.
    pub fn extended(&self, list: &Allowlist, only_reports: bool) -> Result<Self> {
        let call = |name: &String| {
            if name.starts_with(char::is_numeric) { name.clone() } else { format!("SYS_{name}") }
        };
        let paths = list.paths.iter().map(|(access, path)| {
            format!(
                "{{{}, CIVGUARD_{}}}",
                literal(&path.to_string_lossy()),
                access.to_string().to_uppercase()
            )
        });
        let parts: [(&str, Vec<String>); 3] = [
            ("calls", list.syscalls.iter().map(call).collect()),
            ("paths", paths.collect()),
            ("targets", list.targets.iter().map(|it| literal(it)).collect()),
        ];
        let (mut header, newline) = (self.clone(), if self.text.contains("\r\n") { "\r\n" } else { "\n" });
        for (part, rows) in parts {
            let last = header.find(part, r"\[\]\s*=(?s:.*?)(-1|\{\s*NULL\s*,\s*0\s*\}|NULL)\s*,?\s*\};")?;
            let rows: String = rows.iter().map(|row| format!("{row},{newline}    ")).collect();
            header.text.insert_str(last.start, &rows);
        }
        header.text.replace_range(header.switch()?, if only_reports { "1" } else { "0" });
        Ok(header)
    }
}

fn wrapper(program: &Program, caller: &Arc<Source>, name: &str) -> Result<String> {
    let unit = program.unit_of(caller);
    let signature = unit.object(name.into()).and_then(|object| unit.signature(&object.ty));
    let signature = signature
        .with_context(|| format!("the declaration of `{name}` was not found from {}", caller.name))?;
    ensure!(
        !signature.is_variadic,
        "`{name}` has variable arguments; contain a function that calls it instead"
    );
    let declare = |ty: &Type, variable: &str| {
        let plain = match unit.adjust_parameter(ty) {
            Type::Const(inner) => (*inner).clone(),
            other => other,
        };
        plain.declare(variable).with_context(|| format!("a type in the declaration of `{name}` has no name"))
    };
    let (mut parameters, mut arguments, mut stores) = (Vec::new(), Vec::new(), String::new());
    for (number, ty) in (1..).zip(&signature.parameters) {
        parameters.push(declare(ty, &format!("argument{number}"))?);
        arguments.push(format!("frame->argument{number}"));
        writeln!(stores, "    frame.argument{number} = argument{number};")?;
    }
    let has_result = unit.resolve(&signature.returns) != Type::Void;
    let result = declare(if has_result { &signature.returns } else { &Type::INT }, "result")?;
    let fields: String = parameters.iter().chain([&result]).map(|field| format!("    {field};\n")).collect();
    let list = if parameters.is_empty() { "void".into() } else { parameters.join(", ") };
    let call = format!("{name}({})", arguments.join(", "));
    Ok(include_str!("../../snippets/contained.h")
        .replace("@FIELDS@", &fields)
        .replace(
            "@CALL@",
            &format!("frame->result = {}", if has_result { call } else { format!("({call}, 0)") }),
        )
        .replace("@HEAD@", &declare(&signature.returns, &format!("{PREFIX}{name}({list})"))?)
        .replace("@STORES@", &stores)
        .replace("@RETURN@", if has_result { "    return frame.result;\n" } else { "" })
        .replace("@NAME@", name))
}

/// `text` as a C string, whatever it holds.
fn literal(text: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b" ./:_-+,[]=~".contains(&byte);
    let bytes = text
        .bytes()
        .map(|byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:03o}") });
    format!("\"{}\"", bytes.collect::<String>())
}
