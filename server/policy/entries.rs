//! The ways into the victim that are no function of `interface`: dispatch tables, hooks, callbacks and shared memory.

use schemars::JsonSchema;

use super::Model;
use super::read::{is_identifier, texts};
use super::table::Table;
use crate::text::Span;

#[derive(Clone, Debug, Default, JsonSchema)]
pub struct Entries {
    /// For a safebox: the dispatch tables whose functions are entries, each by its variable or its type, as in `struct service.handle`.
    pub tables: Vec<String>,
    /// Whether the string after each function in those tables says what has been checked of its arguments, as in `(i*~$)i`.
    #[schemars(default)]
    pub signatures: bool,
    /// For a sandbox: the calls by which the host runs its modules, as in `run_*` or `struct module.start`.
    pub hooks: Vec<String>,
    /// Where the platform's own macros run the hooks: the two macros that they put around each call, which a boundary layer defines.
    #[schemars(with = "Probes", default)]
    pub probes: Option<Probes>,
    /// For a sandbox: your functions that it calls, though no call hands them over, as in `*_handler`. `!name` takes one out.
    pub callbacks: Vec<String>,
    /// For a sandbox: the structs that lie in memory which it can write at any time, as in `struct ring`.
    pub memory: Vec<String>,
    /// Those of all the lists that the policy itself writes, and not its profile.
    #[schemars(skip)]
    pub written: Vec<(String, Span)>,
}

#[derive(Clone, Debug, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Probes {
    /// The head of the macro before the call, as in `ON_CALL(name, arguments)`. `arguments` is the call's own list.
    pub before: String,
    /// The head of the macro after the call.
    pub after: String,
    /// The pointer that is called between them, as in `list[n].function`.
    pub function: String,
}

impl Probes {
    fn read(table: &mut Table) -> Option<Self> {
        let mut text = |key, example: &str, fits: fn(&str) -> bool| {
            table.require(key, &format!("`{key} = \"{example}\"`"));
            let (text, span) = table.string(key)?;
            let is_code =
                fits(text) && text.chars().all(|it| it.is_ascii_alphanumeric() || "_()[].,-> ".contains(it));
            if !is_code {
                table.note(
                    span,
                    format!("`{key}` of the probes has another form"),
                    format!("write it as in `{example}`"),
                );
            }
            is_code.then(|| text.to_owned())
        };
        let before =
            text("before", "ON_CALL(name, arguments)", |it| it.ends_with(')') && it.contains("arguments"));
        let after = text("after", "ON_RETURN(name)", |it| it.ends_with(')'));
        let function = text("function", "list[n].function", |_| true);
        Some(Self { before: before?, after: after?, function: function? })
    }
}

impl Entries {
    pub const KEYS: [&str; 4] = ["tables", "hooks", "callbacks", "memory"];

    /// `base` are those of the compartment's profile.
    pub(super) fn read(table: &mut Table, model: Option<Model>, base: Self) -> Self {
        let mut written = Vec::new();
        let mut list = |key, first: Vec<String>, misfit, (what, remedy): (&str, &str)| {
            let mut all = table.strings(key);
            let is_name = |text: &str| {
                let text = text.strip_prefix('!').filter(|_| key == "callbacks").unwrap_or(text);
                let text = if matches!(key, "hooks" | "callbacks") {
                    text.replacen('*', "_", 1)
                } else {
                    text.into()
                };
                text.split(['.', ' ']).all(is_identifier)
            };
            for (name, span) in all.extract_if(.., |it| model == Some(misfit) || !is_name(it.0)) {
                table.note(span, format!("`{name}` is no {what}"), remedy);
            }
            written.extend(all.iter().map(|it| (it.0.to_owned(), it.1)));
            [first, texts(all)].concat()
        };
        let tables =
            ("table of entries", "name a variable or a type of a safebox's, as in `struct service.handle`");
        let hooks = ("hook", "name the functions or the field by which a sandbox is run, as in `run_*`");
        let callbacks = ("callback", "name the functions that a sandbox calls, as in `*_handler`");
        let memory = ("shared struct", "name a type that a sandbox can write, as in `struct ring`");
        Self {
            tables: list("tables", base.tables, Model::Sandbox, tables),
            hooks: list("hooks", base.hooks, Model::Safebox, hooks),
            callbacks: list("callbacks", base.callbacks, Model::Safebox, callbacks),
            memory: list("memory", base.memory, Model::Safebox, memory),
            probes: table.table("probes", Probes::read).or(base.probes),
            signatures: table.flag("signatures") || base.signatures,
            written,
        }
    }

    /// The last pattern that matches decides.
    pub fn has_callback(&self, name: &str) -> bool {
        let last = self.callbacks.iter().rfind(|it| matched_part(it.trim_start_matches('!'), name).is_some());
        last.is_some_and(|it| !it.starts_with('!'))
    }

    pub fn is_empty(&self) -> bool {
        [&self.tables, &self.hooks, &self.callbacks, &self.memory].iter().all(|it| it.is_empty())
    }
}

/// What the `*` of a hook's or a callback's pattern stands for in `name`. With no `*`, that is the whole name.
pub fn matched_part<'a>(pattern: &str, name: &'a str) -> Option<&'a str> {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start)?.strip_suffix(end),
        None => (name == pattern).then_some(name),
    }
}
