//! The warnings about source that was not read, and about a policy that yields no crossing.

use super::Options;
use crate::c::Program;
use crate::finding::{Coverage, Crash, Finding, Problem, Severity, Status};
use crate::policy::Policy;

pub fn problems(options: &Options, program: &Program, coverage: Option<&Coverage>) -> Vec<Problem> {
    let warning =
        |file, span, message, remedy| Problem { severity: Severity::Warning, file, span, message, remedy };
    let mut all = Vec::new();
    if let Some(coverage) = coverage {
        let unread = coverage.problems.iter().chain(&coverage.bypasses);
        all.extend(unread.map(|it| Problem { file: options.root.join(&it.file), ..it.clone() }));
        all.extend(coverage.uncrossed.iter().map(|it| {
            let message = format!("the policy yields no crossing of `{}`", it.compartment);
            warning(options.policy.clone(), it.span, message, Some(it.remedy.clone()))
        }));
    }
    // These hold no crossing, unless they have been named above.
    let mut others = program.refused();
    others.iter_mut().for_each(|(file, _)| *file = options.root.join(&*file));
    others.retain(|(file, _)| all.iter().all(|it| it.file != *file));
    all.extend(others.into_iter().map(|(file, message)| warning(file, None, message, None)));
    all.extend(program.misnamed().map(|source| {
        let message = format!(
            "the name of this file is not UTF-8, so it is shown as `{}` and cannot be patched",
            source.name
        );
        warning(source.path.clone(), None, message, Some("rename it".into()))
    }));
    all
}

/// Whether the reports show a crossing of the compartment, as they can where the source of its callers is elsewhere.
pub fn has_crash(policy: &Policy, compartment: &str, crashes: &[Crash], findings: &[Finding]) -> bool {
    let is_named = |side: &Option<String>| side.as_deref() == Some(compartment);
    let is_entry =
        |function: &str| policy.compartments.iter().any(|it| it.name == compartment && it.exports(function));
    findings
        .iter()
        .any(|it| it.status != Status::Dismissed && (is_named(&it.attacker) || is_named(&it.victim)))
        || crashes.iter().any(|crash| {
            crash.crossings.iter().any(|it| is_entry(&it.function))
                || crash.frames().filter_map(|it| it.function.as_deref()).any(is_entry)
        })
}
