//! Which findings are contained. That is read from the source alone, so it lapses with the containment.

use super::header::{self, Header};
use super::wrap::Region;
use crate::c::Program;
use crate::finding::{Finding, Status, Usage};

/// The region that holds the finding's use, as far as that shows without a run.
pub fn likely_region(finding: &Finding) -> Option<Region> {
    let site = finding.site.as_ref().filter(|_| !finding.is_leak())?;
    // Trusted code calls neither `main` nor the function by which the attacker comes in.
    let is_called = site.function != "main" && finding.entry.as_ref() != Some(&site.function);
    match &finding.usage {
        _ if is_called => Some(Region { function: site.function.clone(), caller: None }),
        Some(Usage::Pass { callee }) if finding.is_decoy() => {
            Some(Region { function: callee.clone(), caller: Some(site.function.clone()) })
        }
        _ => None,
    }
}

/// Marks the open findings whose every use runs inside a region that denies.
pub fn mark(program: &Program, findings: &mut [Finding]) {
    let functions = program.files().filter_map(header::function_of);
    for function in functions.filter(|it| Header::existing(program, it).is_some_and(|it| it.denies())) {
        let is_wrapped = |caller: Option<&String>| {
            let region = Region { function: function.into(), caller: caller.cloned() };
            let files = program.files_mentioning(function.into());
            let files = files.filter(|it| !it.is_test() && header::function_of(&it.name).is_none());
            let calls: Vec<_> = files.flat_map(|source| region.calls(source)).collect();
            !calls.is_empty() && calls.iter().all(|call| call.is_wrapped)
        };
        let is_always_wrapped = is_wrapped(None);
        for finding in findings.iter_mut().filter(|it| it.status == Status::Open && it.site.is_some()) {
            let names: Vec<_> = finding.stack.iter().filter_map(|it| it.function.as_ref()).collect();
            let is_on_stack = names.windows(2).any(|pair| pair[0] == function && is_wrapped(Some(pair[1])));
            let is_in_function = is_always_wrapped && finding.places().all(|it| it.function == function);
            if (is_on_stack || is_in_function) && !finding.is_leak() {
                finding.status = Status::Contained;
                finding.reason = Some(format!(
                    "It is used inside `{function}`, which runs with an allowlist of system calls. That is a \
                     mitigation: it does not limit memory."
                ));
            }
        }
    }
}
