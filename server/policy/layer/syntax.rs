//! A contract as one line: `read(file, buffer, size): buffer lent array(size); result at most size`.
//! That of a struct gives each rule once: `struct request: pool, headers unchanged; method literal`.

use std::fmt;
use std::str::FromStr;

use super::{Clause, Contract, Count, Failure, OR, Rule, STRUCT, Subject, Term};

const CALLBACK: &str = "callback ";
const FAILS: &str = "fails ";
const OR_STATIC: &str = " or static";
const OR_NULL: &str = " or null";

/// The rules that are one phrase.
const PHRASES: [(&str, Rule); 19] = [
    ("string", Rule::String),
    ("strings", Rule::Strings),
    ("object", Rule::Object),
    ("code", Rule::Code),
    ("context", Rule::Context { is_own: false }),
    ("own context", Rule::Context { is_own: true }),
    ("given", Rule::Given),
    ("literal", Rule::Literal),
    ("null", Rule::Null),
    ("unchanged", Rule::Unchanged),
    ("at most as before", Rule::NoMoreThanBefore),
    ("unchecked", Rule::Unchecked),
    ("lent context", Rule::LentContext),
    ("lent object", Rule::LentObject),
    ("lent string", Rule::LentString),
    ("lent strings", Rule::LentStrings(Vec::new())),
    ("lent table", Rule::LentTable),
    ("lent stream", Rule::LentStream),
    ("array", Rule::Array(Vec::new())),
];

fn is_name(word: &str) -> bool {
    word.starts_with(|it: char| !it.is_ascii_digit())
        && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
}

impl Contract {
    /// As C spells it in a wrapper.
    pub fn spell(&self, subject: &Subject) -> String {
        match subject {
            Subject::Result => "result".into(),
            &Subject::Parameter(index) => self.parameters[index].clone(),
            &Subject::Target(index) => format!("*{}", self.parameters[index]),
            Subject::Field(_, path) if self.is_struct() => path.clone(),
            Subject::Field(index, path) => format!("{}->{path}", self.parameters[*index]),
        }
    }

    pub fn spell_term(&self, term: &Term) -> String {
        match term {
            Term::Number(number) => number.to_string(),
            Term::Value(subject) => self.spell(subject),
        }
    }

    pub fn spell_clause(&self, clause: &Clause) -> String {
        format!("{} {}", self.spell(&clause.subject), self.spell_rule(clause))
    }

    /// All of a clause but its value.
    fn spell_rule(&self, clause: &Clause) -> String {
        let count = |count: &Count| Vec::from_iter(count.iter().map(|it| self.spell_term(it))).join(", ");
        let rule = match &clause.rule {
            Rule::Array(own) => format!("array({})", count(own)),
            Rule::LentArray(own) => format!("lent array({})", count(own)),
            Rule::LentStrings(own) if !own.is_empty() => format!("lent strings({})", count(own)),
            Rule::AtMost(most) => format!("at most {}", self.spell_term(most)),
            Rule::Range(least, most) => {
                format!("from {} to {}", self.spell_term(least), self.spell_term(most))
            }
            Rule::Cursor(left) => format!("cursor({})", self.spell(left)),
            rule => PHRASES.iter().find(|it| it.1 == *rule).map_or("", |it| it.0).into(),
        };
        let marks = [
            (clause.is_shared, "shared "),
            (clause.is_writable, "writable "),
            (clause.is_freed, "freed "),
            (clause.is_paired, "paired "),
            (clause.is_fixed, "fixed "),
        ];
        let marks = String::from_iter(marks.into_iter().filter(|it| it.0).map(|it| it.1));
        let others = [(clause.or_static, OR_STATIC), (clause.or_null, OR_NULL)];
        let others = String::from_iter(others.into_iter().filter(|it| it.0).map(|it| it.1));
        format!("{marks}{rule}{others}")
    }

    fn subject(&self, text: &str) -> Result<Subject, String> {
        let position = |name: &str| {
            let position = self.parameters.iter().position(|it| it == name);
            position.ok_or(match self.function.as_str() {
                "" => format!("`{name}` is no parameter"),
                function => format!("`{function}` has no parameter `{name}`"),
            })
        };
        match (text.strip_prefix('*'), text.split_once("->")) {
            _ if self.is_struct() && text.split('.').all(is_name) => Ok(Subject::Field(0, text.into())),
            _ if self.is_struct() => Err(format!("`{text}` is no field")),
            _ if text == "result" && !self.is_callback => Ok(Subject::Result),
            (Some(name), _) => position(name).map(Subject::Target),
            (_, Some((name, path))) if path.split('.').all(is_name) => {
                Ok(Subject::Field(position(name)?, path.into()))
            }
            _ => position(text).map(Subject::Parameter),
        }
    }

    fn term(&self, text: &str) -> Result<Term, String> {
        text.trim().parse().map(Term::Number).or_else(|_| self.subject(text.trim()).map(Term::Value))
    }

