//! What the options of one command mean to the preprocessor: where it searches, and what it reads first.

use std::path::{Component, Path, PathBuf};

use super::command::Command;
use super::compiler::{Compiler, Target, define, undefine};
use super::search::{Folders, SearchPath};
use crate::c::Settings;

/// The options that take a value, joined to them or as the next argument. Of two that start alike, the longer is first.
const WITH_VALUE: [&str; 20] = [
    "-D",
    "-U",
    "-I",
    "-iquote",
    "-isystem-after",
    "-isystem",
    "-idirafter",
    "-iprefix",
    "-iwithprefixbefore",
    "-iwithprefix",
    "-iwithsysroot",
    "-isysroot",
    "-include-pch",
    "-include",
    "-imacros",
    "-ivfsoverlay",
    "-target",
    "-arch",
    "-working-directory",
    "-specs",
];
/// Long options, which take their value after `=` or as the next argument, each with the name used here.
const LONG: [(&str, &str); 16] = [
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--include-directory", "-I"),
    ("--include-directory-after", "-idirafter"),
    ("--include-prefix", "-iprefix"),
    ("--include-with-prefix", "-iwithprefix"),
    ("--include-with-prefix-after", "-iwithprefix"),
    ("--include-with-prefix-before", "-iwithprefixbefore"),
    ("--include", "-include"),
    ("--imacros", "-imacros"),
    ("--sysroot", "--sysroot"),
    ("--target", "-target"),
    ("--specs", "-specs"),
    ("--config", "--config"),
    ("--std", "-std"),
    ("-std", "-std"),
];

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Flags {
    pub search: SearchPath,
    /// The `#define`, `#undef` and `#include` lines that the options amount to.
    pub prelude: String,
    /// An option such as `-march=native`, which defines macros that only the compiler knows.
    pub unknown_processor: Option<String>,
    /// Why the file is not read just as its command says.
    pub refusal: Option<String>,
}

impl Flags {
    /// For a project without a database: what most builds would define.
    pub fn guessed(settings: &Settings) -> Self {
        let (target, usual) = (Target::host(), ["HAVE_CONFIG_H", "_GNU_SOURCE"]);
        let defines = usual.into_iter().chain(settings.defines.iter().map(String::as_str));
        let folders = Folders { plain: settings.include_dirs.clone(), ..Folders::default() };
        Self {
            search: folders.in_order(&target.multiarch()),
            prelude: target.names().into_iter().chain(defines).map(define).collect(),
            unknown_processor: None,
            refusal: None,
        }
    }

