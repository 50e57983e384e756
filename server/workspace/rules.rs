//! Loads the policy, and turns what is wrong with it into problems.

use std::io::ErrorKind;
use std::path::Path;

use bstr::ByteSlice;
use rayon::prelude::*;

use super::Options;
use crate::analysis::spells_in;
use crate::c::Program;
use crate::finding::{Coverage, Crash, Problem, Severity};
use crate::init::is_standard_header;
use crate::policy::{self, Mistake, Model, Policy};
use crate::text::Text;
use crate::{checks, disk};

/// The policy file as it stands, good or not.
pub struct Rules {
    /// `None` if the file cannot be read.
    pub text: Option<Text>,
    pub errors: Vec<Problem>,
    /// What is wrong with the boundary layers.
    pub warnings: Vec<Problem>,
}

impl Rules {
    pub fn read(options: &Options, unsaved: Option<Text>) -> (Self, Policy) {
        let path = &options.policy;
        let load = |file: &str| {
            let text =
                disk::open(&options.root.join(file)).and_then(|it| disk::text(it, policy::MOST_BYTES as u64));
            text.map_err(|it| it.to_string())
        };
        let saved = || disk::text(disk::open(path)?, policy::MOST_BYTES as u64).map(Text::from);
        match unsaved.map_or_else(saved, Ok) {
            Ok(text) => {
                let (policy, mut mistakes) = policy::read_with(&text, &load);
                mistakes.extend(checks::mistakes(&policy));
                mistakes.sort_by_key(|it| it.span.start);
                (
                    Self {
                        text: Some(text),
                        errors: problems(path, Severity::Error, mistakes),
                        warnings: Vec::new(),
                    },
                    policy,
                )
            }
            Err(error) => {
                let (message, remedy) = match error.kind() {
                    ErrorKind::NotFound => (
                        "the policy does not exist".into(),
                        "create it, with a `[[compartment]]` that has a `name`, a `model` and an `interface`",
                    ),
                    _ => (format!("cannot read the policy: {error}"), "name a TOML file that you can read"),
                };
                (
                    Self {
                        text: None,
                        errors: vec![Problem::error(path, message, remedy)],
                        warnings: Vec::new(),
                    },
                    Policy::default(),
                )
            }
        }
    }

    /// Gives each compartment the boundary layer that the project has for it.
    pub fn find_layers(&mut self, root: &Path, policy: &mut Policy, program: &Program) {
        for compartment in
            policy.compartments.iter_mut().filter(|it| it.isolation.is_none() && it.model != Model::Safebox)
        {
            let (layer, problem) = crate::repair::layer::read(program, compartment);
            layer.into_iter().for_each(|it| compartment.set_layer(it));
            self.warnings.extend(problem.map(|it| Problem { file: root.join(&it.file), ..it }));
        }
    }

    pub fn check_overlaps(&mut self, path: &Path, policy: &Policy, program: &Program) {
        let mistakes = policy::overlaps(policy, &files(program));
        self.errors.extend(problems(path, Severity::Error, mistakes));
        self.errors.sort_by_key(|problem| problem.span);
    }
}

/// A warning for each pattern or path that matches nothing.
pub struct IdlePatterns {
    pub unused: Vec<Problem>,
    /// Patterns of an interface that narrowly miss a function of the project, whose crossings then go unseen.
    pub misspelt: Vec<Problem>,
}

pub fn idle_patterns(
    options: &Options,
    policy: &Policy,
    program: &Program,
    crashes: &[Crash],
    coverage: Option<&Coverage>,
) -> IdlePatterns {
    let frames = || crashes.iter().flat_map(Crash::frames);
    let crossed =
        crashes.iter().flat_map(|crash| &crash.crossings).map(|crossing| crossing.function.as_str());
    let crossed = crossed.chain(coverage.into_iter().flat_map(|it| it.entries.iter().copied()));
    let functions = distinct(crossed.chain(frames().filter_map(|frame| frame.function.as_deref())));
    let modules = distinct(frames().filter_map(|frame| frame.module.as_deref()));

    let mut mistakes = policy::unmatched_sources(policy, &files(program));
    let mentioned = || distinct(program.function_names());
    let (mut misspelt, unused) =
        policy::unmatched_interface(policy, &functions, mentioned, || declared_functions(policy, program));
    mistakes.extend(unused);
    let is_spelled = |word: &str, is_part: bool| {
        let mut texts = program.summed_up().map(|it| it.text());
        texts.any(|it| if is_part { it.contains_str(word) } else { spells_in(it, word) })
    };
    let [entries, contracts] = policy::unmatched_names(policy, is_spelled);
    misspelt.extend(entries);
    mistakes.extend(contracts);
    mistakes.extend(policy::unmatched_libraries(policy, &modules));
    let missing = policy.expected_paths.iter().filter(|(path, _)| !options.root.join(path).exists());
    mistakes.extend(missing.map(|(path, span)| Mistake {
        span: *span,
        message: format!("`{path}` does not exist"),
        suggestion: Some("paths are relative to the project's root".into()),
    }));
    // A profile names all that its platform can have.
    let warnings = |mut mistakes: Vec<Mistake>| {
        mistakes.retain(|it| policy.profiles.iter().all(|(_, span)| *span != it.span));
        problems(&options.policy, Severity::Warning, mistakes)
    };
    IdlePatterns { unused: warnings(mistakes), misspelt: warnings(misspelt) }
}

/// The functions named in the project's C++ files, and in the libraries' headers that an interface's callers include.
fn declared_functions<'a>(policy: &Policy, program: &'a Program) -> Vec<&'a str> {
    let mut names = Vec::from_iter(program.cpp().all().flat_map(|it| it.mentioned()).map(|it| it.as_str()));
    let entries = distinct(program.function_names().chain(names.iter().copied()));
    let entries = entries.into_iter().filter(|name| policy.compartments.iter().any(|it| it.exports(name)));
    let callers = entries.flat_map(|it| program.files_mentioning(it.into()).take(2)).cloned().collect();
    let included = program.with_includes(callers, |name, _| is_standard_header(name));
    let headers = included.par_iter().filter(|source| !source.name.ends_with(".c"));
    names.par_extend(
        headers.flat_map_iter(|it| it.declared_names().chain(it.macro_names()).map(|it| it.as_str())),
    );
    names
}

pub fn problems(path: &Path, severity: Severity, mistakes: Vec<Mistake>) -> Vec<Problem> {
    let problem = |Mistake { span, message, suggestion }| Problem {
        severity,
        file: path.into(),
        span: Some(span),
        message,
        remedy: suggestion,
    };
    mistakes.into_iter().map(problem).collect()
}

fn files(program: &Program) -> Vec<&str> {
    distinct(program.files().chain(program.cpp().all().map(|it| it.name.as_str())))
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let set: rustc_hash::FxHashSet<_> = names.collect();
    let mut names: Vec<_> = set.into_iter().collect();
    names.sort_unstable();
    names
}