    fn rule(&self, text: &str) -> Result<Rule, String> {
        let count = |list: &str| list.split(',').map(|it| self.term(it)).collect::<Result<Count, _>>();
        let call =
            text.strip_suffix(')').and_then(|it| it.split_once('(')).map(|(name, list)| (name.trim(), list));
        let range = text.strip_prefix("from ").and_then(|it| it.split_once(" to "));
        match (PHRASES.into_iter().find(|it| it.0 == text), call, range) {
            (Some((_, Rule::Array(_))), ..) => Err("`array` needs its count, as in `array(length)`".into()),
            (Some((_, rule)), ..) => Ok(rule),
            (_, Some(("array", list)), _) => count(list).map(Rule::Array),
            (_, Some(("lent array", list)), _) => count(list).map(Rule::LentArray),
            (_, Some(("lent strings", list)), _) => count(list).map(Rule::LentStrings),
            (_, Some(("cursor", left)), _) => self.subject(left.trim()).map(Rule::Cursor),
            (.., Some((least, most))) => Ok(Rule::Range(self.term(least)?, self.term(most)?)),
            _ => self
                .term(text.strip_prefix("at most ").ok_or(format!("`{text}` is no rule"))?)
                .map(Rule::AtMost),
        }
    }

    /// A contract with no function's name is about an entry, a callback or an interface function alike.
    pub fn read_clause(&self, text: &str) -> Result<Clause, String> {
        let (subject, mut rest) = text.split_once(' ').ok_or(format!("`{text}` needs a value and a rule"))?;
        let mut clause = Clause::new(self.subject(subject)?, Rule::Unchecked);
        (clause.or_null, rest) = rest.strip_suffix(OR_NULL).map_or((false, rest), |it| (true, it));
        (clause.or_static, rest) = rest.strip_suffix(OR_STATIC).map_or((false, rest), |it| (true, it));
        while let Some((word, tail)) = rest.split_once(' ') {
            *match word {
                "shared" => &mut clause.is_shared,
                "writable" => &mut clause.is_writable,
                "freed" => &mut clause.is_freed,
                "paired" => &mut clause.is_paired,
                "fixed" => &mut clause.is_fixed,
                _ => break,
            } = true;
            rest = tail;
        }
        clause.rule = self.rule(rest)?;
        let is_of_memory = matches!(clause.rule, Rule::Unchanged | Rule::NoMoreThanBefore | Rule::Cursor(_));
        let fault = match &clause.rule {
            Rule::Unchanged | Rule::Literal | Rule::Unchecked if self.is_struct() => None,
            _ if self.is_struct() => Some("a field is `unchanged`, `literal` or `unchecked`"),
            rule if rule.is_loan() && (self.is_callback || clause.subject == Subject::Result) => {
                Some("only what the host passes to a function can be lent")
            }
            rule if rule.is_loan() && rule.operands().any(|it| *it == Subject::Result) => {
                Some("the result is not known when the loan is made")
            }
            Rule::Unchecked => None,
            rule if !rule.is_loan()
                && !self.is_callback
                && !self.function.is_empty()
                && matches!(clause.subject, Subject::Parameter(_)) =>
            {
                Some("the host chooses this value; write `*name` for what the library stores there")
            }
            _ if is_of_memory && !clause.subject.is_indirect() => {
                Some("this rule is for `*name` or `name->field`")
            }
            Rule::Cursor(left) if !left.is_indirect() => Some("a cursor's count is `*name` or `name->field`"),
            Rule::NoMoreThanBefore | Rule::Cursor(_) if self.is_callback => {
                Some("this rule is not for a callback")
            }
            Rule::Context { is_own: true } if !self.is_callback => {
                Some("only a callback has a context of its own")
            }
            _ => None,
        };
        fault.map_or(Ok(clause), |it| Err(format!("`{text}`: {it}")))
    }

    /// `line` has single spaces, and lacks the first word.
    fn read_struct(line: &str) -> Result<Self, String> {
        let (names, groups) = line.split_once(':').unwrap_or((line, ""));
        if let Some(word) = names.trim().split(OR).find(|it| !is_name(it)) {
            return Err(format!("`{word}` is no name"));
        }
        let mut contract = Self::of_struct(names.trim().split(OR));
        for group in groups.split(';').map(str::trim).filter(|it| !it.is_empty()) {
            let (others, last) = group.rsplit_once(',').unwrap_or(("", group));
            let clause = contract.read_clause(last.trim())?;
            for field in others.split(',').map(str::trim).filter(|it| !it.is_empty()) {
                contract.clauses.push(Clause { subject: contract.subject(field)?, ..clause.clone() });
            }
            contract.clauses.push(clause);
        }
        let is_repeated =
            |own: &&Clause| contract.clauses.iter().filter(|it| it.subject == own.subject).count() > 1;
        match contract.clauses.iter().find(is_repeated) {
            Some(own) => Err(format!("`{}` has two rules", contract.spell(&own.subject))),
            None => Ok(contract),
        }
    }

