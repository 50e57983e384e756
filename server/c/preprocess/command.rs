//! Turns a compiler's command line into the plain list of options that its preprocessor gets.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// Response files can name each other, even in a circle.
const MOST_RESPONSE_FILES: usize = 200;

/// Options whose value is the next argument, and means nothing to the preprocessor.
const UNRELATED: [&str; 9] =
    ["-o", "-MF", "-MT", "-MQ", "-MJ", "-Xlinker", "-Xassembler", "-Xanalyzer", "-mllvm"];
/// The options of `cl` and `clang-cl`, each with gcc's name for it.
const MICROSOFT: [(&str, &str); 5] =
    [("/D", "-D"), ("/U", "-U"), ("/I", "-I"), ("/FI", "-include"), ("-FI", "-include")];

/// A compiler's file name, such as `aarch64-linux-gnu-gcc-12`. Wrappers such as `ccache` do not match.
static COMPILER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:(.+?)-)??(clang-cl|clang(?:\+\+)?|gcc|cc|[gc]\+\+|cl)(?:-?(\d+)[.\d]*)?(?:\.exe)?$";
    Regex::new(pattern).expect("it is a fixed pattern")
});

#[derive(Default)]
pub struct Command {
    /// The folder that relative paths start from.
    pub directory: PathBuf,
    pub is_clang: bool,
    /// The compiler's major version, where its name tells.
    pub version: Option<u32>,
    /// The target triple, where the compiler's name tells.
    pub target: Option<String>,
    /// In the order in which they take effect.
    pub options: Vec<String>,
    /// Why some of the command is missing from `options`.
    pub refusal: Option<String>,
}

impl Command {
    /// From an entry's `command`, which is quoted as for a shell.
    pub fn from_line(directory: &Path, line: &str) -> Self {
        // On Windows a backslash parts a path, unless it is before a quote.
        let line = if cfg!(windows) { line.replace('\\', "/").replace("/\"", "\\\"") } else { line.into() };
        let arguments = shlex::split(&line).unwrap_or_default();
        let needs_shell = |word: &&String| {
            ["`", "$(", "${", "CPATH=", "C_INCLUDE_PATH="].iter().any(|it| word.starts_with(it))
                || *word == "cd"
        };
        let refusal = arguments.iter().find(needs_shell).map(|_| "its command needs a shell".to_owned());
        let command = Self::new(directory, arguments);
        Self { refusal: refusal.or(command.refusal), ..command }
    }

    pub fn new(directory: &Path, arguments: Vec<String>) -> Self {
        let mut command = Self { directory: directory.to_owned(), ..Self::default() };
        if arguments.is_empty() {
            command.refusal = Some("its command is missing, or has a quote that is not closed".into());
        }
        let is_microsoft = command.identify_compiler(&arguments);
        let mut arguments = command.with_response_files(arguments).into_iter();
        // The driver hands these on after its own options, wherever they stand.
        let (mut for_preprocessor, mut for_clang) = (Vec::new(), Vec::new());
        while let Some(argument) = arguments.next() {
            let microsoft = MICROSOFT.iter().find(|(name, _)| is_microsoft && argument.starts_with(name));
            match (argument.as_str(), argument.strip_prefix("-Wp,"), microsoft) {
                ("-Xpreprocessor", ..) => for_preprocessor.extend(arguments.next()),
                ("-Xclang", ..) => for_clang.extend(arguments.next()),
                (option, ..) if UNRELATED.contains(&option) => drop(arguments.next()),
                (_, Some(list), _) => for_preprocessor.extend(list.split(',').map(String::from)),
                (_, _, Some((name, usual))) => command.options.push(argument.replacen(name, usual, 1)),
                _ => match argument.strip_prefix("-Xclang=") {
                    Some(option) => for_clang.push(option.into()),
                    None => command.options.push(argument),
                },
            }
        }
        let handed_on = command.with_response_files([for_preprocessor, for_clang].concat());
        command.options.extend(handed_on);
        command
    }

    /// Returns whether the compiler takes Microsoft's options.
    fn identify_compiler(&mut self, arguments: &[String]) -> bool {
        let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut paths =
            arguments.iter().filter(|it| !it.starts_with('-') && !it.contains('=')).map(Path::new);
        let Some(path) = paths.find(|path| COMPILER.is_match(&name(path))) else { return false };
        // `/usr/bin/cc` is a link, and the name that it leads to tells more.
        let real = Some(path).filter(|it| it.is_absolute()).and_then(|it| it.canonicalize().ok());
        let names = [Some(name(path)), real.as_deref().map(name)];
        let mut is_microsoft = false;
        for parts in names.iter().flatten().filter_map(|it| COMPILER.captures(it)) {
            is_microsoft |= matches!(&parts[2], "cl" | "clang-cl");
            self.is_clang |= parts[2].starts_with("clang");
            self.version = self.version.or_else(|| parts.get(3)?.as_str().parse().ok());
            // A single word, as in `musl-gcc`, names a wrapper.
            let triple = parts.get(1).map(|it| it.as_str()).filter(|it| it.contains('-'));
            self.target = self.target.take().or(triple.map(String::from));
        }
        if is_microsoft {
            self.target = Some("x86_64-pc-windows-msvc".into());
        }
        is_microsoft
    }

    /// Replaces each `@FILE` by the arguments in that file.
    fn with_response_files(&mut self, mut pending: Vec<String>) -> Vec<String> {
        let (mut plain, mut files) = (Vec::new(), 0);
        pending.reverse();
        while let Some(argument) = pending.pop() {
            let Some(file) = argument.strip_prefix('@') else {
                plain.push(argument);
                continue;
            };
            files += 1;
            let text = match files {
                ..=MOST_RESPONSE_FILES => {
                    crate::disk::read(&self.directory.join(file)).map_err(|it| it.to_string())
                }
                _ => Err(format!("the command reads more than {MOST_RESPONSE_FILES} of them")),
            };
            match text {
                Ok(text) => pending.extend(split_response(&text).into_iter().rev()),
                Err(error) => {
                    self.refusal = Some(format!("the response file `{file}` cannot be read ({error})"))
                }
            }
        }
        plain
    }
}

/// Unlike a shell's line, a response file has no comments, and its backslashes work inside any quotes.
fn split_response(text: &[u8]) -> Vec<String> {
    let text = String::from_utf8_lossy(crate::text::without_bom(text));
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => quote = Some(character),
            _ if quote.is_none() && character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}
