//! What a policy or a profile says of functions: `[[contract]]`, and whose each value at the interface is.

use schemars::JsonSchema;

use super::layer;
use super::patterns::{Kind, Patterns};
use super::read::{is_identifier, texts};
use super::table::Table;
use crate::text::Span;

const SUCCESSES: [(&str, Success); 3] =
    [("nonzero", Success::Nonzero), ("zero", Success::Zero), ("returning", Success::Returning)];

/// What some functions or macros do with their arguments. It takes the place of their code.
#[derive(Debug, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Stated {
    /// The functions and macros that it is about: names or globs. `!name` takes one out.
    #[schemars(with = "Vec<String>", length(min = 1))]
    pub(super) functions: Patterns,
    /// Names for the parameters that come before any `...`, in their order.
    pub parameters: Vec<String>,
    /// What a call needs of its arguments, such as `writable(to, n)` or `allocation(n)`.
    #[schemars(with = "Vec<String>")]
    pub requires: Vec<Located>,
    /// The pointers that may also be NULL.
    #[schemars(with = "Vec<String>")]
    pub nullable: Vec<Located>,
    /// What a call leaves in memory, such as `copies(to, from, n)`.
    #[schemars(with = "Vec<String>")]
    pub ensures: Vec<Located>,
    /// What is known of the result, such as `at_most(n)` or `block(n)`.
    #[schemars(with = "String")]
    pub result: Option<Located>,
    /// What holds once the call has succeeded, such as `readable(p, n)`. That makes it a check.
    #[schemars(with = "Vec<String>")]
    pub proves: Vec<Located>,
    /// How a check tells that it has succeeded. The default is `nonzero`.
    pub succeeds: Success,
    /// The parameter that tells a check whether memory is to be written. Unless it does, `writable` is only `readable`.
    #[schemars(with = "String")]
    pub access: Option<usize>,
    /// What `access` is where the memory is only read: a C expression.
    pub read: String,
    /// What `access` is where it is written.
    pub write: String,
    /// For a function that takes in the attacker's data: the parameters that it fills, or `result`. Nothing else is hostile.
    pub receives: Vec<String>,
    /// What holds of the attacker's values as they arrive, such as `data array(size)` or `result at most room`.
    #[schemars(with = "Vec<String>")]
    pub given: Option<layer::Contract>,
    /// What a function of yours has to keep to, whatever the attacker does: `result at most` a parameter or a number.
    #[schemars(with = "Vec<String>")]
    pub promises: Option<layer::Contract>,
    #[schemars(flatten)]
    pub trust: Trust,
}

/// A clause, and where it is written.
pub type Located = (String, Span);

/// How a check tells that a value has passed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub enum Success {
    #[default]
    Nonzero,
    Zero,
    /// Control goes on after it only if the value has passed.
    Returning,
}

/// Each entry is a parameter's name, `result`, a type such as `struct session *`, or a field such as `struct note.data`.
#[derive(Debug, Default, JsonSchema)]
pub struct Trust {
    /// The parameters, types and fields that are the victim's own, with all that lies behind them.
    trusted: Vec<String>,
    /// Those that point to the victim's copy of the attacker's data, which the attacker can no longer change.
    private: Vec<String>,
    /// Those that point to memory which the victim has mapped, and which the attacker can write at any time.
    shared: Vec<String>,
    /// The numbers that truly say how long a message is. The attacker still chooses that.
    lengths: Vec<String>,
}

/// Whose a value is, where it is not simply the attacker's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Trusted,
    Private,
    Shared,
    Length,
}

impl Trust {
    pub(super) fn read(table: &mut Table) -> Self {
        let [trusted, private, shared, lengths] =
            ["trusted", "private", "shared", "lengths"].map(|key| texts(table.strings(key)));
        Self { trusted, private, shared, lengths }
    }

    pub(super) fn extend(&mut self, other: Self) {
        self.trusted.extend(other.trusted);
        self.private.extend(other.private);
        self.shared.extend(other.shared);
        self.lengths.extend(other.lengths);
    }

    pub fn is_empty(&self) -> bool {
        [&self.trusted, &self.private, &self.shared, &self.lengths].iter().all(|it| it.is_empty())
    }

    /// That of a value with these `names`. Where the lists disagree, the one that trusts least decides.
    pub fn standing(&self, names: &[String]) -> Option<Standing> {
        let plain = |text: &str| {
            let words = text
                .split_whitespace()
                .filter(|it| !matches!(*it, "const" | "volatile" | "struct" | "union"));
            words.collect::<String>()
        };
        let lists = [
            (&self.shared, Standing::Shared),
            (&self.private, Standing::Private),
            (&self.lengths, Standing::Length),
            (&self.trusted, Standing::Trusted),
        ];
        let has = |list: &[String]| list.iter().any(|own| names.iter().any(|it| plain(it) == plain(own)));
        lists.into_iter().find(|it| has(it.0)).map(|it| it.1)
    }
}