    /// The fields that have one rule stand together.
    fn spell_groups(&self) -> Vec<String> {
        let mut groups: Vec<(Vec<String>, String)> = Vec::new();
        for clause in &self.clauses {
            let (field, rule) = (self.spell(&clause.subject), self.spell_rule(clause));
            match groups.iter_mut().find(|it| it.1 == rule) {
                Some(group) => group.0.push(field),
                None => groups.push((vec![field], rule)),
            }
        }
        groups.iter().map(|(fields, rule)| format!("{} {rule}", fields.join(", "))).collect()
    }
}

impl FromStr for Contract {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let line = Vec::from_iter(line.split_whitespace()).join(" ");
        if let Some(rest) = line.strip_prefix(STRUCT) {
            return Self::read_struct(rest);
        }
        let parts = line.split_once('(').and_then(|(name, rest)| Some((name.trim(), rest.split_once(')')?)));
        let (name, (parameters, rest)) = parts.ok_or("a contract starts with `function(parameters)`")?;
        let parameters = Vec::from_iter(
            parameters.split(',').map(str::trim).filter(|it| !it.is_empty()).map(String::from),
        );
        let (is_callback, function) = name.strip_prefix(CALLBACK).map_or((false, name), |it| (true, it));
        if let Some(word) = parameters.iter().map(String::as_str).chain([function]).find(|it| !is_name(it)) {
            return Err(format!("`{word}` is no name"));
        }
        let mut contract = Self { function: function.into(), is_callback, parameters, ..Self::default() };
        for text in rest.trim().trim_start_matches(':').split(';').map(str::trim).filter(|it| !it.is_empty())
        {
            match text
                .strip_prefix(FAILS)
                .filter(|_| !contract.parameters.iter().any(|it| it == FAILS.trim()))
            {
                Some(test) => contract.fails = Some(test.parse()?),
                None => contract.clauses.push(contract.read_clause(text)?),
            }
        }
        Ok(contract)
    }
}

impl fmt::Display for Contract {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_struct() {
            return write!(out, "{}: {}", self.function, self.spell_groups().join("; "));
        }
        let clauses = self.clauses.iter().map(|it| self.spell_clause(it));
        let clauses = Vec::from_iter(clauses.chain(self.fails.map(|it| format!("{FAILS}{it}"))));
        let (kind, colon) =
            (if self.is_callback { CALLBACK } else { "" }, if clauses.is_empty() { "" } else { ": " });
        write!(out, "{kind}{}({}){colon}{}", self.function, self.parameters.join(", "), clauses.join("; "))
    }
}

impl FromStr for Failure {
    type Err = String;

    fn from_str(test: &str) -> Result<Self, String> {
        let tight = test.replace(' ', "");
        let number = |sign| tight.strip_prefix(sign)?.parse().ok();
        let named = [("==NULL", Self::Null), ("<0", Self::Negative)].into_iter().find(|it| it.0 == tight);
        let failure =
            named.map(|it| it.1).or(number("==").map(Self::Equal)).or(number("!=").map(Self::Other));
        failure.ok_or(format!("`{FAILS}{test}`: write `== NULL`, `< 0`, or `==` or `!=` and a number"))
    }
}

/// The test, as it follows `result` in C.
impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => out.write_str("== NULL"),
            Self::Negative => out.write_str("< 0"),
            Self::Equal(number) => write!(out, "== {number}"),
            Self::Other(number) => write!(out, "!= {number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: [&str; 5] = [
        "get(h, out, n): h lent context; *out writable freed array(*n) or null; result at most 7; fails != 0",
        "callback on_data(data, size, count, user): data array(size, count); user own context",
        "code(s): s->next cursor(s->left); s->a.b object or static or null; s lent object; result from -1 to 3",
        "close()",
        "struct job or job_t: next, uri.path unchanged; method literal or null; a, b unchecked",
    ];

    #[test]
    fn a_line_is_written_as_it_was_read() {
        for line in LINES {
            assert_eq!(line.parse::<Contract>().unwrap().to_string(), line);
        }
    }

    /// Whatever is accepted goes into C, so it holds only names, numbers and the grammar's own signs.
    #[test]
    fn a_damaged_line_is_refused_or_reads_the_same_again() {
        let mut random = fastrand::Rng::with_seed(16);
        for _ in 0..20_000 {
            let mut line = LINES[random.usize(..LINES.len())].as_bytes().to_vec();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..line.len());
                line[at] = *random.choice(b" ;:(),*->./\"\\0aZ\t").unwrap();
            }
            if let Ok(contract) = String::from_utf8(line).unwrap().parse::<Contract>() {
                let written = contract.to_string();
                assert!(!written.contains(['"', '\\', '/']), "{written}");
                assert_eq!(written.parse::<Contract>().map(|it| it.to_string()), Ok(written.clone()));
                assert!(contract.is_struct() || written.parse() == Ok(contract));
            }
        }
    }
}
