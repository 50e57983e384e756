//! Gate 3: the patched tree builds, with no new warning.

use anyhow::Result;
use bstr::ByteSlice;

use super::facts;
use super::{Tree, Verifier};
use crate::finding::{Gate, GateName};
use crate::paths::base_name;

const NAME: GateName = GateName::Build;
const MOST_ERRORS: usize = 3;

impl Verifier {
    /// Where the tree is judged as it stands, only the warnings in `files` count.
    pub(super) fn build_gate(&mut self, tree: &Tree, files: &[String]) -> Result<Gate> {
        let known = self.unpatched.facts.as_ref().map(|facts| facts.warnings.clone());
        let (is_patch, build) = (self.before.is_some(), &self.build(tree)?.build);
        if let Some(output) = &build.failure {
            let lines = output.stderr.lines().chain(output.stdout.lines());
            let errors =
                lines.filter(|it| it.contains_str("error") || it.contains_str("undefined reference"));
            let errors: Vec<_> = errors.take(MOST_ERRORS).map(|it| it.to_str_lossy().into_owned()).collect();
            let log = if errors.is_empty() { output.log() } else { errors.join("\n") };
            return Ok(Gate::failed(NAME, format!("The build {}: {log}", output.ending)));
        }
        let (now, is_known, known) =
            (facts::warning_tally(&build.warnings), known.is_some(), known.unwrap_or_default());
        let counts = |file: &str| is_patch || files.iter().any(|it| base_name(it) == file);
        let Some((file, message)) = facts::grown(&known, &now).find(|(file, _)| counts(file)) else {
            return Ok(Gate::passed(NAME, "It builds, with no new warning."));
        };
        Ok(match is_known {
            true => Gate::failed(NAME, format!("There is a new warning in `{file}`: {message}")),
            false => {
                Gate::not_run(NAME, format!("It builds, but this warning in `{file}` may be new: {message}"))
            }
        })
    }
}