impl Stated {
    pub fn is_of(&self, function: &str) -> bool {
        self.functions.holds(function)
    }

    /// Whether it says what a call does, so that the callee's code is not read.
    pub fn replaces_code(&self) -> bool {
        self.result.is_some() || [&self.requires, &self.ensures, &self.proves].iter().any(|it| !it.is_empty())
    }

    pub fn patterns(&self) -> Vec<(bool, &str)> {
        self.functions.list.iter().map(|it| (it.is_negated, it.text.as_str())).collect()
    }

    /// The functions that it names with no wildcard.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.functions
            .list
            .iter()
            .filter(|it| !it.is_negated && is_identifier(&it.text))
            .map(|it| it.text.as_str())
    }
}

pub(super) fn success(table: &mut Table) -> Success {
    table
        .string("succeeds")
        .and_then(|word| table.choose("sign of success", word, &SUCCESSES))
        .unwrap_or_default()
}

/// The keys `read` and `write` of a check.
pub(super) fn accesses(table: &mut Table, are_needed: bool) -> [String; 2] {
    ["read", "write"].map(|key| {
        if are_needed {
            table.require(key, "the flags that ask for each access, in `read` and in `write`");
        }
        table.string(key).map(|it| it.0.into()).unwrap_or_default()
    })
}

pub(super) fn read(table: &mut Table) -> Option<Stated> {
    table.require("functions", r#"the functions that it is about, as in `functions = ["copy_in"]`"#);
    let functions = Patterns::new(Kind::Function, &table.strings("functions"), table.mistakes);
    let parameters = table.strings("parameters");
    for &(name, span) in parameters.iter().filter(|it| !is_identifier(it.0)) {
        table.note(
            span,
            format!("`{name}` is not a parameter's name"),
            "write the bare name, without a type",
        );
    }
    let parameters = texts(parameters);
    let located = |(text, span): (&str, Span)| (text.to_owned(), span);
    let [requires, nullable, ensures, proves] = ["requires", "nullable", "ensures", "proves"]
        .map(|key| table.strings(key).into_iter().map(located).collect());
    let (result, succeeds) = (table.string("result").map(located), success(table));
    let access = table.string("access").and_then(|(name, span)| {
        let position = parameters.iter().position(|it| it == name);
        if position.is_none() {
            table.note(span, format!("`{name}` is no parameter"), "name it in `parameters`");
        }
        position
    });
    let [read, write] = accesses(table, access.is_some());
    let receives = table.strings("receives");
    for &(name, span) in
        receives.iter().filter(|it| it.0 != "result" && !parameters.iter().any(|own| own == it.0))
    {
        table.note(span, format!("`{name}` is no parameter"), "name it in `parameters`, or write `result`");
    }
    let (given, promises) = (clauses(table, "given", &parameters), clauses(table, "promises", &parameters));
    let (receives, trust) = (texts(receives), Trust::read(table));
    Some(Stated {
        functions,
        parameters,
        requires,
        nullable,
        ensures,
        result,
        proves,
        succeeds,
        access,
        read,
        write,
        receives,
        given,
        promises,
        trust,
    })
}

/// Clauses in the syntax of a boundary layer's contracts.
fn clauses(table: &mut Table, key: &'static str, parameters: &[String]) -> Option<layer::Contract> {
    let mut all = layer::Contract { parameters: parameters.into(), ..layer::Contract::default() };
    for (text, span) in table.strings(key) {
        let is_bound = |it: &layer::Clause| {
            it.subject == layer::Subject::Result
                && matches!(
                    it.rule,
                    layer::Rule::AtMost(
                        layer::Term::Number(_) | layer::Term::Value(layer::Subject::Parameter(_))
                    )
                )
        };
        match all.read_clause(&Vec::from_iter(text.split_whitespace()).join(" ")) {
            Ok(own) if key == "promises" && !is_bound(&own) => table.note(
                span,
                format!("`{text}` is no promise"),
                "write `result at most` and a parameter or a number",
            ),
            Ok(own) => all.clauses.push(own),
            Err(message) => table.note(
                span,
                message,
                "write a value and a rule, as in `data array(size)`, and name each value in `parameters`",
            ),
        }
    }
    Some(all).filter(|it| !it.clauses.is_empty())
}
