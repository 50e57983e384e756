//! Reads the profiles, which are files of contracts. `profiles/libc.toml` opens with their syntax.

use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, bail, ensure};
use rustc_hash::FxHashMap;
use serde::Deserialize;

use super::contract::{Contract, Effect, Format, Holding, Returned};
use super::requirement::{Amount, Operator, Requirement, Shape};
use crate::c::{Lexer, Name};

pub const LIBC: &str = include_str!("profiles/libc.toml");
pub const ORACLES: &str = include_str!("profiles/oracles.toml");

/// That limits how deeply a clause can nest.
const MOST_CLAUSE_BYTES: usize = 200;

/// An entry's clauses are parsed when one of its functions is first met.
static BUILT_IN: LazyLock<FxHashMap<String, Arc<Lazy>>> = LazyLock::new(|| {
    let all = [LIBC, ORACLES].into_iter().flat_map(|it| entries(it).expect("a test reads each profile"));
    let named = all.flat_map(|entry| {
        let names = entry.functions.clone();
        let parse: Parse = Box::new(move || entry.contract().expect("a test reads each profile").into());
        let shared = Arc::new(Lazy::new(parse));
        names.into_iter().map(move |name| (name, shared.clone()))
    });
    named.collect()
});

type Parse = Box<dyn FnOnce() -> Arc<Contract> + Send>;
type Lazy = LazyLock<Arc<Contract>, Parse>;

