//! The edits that send each trusted call of one function through its contained wrapper.

use std::fmt::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::Allowlist;
use crate::c::{Name, Program, Source, TokenKind, Type};
use crate::finding::{Edit, FileChange};
use crate::policy::{Model, Policy};
use crate::text::Span;

/// Names the file to which the copies that civguard builds write their log.
pub const LOG_VARIABLE: &str = "CIVGUARD_CONTAIN_LOG";
const RUNTIME: &str = "civguard_contain.h";
const PREFIX: &str = "contained_";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Tracing,
    Validating,
    Reporting,
    Enforcing,
}

pub struct Wrapping<'a> {
    program: &'a Program,
    name: &'a str,
    /// The nearest folder above all callers, with its `/`.
    folder: String,
    callers: Vec<FileChange>,
    /// The template, with all but the list filled in.
    wrapper: String,
}

impl<'a> Wrapping<'a> {
    pub fn new(policy: &Policy, program: &'a Program, name: &'a str) -> Result<Self> {
        let is_trusted = |file: &str| {
            !policy.compartments.iter().any(|it| it.model == Model::Sandbox && it.holds_source(file))
        };
        let files = program.files_mentioning(Name::from(name));
        let files = files.filter(|it| it.name.ends_with(".c") && is_trusted(&it.name) && !it.is_test());
        let calls: Vec<_> =
            files.map(|it| (it, calls_in(it, name))).filter(|(_, calls)| !calls.is_empty()).collect();
        let is_done = program.namesakes(&format!("{PREFIX}{name}.h")).next().is_some();
        ensure!(
            !is_done,
            "`{name}` is contained already; its list is in {PREFIX}{name}.h, which you can edit"
        );
        let (first, _) = calls
            .first()
            .with_context(|| format!("no trusted C file of the project calls `{name}` by name"))?;
        let is_common =
            |folder: &&Path| calls.iter().all(|(it, _)| Path::new(it.name.as_str()).starts_with(folder));
        let folder =
            Path::new(first.name.as_str()).ancestors().skip(1).find(is_common).unwrap_or(Path::new(""));
        let folder: String = folder.iter().map(|part| format!("{}/", part.to_string_lossy())).collect();
        let wrapper = wrapper(program, first, name)?;
        let change = |(source, calls): &(&Arc<Source>, Vec<u32>)| {
            let up = "../".repeat(source.name[folder.len()..].matches('/').count());
            let newline = if memchr::memmem::find(source.text(), b"\r\n").is_some() { "\r\n" } else { "\n" };
            let is_in_header = program
                .unit_of(source)
                .object(name.into())
                .is_some_and(|it| it.declared_in.name != source.name);
            let include = format!("#include \"{up}{PREFIX}{name}.h\"{newline}");
            let insert = |at: u32, text: &str| Edit { span: Span { start: at, end: at }, text: text.into() };
            let edits = [insert(include_place(source, calls[0], is_in_header), &include)].into_iter();
            let edits = edits.chain(calls.iter().map(|&at| insert(at, PREFIX))).collect();
            FileChange { file: source.name.to_string(), before: source.shared_text().cloned(), edits }
        };
        let callers = calls.iter().map(change).collect();
        Ok(Self { program, name, folder, callers, wrapper })
    }

    pub fn header(&self) -> String {
        format!("{}{PREFIX}{}.h", self.folder, self.name)
    }

    pub fn changes(&self, list: &Allowlist, mode: Mode) -> Vec<FileChange> {
        let rows = |all: Vec<String>| all.iter().map(|row| format!("    {row},\n")).collect::<String>();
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
        let header = self
            .wrapper
            .replace(
                "@ONLY_REPORTS@",
                if matches!(mode, Mode::Tracing | Mode::Reporting) { "1" } else { "0" },
            )
            .replace("@CALLS@", &rows(list.syscalls.iter().map(call).collect()))
            .replace("@TARGETS@", &rows(list.targets.iter().map(|it| literal(it)).collect()))
            .replace("@PATHS@", &rows(paths.collect()));
        let is_trial = matches!(mode, Mode::Tracing | Mode::Validating);
        let logging = if is_trial {
            format!("#define {LOG_VARIABLE} getenv(\"{LOG_VARIABLE}\")\n")
        } else {
            String::new()
        };
        let runtime = logging + include_str!("../../snippets/civguard_contain.h");
        let own = [(self.header(), header), (format!("{}{RUNTIME}", self.folder), runtime)];
        let own = own.into_iter().map(|(file, text)| (self.program.text(&file), file, text.into_bytes()));
        let own = own.filter(|(before, _, text)| before.as_deref() != Some(text));
        self.callers
            .iter()
            .cloned()
            .chain(own.map(|(before, file, text)| FileChange::rewrite(file, before, text)))
            .collect()
    }
}

/// Where each call starts. A function's calls of itself are inside its region already.
fn calls_in(source: &Source, name: &str) -> Vec<u32> {
    let others = source.functions().filter(|function| function.name != name);
    let calls = others.flat_map(|function| {
        let body: Vec<_> = source.lexemes(function.span).skip_while(|(_, text)| *text != b"{").collect();
        let is_call = |it: &&[(_, &[u8])]| {
            !matches!(it[0].1, b"." | b"->") && it[1].1 == name.as_bytes() && it[2].1 == b"("
        };
        body.windows(3).filter(is_call).map(|it| it[1].0.span.start).collect::<Vec<_>>()
    });
    calls.collect()
}

/// The start of a line before `call` that is in no conditional and no braces, and follows the declaration.
fn include_place(source: &Source, call: u32, is_in_header: bool) -> u32 {
    let (mut conditionals, mut braces, mut place) = (0, 0, None);
    let mut has_hidden_include = false;
    let caller =
        source.functions().find(|function| function.span.end > call).map_or(call, |it| it.span.start);
    for (lexeme, text) in source.lexemes(Span { start: 0, end: caller }) {
        let directive = text.strip_prefix(b"#").filter(|_| lexeme.kind == TokenKind::Directive);
        let is = |word: &[u8]| directive.is_some_and(|it| it.trim_ascii_start().starts_with(word));
        conditionals += i32::from(is(b"if")) - i32::from(is(b"endif"));
        braces += i32::from(text == b"{") - i32::from(text == b"}");
        has_hidden_include |= is(b"include");
        let ends_item = !is_in_header && matches!(text, b";" | b"}");
        if conditionals == 0 && braces == 0 && (std::mem::take(&mut has_hidden_include) || ends_item) {
            place = source.lines().start(source.lines().line(lexeme.span.end - 1) + 1);
        }
    }
    place.filter(|&place| place <= caller).unwrap_or(caller)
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
        let plain = match (ty, unit.resolve(ty)) {
            (_, Type::Array(element, _)) => Type::Pointer(element),
            (_, Type::Function(_)) => ty.clone().pointer_to(),
            (Type::Const(inner), _) => (**inner).clone(),
            _ => ty.clone(),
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
