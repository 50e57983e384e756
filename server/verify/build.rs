//! Gate 3: the patched tree builds, with no new warning, and the build takes the patched files as they are.

use std::sync::LazyLock;

use anyhow::Result;
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::facts;
use super::{Tree, Verifier};
use crate::finding::{FileChange, Gate, GateName};
use crate::paths::{base_name, is_c_unit, is_cpp_unit, is_layer};

const NAME: GateName = GateName::Build;
const MOST_ERRORS: usize = 3;

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\S+:\d+:(\d+:)? (fatal )?error: |: undefined reference to ").expect("it is a fixed pattern")
});

impl Verifier {
    /// Whether the last build has compiled `file`. It is taken to have read any header.
    pub(super) fn compiles(&self, file: &str) -> bool {
        let ask = || match &self.built {
            Some(built) => {
                *built.compiled.borrow_mut().entry(file.into()).or_insert_with(|| self.fuzzer.compiles(file))
            }
            None => self.fuzzer.compiles(file),
        };
        !(is_c_unit(file) || is_cpp_unit(file)) || is_layer(file) || ask()
    }

    /// Where the tree is judged as it stands, only the warnings in `files` count.
    pub(super) fn build_gate(&mut self, tree: &Tree, files: &[String]) -> Result<Gate> {
        let known = self.unpatched.facts.as_ref().map(|facts| facts.warnings.clone());
        let (is_patch, build) = (self.before.is_some(), &self.build(tree)?.build);
        if let Some(output) = &build.failure {
            // A compiler's message is about the source. Any other line may hold what a script has printed.
            let lines = output.stderr.lines().chain(output.stdout.lines()).filter(|it| ERROR.is_match(it));
            let errors: Vec<_> = lines.take(MOST_ERRORS).map(|it| it.to_str_lossy().into_owned()).collect();
            return Ok(match errors.is_empty() {
                true => {
                    Gate::failed(NAME, format!("The build {}.", output.ending)).showing(Some(output.log()))
                }
                false => Gate::failed(NAME, format!("The build {}: {}", output.ending, errors.join("\n"))),
            });
        }
        let warnings = build.warnings.clone();
        let own = tree.overlay.iter().filter(|it| files.contains(&it.file));
        if let Some(FileChange { file, .. }) = own.into_iter().find(|it| self.fuzzer.has_overwritten(it)) {
            return Ok(Gate::failed(NAME, format!("The build generates `{file}`, and so undoes the patch.")));
        }
        let (now, is_known, known) =
            (facts::warning_tally(&warnings), known.is_some(), known.unwrap_or_default());
        let counts = |file: &str| is_patch || files.iter().any(|it| base_name(it) == file);
        let Some((file, message)) = facts::grown(&known, &now).find(|(file, _)| counts(file)) else {
            return Ok(match files.iter().find(|it| !self.compiles(it)) {
                Some(file) => Gate::not_run(NAME, format!("The build does not compile `{file}`.")),
                None => Gate::passed(NAME, "It builds, with no new warning."),
            });
        };
        let message = warnings
            .iter()
            .find(|it| facts::message_key(it) == message)
            .map(|it| it.message.as_str())
            .unwrap_or_default();
        Ok(match is_known {
            true => Gate::failed(NAME, format!("There is a new warning in `{file}`: {message}")),
            false => {
                Gate::not_run(NAME, format!("It builds, but this warning in `{file}` may be new: {message}"))
            }
        })
    }
}