/// The contract of a function of the C library, or of an oracle.
pub fn built_in(function: &str) -> Option<Arc<Contract>> {
    let exact = BUILT_IN.get(function).or_else(|| BUILT_IN.get(function.strip_prefix("__builtin_")?));
    let aliased = || {
        let plain = ["__isoc99_", "__isoc23_", "__"].iter().find_map(|it| function.strip_prefix(it));
        let plain = plain.unwrap_or(function);
        BUILT_IN.get(["_unlocked", "64"].iter().find_map(|it| plain.strip_suffix(it)).unwrap_or(plain))
    };
    exact.or_else(aliased).map(|it| Arc::clone(Lazy::force(it)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Profile {
    contract: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Entry {
    pub functions: Vec<String>,
    pub parameters: Vec<String>,
    pub nullable: Vec<String>,
    pub requires: Vec<String>,
    pub stops_at: Option<String>,
    pub ensures: Vec<String>,
    pub proves: Vec<String>,
    pub only_mapped: bool,
    pub owner: Option<String>,
    pub result: Option<String>,
    pub holding: Option<Holding>,
    pub diagnostic: bool,
}

pub fn entries(profile: &str) -> Result<Vec<Entry>> {
    Ok(toml::from_str::<Profile>(profile)?.contract)
}

/// A clause or a part of one, before it is known what it means.
enum Term {
    Word(Name),
    Call(Name, Vec<Term>),
}

impl Entry {
    pub fn contract(&self) -> Result<Contract> {
        let mut contract = Contract {
            parameters: self.parameters.len(),
            stops_at: self.stops_at.as_ref().map(|it| self.position(it)).transpose()?,
            is_only_mapped: self.only_mapped,
            owner: self.owner.as_ref().map(|it| self.position(it)).transpose()?,
            holding: self.holding,
            is_diagnostic: self.diagnostic,
            ..Contract::default()
        };
        let nullable = self.nullable.iter().map(|it| self.position(it)).collect::<Result<Vec<_>>>()?;
        for text in &self.requires {
            let term = parse(text)?;
            match term.call() {
                ("print_format", [format]) => contract.format = Some(Format::Print(self.parameter(format)?)),
                ("scan_format", [format]) => contract.format = Some(Format::Scan(self.parameter(format)?)),
                _ => {}
            }
            let requirement = self.requirement(&term).with_context(|| format!("in `{text}`"))?;
            let is_nullable = nullable.iter().any(|&it| requirement.shape_of(it).is_some());
            contract.requires.push(if is_nullable { requirement.or_null() } else { requirement });
        }
        contract.proves =
            self.proves.iter().map(|it| self.requirement(&parse(it)?)).collect::<Result<_>>()?;
        contract.ensures = self.ensures.iter().map(|it| self.effect(&parse(it)?)).collect::<Result<_>>()?;
        contract.result = self.result.as_ref().map(|it| self.returned(&parse(it)?)).transpose()?;
        Ok(contract)
    }

    fn position(&self, name: &str) -> Result<usize> {
        self.parameters.iter().position(|it| it == name).with_context(|| format!("`{name}` is no parameter"))
    }

    fn parameter(&self, term: &Term) -> Result<usize> {
        let Term::Word(name) = term else { bail!("a parameter is expected") };
        self.position(name)
    }

    fn amount(&self, term: &Term) -> Result<Amount<usize>> {
        let (operator, left, right) = match term.call() {
            (word, []) => {
                return word.parse().map(Amount::Number).or_else(|_| self.position(word).map(Amount::Value));
            }
            ("length", [string]) => return Ok(Amount::Length(self.parameter(string)?)),
            ("size", [pointer]) => return Ok(Amount::PointeeSize(self.parameter(pointer)?)),
            ("printed", [format]) => return Ok(Amount::Printed(self.parameter(format)?)),
            ("+", [left, right]) => (Operator::Add, left, right),
            ("-", [left, right]) => (Operator::Subtract, left, right),
            ("*", [left, right]) => (Operator::Multiply, left, right),
            ("min", [left, right]) => (Operator::Min, left, right),
            ("max", [left, right]) => (Operator::Max, left, right),
            (other, _) => bail!("`{other}` is no amount"),
        };
        Ok(self.amount(left)?.binary(operator, self.amount(right)?))
    }

    fn requirement(&self, term: &Term) -> Result<Requirement<usize>> {
        let (shape, at, size) = match term.call() {
            ("allocation", [size]) => return Ok(Requirement::Allocation(self.amount(size)?)),
            ("nonzero", [value]) => return Ok(Requirement::NonZero(self.amount(value)?)),
            ("at_most", [a, b]) => return Ok(Requirement::AtMost(self.amount(a)?, self.amount(b)?)),
            ("equal", [a, b]) => return Ok(Requirement::Equal(self.amount(a)?, self.amount(b)?)),
            (shape, [at]) => (shape, at, None),
            (shape, [at, size]) => (shape, at, Some(self.amount(size)?)),
            (other, _) => bail!("`{other}` is no requirement"),
        };
        let shape = match shape {
            "readable" => Shape::Readable,
            "writable" => Shape::Writable,
            "string" => Shape::String,
            "prefix" => Shape::Prefix,
            "wide_string" => Shape::WideString,
            "print_format" | "scan_format" => Shape::Format,
            "vector" => Shape::Vector,
            "strings" => Shape::Strings,
            "writable_strings" => Shape::WritableStrings,
            "code" => Shape::Code,
            "block" => Shape::Block,
            "stream" => Shape::Stream,
            "descriptor" => Shape::Descriptor,
            "opaque" => Shape::Opaque,
            "handle" => Shape::Handle,
            "own" => Shape::Own,
            other => bail!("`{other}` is no requirement"),
        };
        let size = match (shape, size) {
            (Shape::Readable | Shape::Writable, None) => Some(Amount::PointeeSize(self.parameter(at)?)),
            (_, size) => size,
        };
        Ok(Requirement::Memory { shape, at: self.amount(at)?, size, or_null: false })
    }

    fn effect(&self, term: &Term) -> Result<Effect> {
        Ok(match term.call() {
            ("copies", [to, from, size]) => Effect::Copies {
                to: self.parameter(to)?,
                from: self.parameter(from)?,
                size: self.amount(size)?,
            },
            ("copies_prefix", [to, from, most]) => Effect::CopiesPrefix {
                to: self.parameter(to)?,
                from: self.parameter(from)?,
                most: self.amount(most)?,
            },
            ("has_length", [to, length]) => {
                Effect::HasLength { to: self.parameter(to)?, length: self.amount(length)? }
            }
            (other, _) => bail!("`{other}` is no effect"),
        })
    }

    fn returned(&self, term: &Term) -> Result<Returned> {
        Ok(match term.call() {
            ("at_most", [count]) => Returned::AtMost(self.amount(count)?),
            ("inside", [pointer]) => Returned::Inside(self.parameter(pointer)?),
            ("token", [rest]) => Returned::Token(self.parameter(rest)?),
            ("block", [size]) => Returned::Block(self.amount(size)?),
            ("duplicate", [length]) => Returned::Duplicate(self.amount(length)?),
            ("magnitude", [number]) => Returned::Magnitude(self.parameter(number)?),
            ("made_from", [source]) => Returned::MadeFrom(self.parameter(source)?),
            ("counted", [source, Term::Word(most)]) => {
                Returned::Counted(self.parameter(source)?, most.parse()?)
            }
            ("overflows", [to, exact]) => Returned::Overflows(self.parameter(to)?, self.amount(exact)?),
            ("string_or", [a, b]) => Returned::StringOr(self.parameter(a)?, self.parameter(b)?),
            _ => Returned::Exactly(self.amount(term)?),
        })
    }
}

impl Term {
    fn call(&self) -> (&str, &[Term]) {
        match self {
            Term::Word(word) => (word, &[]),
            Term::Call(name, arguments) => (name, arguments),
        }
    }
}

fn parse(clause: &str) -> Result<Term> {
    let text = |span: crate::text::Span| Name::from(&clause[span.range()]);
    ensure!(clause.len() <= MOST_CLAUSE_BYTES, "the clause is longer than {MOST_CLAUSE_BYTES} bytes");
    let mut words: Vec<Name> = Lexer::new(clause.as_bytes()).map(|it| text(it.span)).collect();
    words.reverse();
    let term = operation(&mut words, 0).with_context(|| format!("in `{clause}`"))?;
    ensure!(words.is_empty(), "`{clause}` goes on after its end");
    Ok(term)
}

/// Takes a term off the end of `words`. Its operators bind at least as tightly as those of this `level`.
fn operation(words: &mut Vec<Name>, level: usize) -> Result<Term> {
    let Some(operators) = [&["+", "-"][..], &["*"]].get(level).copied() else { return primary(words) };
    let mut left = operation(words, level + 1)?;
    while let Some(operator) = words.pop_if(|it| operators.contains(&it.as_str())) {
        left = Term::Call(operator, vec![left, operation(words, level + 1)?]);
    }
    Ok(left)
}

fn primary(words: &mut Vec<Name>) -> Result<Term> {
    let word = words.pop().context("a name or a number is missing")?;
    if words.pop_if(|it| *it == "(").is_none() {
        return Ok(Term::Word(word));
    }
    let mut arguments = vec![operation(words, 0)?];
    while words.pop_if(|it| *it == ",").is_some() {
        arguments.push(operation(words, 0)?);
    }
    words.pop_if(|it| *it == ")").context("`)` is missing")?;
    Ok(Term::Call(word, arguments))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c::{Program, Settings, Type, library};
    use crate::checks::Parameter;

    const HEADERS: &str = "alloca arpa/inet dirent dlfcn err fcntl fnmatch grp inttypes libgen libintl malloc poll \
        pthread pwd signal stdio stdlib string strings sys/ioctl sys/mman sys/random sys/socket sys/stat sys/time \
        sys/uio syslog time unistd wchar";

    #[test]
    fn each_oracle_has_a_contract_that_proves_something() {
        let all = entries(ORACLES).unwrap().into_iter().filter(|it| it.contract().unwrap().is_check());
        let mut checks = Vec::from_iter(all.flat_map(|it| it.functions));
        let mut oracles = library::ORACLES;
        checks.sort();
        oracles.sort();
        assert_eq!(checks, oracles);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_c_library_has_the_prototypes_that_its_contracts_assume() {
        let folder = tempfile::tempdir().unwrap();
        let includes = String::from_iter(HEADERS.split_whitespace().map(|it| format!("#include <{it}.h>\n")));
        std::fs::write(folder.path().join("all.c"), format!("#define _GNU_SOURCE\n{includes}")).unwrap();
        let program = Program::new(folder.path(), &Settings::default());
        let unit = program.unit_of(program.source("all.c").unwrap());
        for entry in entries(LIBC).unwrap() {
            let contract = entry.contract().unwrap();
            for name in &entry.functions {
                let Some(signature) = unit.object(name.into()).and_then(|it| unit.signature(&it.ty)) else {
                    let is_newer_or_renamed =
                        ["__", "basename", "bswap", "strl"].iter().any(|it| name.starts_with(it));
                    assert!(is_newer_or_renamed, "no header declares {name}");
                    continue;
                };
                let is_optional = signature.is_variadic && contract.format.is_none();
                assert_eq!(signature.parameters.len(), contract.parameters, "{name}");
                assert!(
                    !is_optional || ["open", "openat", "fcntl", "ioctl"].contains(&name.as_str()),
                    "{name}"
                );
                for (index, ty) in signature.parameters.iter().enumerate() {
                    let ty = &unit.adjust_parameter(ty);
                    let is_constant = matches!(unit.pointee(ty), Some(Type::Const(_)));
                    let is_transparent_union = unit.record(ty).is_some_and(|it| it.is_union);
                    let fits = match contract.parameter(index).unwrap() {
                        Parameter::Memory(Shape::Writable) => {
                            !is_constant && unit.is_pointer(ty) || is_transparent_union
                        }
                        Parameter::Memory(Shape::String | Shape::Prefix | Shape::Format) => {
                            unit.is_string(ty)
                        }
                        Parameter::Memory(Shape::Stream) => {
                            unit.pointee(ty).is_some_and(|it| unit.is_stream(&it))
                        }
                        Parameter::Memory(Shape::Code) => unit.signature(ty).is_some(),
                        Parameter::Memory(Shape::Descriptor) | Parameter::Length | Parameter::Size => {
                            unit.is_integer(ty)
                        }
                        Parameter::Memory(_) => unit.is_pointer(ty) || is_transparent_union,
                        Parameter::Other => true,
                    };
                    assert!(fits, "parameter {index} of {name}");
                }
            }
        }
    }
}