    /// The policy's folders come before the command's, and its definitions after.
    pub fn of(command: Command, root: &Path, settings: &Settings) -> Self {
        let options = with_values(&command.options);
        let last = |name| options.iter().rfind(|it| it.0 == name).map(|it| it.1);
        let directory =
            command.directory.join(last("-working-directory").unwrap_or_default().trim_start_matches('='));
        // clang heeds `-isysroot` only for Apple's systems.
        let is_apple = cfg!(target_os = "macos") || last("-target").is_some_and(|it| it.contains("apple"));
        let header_root = last("-isysroot").filter(|_| is_apple || !command.is_clang);
        let sysroot = header_root.or(last("--sysroot")).map(|it| locate(&directory.join(it), root));
        let path = |value: &str| match value
            .strip_prefix('=')
            .or(value.strip_prefix("$SYSROOT"))
            .zip(sysroot.as_ref())
        {
            Some((rest, sysroot)) => locate(&sysroot.join(rest.trim_start_matches('/')), root),
            None => locate(&directory.join(value), root),
        };
        // A forced header is looked for in the working folder, and then as any `#include "name"` is.
        let include = |name: &str| match Some(path(name)).filter(|it| it.is_file()) {
            Some(file) => format!("#include \"{}\"\n", file.display()),
            None => format!("#include \"{name}\"\n"),
        };

        let (mut compiler, mut refusal) = (Compiler::new(&command), command.refusal.clone());
        let mut folders =
            Folders { plain: settings.include_dirs.clone(), sysroot: sysroot.clone(), ..Folders::default() };
        let (mut defines, mut macro_files, mut includes) = (String::new(), String::new(), String::new());
        let (mut prefix, mut prefixed, mut last_system) = ("", Vec::new(), Vec::new());
        for &(option, value) in &options {
            match option {
                "-D" => defines += &define(value),
                "-U" => defines += &undefine(value),
                "-imacros" => macro_files += &include(value),
                "-include" => includes += &include(value),
                "-I" if value == "-" => {
                    folders.quoted.extend(folders.plain.drain(settings.include_dirs.len()..));
                    folders.omits_includers = true;
                }
                "-I" => folders.plain.push(path(value)),
                "-iquote" => folders.quoted.push(path(value)),
                "-isystem" => folders.system.push(path(value)),
                "-iwithsysroot" if sysroot.is_some() => folders.system.push(path(&format!("={value}"))),
                "-iwithsysroot" => folders.system.push(path(value)),
                "-idirafter" => last_system.push(path(value)),
                "-iprefix" => prefix = value,
                "-iwithprefixbefore" => prefixed.push(path(&format!("{prefix}{value}"))),
                "-iwithprefix" if command.is_clang => folders.after.push(path(&format!("{prefix}{value}"))),
                "-iwithprefix" => folders.system.push(path(&format!("{prefix}{value}"))),
                "-nostdinc" | "--no-standard-includes" => {
                    (folders.omits_compilers, folders.omits_libraries) = (true, true);
                }
                "-nostdlibinc" => folders.omits_libraries = true,
                "-nobuiltininc" => folders.omits_compilers = true,
                // CMake also names the header itself, with `-include`.
                "-include-pch" if last("-include").is_some() => {}
                "-specs" if leaves_preprocessor_alone(&path(value.trim_start_matches('='))) => {}
                "-include-pch" | "-ivfsoverlay" | "-specs" | "--config" => {
                    refusal = Some(format!("only the compiler can read the file that `{option}` names"));
                }
                _ => compiler.take(option, value),
            }
        }
        folders.plain.extend(prefixed);
        folders.after.extend(last_system);
        if let Some(missing) = sysroot.as_ref().filter(|it| !it.is_dir()) {
            refusal = Some(format!("the system root `{}` does not exist", missing.display()));
        }
        defines.extend(settings.defines.iter().map(|it| define(it)));
        Self {
            search: folders.in_order(&compiler.target.multiarch()),
            prelude: [compiler.macros(), defines, macro_files, includes].concat(),
            refusal: refusal.or_else(|| compiler.refusal()),
            unknown_processor: compiler.unknown_processor,
        }
    }
}

/// Each option with its value, which is empty for one that takes none.
fn with_values(arguments: &[String]) -> Vec<(&str, &str)> {
    let (mut arguments, mut options) = (arguments.iter().map(String::as_str), Vec::new());
    while let Some(argument) = arguments.next() {
        let (name, joined) = argument.split_once('=').unzip();
        let long = LONG.iter().find(|it| it.0 == name.unwrap_or(argument)).map(|it| (it.1, joined));
        let short = || {
            let (option, rest) = WITH_VALUE.iter().find_map(|it| Some((*it, argument.strip_prefix(it)?)))?;
            Some((option, Some(rest).filter(|it| !it.is_empty())))
        };
        options.push(match long.or_else(short) {
            Some((option, joined)) => (option, joined.or_else(|| arguments.next()).unwrap_or_default()),
            None => (argument, ""),
        });
    }
    options
}

/// A path as the project's files are named if it is plainly among them, and else with its links followed.
fn locate(path: &Path, root: &Path) -> PathBuf {
    let is_plain = path.starts_with(root) && path.components().all(|it| it != Component::ParentDir);
    let real = if is_plain { None } else { path.canonicalize().ok() };
    real.unwrap_or_else(|| path.components().collect())
}

/// Whether one of gcc's spec files adds no definition and no folder. Distributions harden their builds with such files.
fn leaves_preprocessor_alone(specs: &Path) -> bool {
    let adds =
        |text: &str| ["-D", "-U", "-I", "-i", "-nostdinc", "%include"].iter().any(|it| text.contains(it));
    crate::disk::read(specs).is_ok_and(|text| !adds(&String::from_utf8_lossy(&text)))
}
