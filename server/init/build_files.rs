//! The libraries that Make, Automake, CMake and Meson files name. Conditions and functions are not evaluated.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};

/// A library's name, and the words that may be its sources or objects.
pub type Libraries = BTreeMap<String, Vec<String>>;

type Reader = fn(&str) -> Script;

/// The first build file in `folder` that names a library, with all that it names.
pub fn read(folder: &Path) -> Option<(&'static str, Libraries)> {
    let readers: [(_, Reader); 6] = [
        ("Makefile.am", make),
        ("meson.build", meson),
        ("CMakeLists.txt", cmake),
        ("Makefile.in", make),
        ("GNUmakefile", make),
        ("Makefile", make),
    ];
    readers.into_iter().find_map(|(file, reader)| {
        let text = crate::disk::read(&folder.join(file)).ok()?;
        let text = String::from_utf8_lossy(&text).replace('\r', "");
        Some((file, reader(&COMMENT.replace_all(&text, "")).libraries())).filter(|it| !it.1.is_empty())
    })
}

macro_rules! patterns {
    ($($name:ident = $text:literal;)*) => {
        $(static $name: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).expect("the pattern is valid"));)*
    };
}

patterns! {
    COMMENT = r"#.*";
    ASSIGNMENT = r"(?m)^ *([[:word:]]+) *[:+?]?=(.*)";
    AUTOMAKE = r"^(?:nodist_)?([[:word:]]+?)_l?a_SOURCES$";
    RULE = r"(?m)^(?:[^ \t\n:=]*/)?(lib[[:word:]+-]+)\.(?:a|la|so|dylib)[^ \t\n:=]* *:([^=\n].*)";
    CMAKE = r"(?i-u:(set|list|add_library|target_sources))[ \t]*\(([^()]*)\)";
    MESON_VARIABLE = r"(?m)^[ \t]*([[:word:]]+) *\+?= *(?:files *\(([^()]*)\)|\[([^\[\]]*)\])";
    MESON_LIBRARY = r"(?:library|both_libraries|shared_module) *\([ \t\n]*'([^']+)' *,((?:[^()]|\([^()]*\))*)\)";
}

#[derive(Default)]
struct Script {
    variables: FxHashMap<String, Vec<String>>,
    targets: Libraries,
}

impl Script {
    fn libraries(self) -> Libraries {
        let expand = |mut pending: Vec<String>| {
            let (mut seen, mut all) = (FxHashSet::default(), Vec::new());
            while let Some(word) = pending.pop() {
                // `$(OBJS)`, `${SOURCES}`, and `$(SRC:.c=.o)`.
                let name = word.trim_start_matches(['$', '(', '{']).split([')', '}', ':']).next();
                match name.and_then(|name| self.variables.get_key_value(name)).filter(|_| !word.contains('/'))
                {
                    Some((name, words)) if seen.insert(name) => pending.extend(words.iter().cloned()),
                    Some(_) => {}
                    None => all.push(word),
                }
            }
            all
        };
        self.targets.iter().map(|(name, words)| (name.clone(), expand(words.clone()))).collect()
    }
}

fn words(text: &str) -> impl Iterator<Item = String> {
    let text = text.replace("files(", " ").replace("')", " ");
    let words = text.split(|it: char| it.is_whitespace() || ",'\"[]".contains(it));
    words.filter(|word| !word.is_empty()).map(String::from).collect::<Vec<_>>().into_iter()
}

fn make(text: &str) -> Script {
    let (text, mut script) = (text.replace("\\\n", " "), Script::default());
    for (_, [name, value]) in ASSIGNMENT.captures_iter(&text).map(|it| it.extract()) {
        script.variables.entry(name.into()).or_default().extend(words(value));
        if let Some(library) = AUTOMAKE.captures(name) {
            script.targets.entry(library[1].into()).or_default().extend(words(value));
        }
    }
    for (_, [name, prerequisites]) in RULE.captures_iter(&text).map(|it| it.extract()) {
        script.targets.entry(name.into()).or_default().extend(words(prerequisites));
    }
    script
}

fn cmake(text: &str) -> Script {
    let mut script = Script::default();
    for (_, [command, arguments]) in CMAKE.captures_iter(text).map(|it| it.extract()) {
        let command = command.to_lowercase();
        let mut words = words(arguments).skip(usize::from(command == "list"));
        let Some(name) = words.next() else { continue };
        match command.as_str() {
            "add_library" => script.targets.entry(name).or_default().extend(words),
            "target_sources" => {
                script.targets.get_mut(&name).into_iter().for_each(|it| it.extend(&mut words))
            }
            _ => script.variables.entry(name).or_default().extend(words),
        }
    }
    script
}

fn meson(text: &str) -> Script {
    let mut script = Script::default();
    for (_, [name, value]) in MESON_VARIABLE.captures_iter(text).map(|it| it.extract()) {
        script.variables.entry(name.into()).or_default().extend(words(value));
    }
    for (_, [name, arguments]) in MESON_LIBRARY.captures_iter(text).map(|it| it.extract()) {
        script.targets.entry(name.into()).or_default().extend(words(arguments));
    }
    script
}
