//! Writes guards.
//!
//! `site` and `boundary` decide where a guard goes, and which of the shapes in `guards` it takes. `oracles` chooses the
//! tests that meet the use's requirements, `value_check` makes a condition of them, and `failure` finds what
//! to do when it fails. They build `expr` trees, which are printed once, in the file's `style`, as the bytes of
//! an `edit`.

mod boundary;
mod context;
mod draft;
mod edit;
mod expr;
mod failure;
mod generated;
mod guards;
mod header;
mod holder;
mod isolation;
pub mod layer;
pub mod listing;
pub mod llm;
mod oracles;
mod position;
mod rebase;
mod scope;
mod site;
mod strict;
mod style;
mod syntax;
mod validator;
mod value_check;
mod words;

use bstr::ByteSlice;

use self::context::{Context, Detail};
use self::draft::Draft;
pub use self::draft::line_edits;
pub use self::generated::sign as sign_of_generation;
use self::guards::Guard;
pub use self::guards::format::UNSAFE_FORMAT;
pub use self::header::{has_oracles, is_header};
pub use self::isolation::is_owner_header;
use self::oracles::Test;
pub use self::rebase::{moved, only_includes};
use crate::c::{Name, Program, Type};
use crate::checks::Shape;
use crate::finding::{Edit, Finding, Gap, Patch, Place, Refusal, Role, Strategy, Technique};
use crate::policy::{Bound, Policy};

/// With more, those outside the site's function are left to one check at the boundary.
const FEW_USES: usize = 3;
const NO_BOUNDARY: &str = "The place where the value arrives is not in the source.";

/// The template's patch for `finding`. `bound` is the user's answer to `Refusal::NeedsBound`.
pub fn template(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    strategy: Strategy,
    bound: Option<&Bound>,
) -> Result<Patch, Refusal> {
    write(program, policy, finding, strategy, bound, Detail::Full)
}

/// The same patch, with a stop wherever it would borrow a failure path.
pub fn stopping_template(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    strategy: Strategy,
    bound: Option<&Bound>,
) -> Result<Patch, Refusal> {
    write(program, policy, finding, strategy, bound, Detail::Stopping)
}

/// Tells quickly whether there is a template, and its title. The patch only tells it from others.
pub fn sketch(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    strategy: Strategy,
) -> Result<Patch, Refusal> {
    write(program, policy, &Finding { uses: Vec::new(), ..finding.clone() }, strategy, None, Detail::Sketch)
}

fn write(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    strategy: Strategy,
    bound: Option<&Bound>,
    detail: Detail,
) -> Result<Patch, Refusal> {
    let (first, further) = match strategy {
        Strategy::Site => (finding.site.as_ref().ok_or("The finding has no site."), &finding.uses[..]),
        Strategy::Boundary => (finding.boundary.as_ref().ok_or(NO_BOUNDARY), &[][..]),
    };
    let first = first.map_err(|reason| Refusal::Unfit(reason.into()))?;
    if finding.lacks_flow() {
        return Err(Refusal::Unfit("No flow from the interface to this crash was found.".into()));
    } else if let Some(advice) = finding.reason.as_ref().filter(|_| finding.gap == Some(Gap::Overrun)) {
        return Err(Refusal::Unfit(advice.clone()));
    } else if finding.gap == Some(Gap::Crashed) {
        return Err(Refusal::Unfit("The program has crashed with such a check in place.".into()));
    } else if finding.is_decoy() {
        let reason = "No oracle can tell which files, commands or hosts are meant. `civguard contain` is a mitigation.";
        return Err(Refusal::Unfit(reason.into()));
    }
    if let Some(site) = finding.site.as_ref().filter(|_| strategy == Strategy::Boundary)
        && let Ok(context) = Context::with_detail(program, policy, finding, bound, site, Detail::Sketch)
        && let Some(value) = context.value
        && guards::format::argument(&context, value).is_some()
    {
        return Err(Refusal::Unfit(
            "No check makes a string safe as a format, so the call has to change.".into(),
        ));
    }
    if finding.is_leak() {
        let (edits, title) =
            guards::clear::edits(&Context::with_detail(program, policy, finding, bound, first, detail)?)?;
        let mut draft = Draft::new(program);
        draft.edit(&first.file, edits, true)?;
        return Ok(Patch { title, strategy, is_only_mapped: false, files: draft.finish() });
    }
    // On a platform, what is made of the value is mostly checked already.
    let is_on_platform = finding.compartment(policy).is_some_and(|it| it.0.is_on_platform());
    let is_near = |it: &&Place| {
        further.len() <= FEW_USES
            || ((&it.file, &it.function) == (&first.file, &first.function)
                && (!is_on_platform || it.unit == first.unit))
    };
    let mut places: Vec<&Place> = [first]
        .into_iter()
        .chain(further.iter().filter(|it| it.role != Role::Presence).filter(is_near))
        .collect();
    // An earlier guard may serve the later uses too.
    places.sort_by_key(|it| (&it.file, it.span));
    let mut draft = Draft::new(program);
    let (mut title, mut is_only_mapped) = (None, false);
    if strategy == Strategy::Site
        && let Ok(context) = Context::with_detail(program, policy, finding, bound, first, detail)
        && let Some((value, copy)) =
            context.value.and_then(|it| Some((it, guards::count::keep(&context, it)?)))
    {
        draft.edit(&first.file, copy.edits, false)?;
        if copy.is_enough {
            places.retain(|&it| it != first);
            title = Some(format!(
                "Keep the value of `{}` that sized the allocation",
                context.function.text(value)
            ));
        }
    }
    for (index, &original) in places.iter().enumerate() {
        let Some(place) = draft.follow(original) else { continue };
        let program = draft.program.clone();
        let added =
            Context::with_detail(&program, policy, finding, bound, &place, detail).and_then(|context| {
                let guard = match (strategy, context.value) {
                    (Strategy::Site, Some(value)) if guards::existing::serves(&context, value) => {
                        return Ok(None);
                    }
                    (Strategy::Site, Some(value)) => site::guard(&context, value)?,
                    (Strategy::Site, None) if place.unit.is_none() => {
                        return Err(Refusal::Unfit(format!(
                            "The evidence does not tell which expression in `{}` holds the value.",
                            place.function
                        )));
                    }
                    _ => boundary::guard(&context)?,
                };
                if guards::existing::is_repeated(&context, &guard.edits) {
                    return Ok(None);
                }
                is_only_mapped |= guard.check.is_only_mapped(&context);
                add(&mut draft, &context, guard, index + 1 == places.len()).map(Some)
            });
        let check = match added {
            Ok(Some(check)) => check,
            Err(refusal) if original == first => return Err(refusal),
            // A further use that cannot be guarded stays a finding, and costs the site nothing.
            _ => continue,
        };
        if title.is_none() || original == first {
            title = Some(match strategy {
                Strategy::Site => format!("{check} before it is used"),
                Strategy::Boundary => format!("{check} where it arrives, in `{}`", place.function),
            });
        }
    }
    let title = title.ok_or_else(|| guards::existing::refusal(first.unit.as_deref().unwrap_or_default()))?;
    let files = if detail != Detail::Sketch { draft.finish() } else { draft.first_round() };
    Ok(Patch { title: qualified(title, is_only_mapped), strategy, is_only_mapped, files })
}

/// A patch at the boundary that accepts only the one right value, where a check accepts any that is mapped.
pub fn strict_template(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    technique: Technique,
) -> Result<Patch, Refusal> {
    let place = finding.boundary.as_ref().ok_or_else(|| Refusal::Unfit(NO_BOUNDARY.into()))?;
    let context = Context::new(program, policy, finding, None, place)?;
    let (guard, first) = match technique {
        Technique::Snapshot => (strict::snapshot::guard(&context)?, context),
        Technique::Ledger => strict::ledger::guard(&context)?,
        Technique::Known => strict::known::guard(&context)?,
    };
    let value = &guard.check.value;
    let title = match technique {
        Technique::Snapshot => format!("Refuse any change to `{value}` by the call in `{}`", place.function),
        Technique::Ledger => format!("Accept `{value}` in `{}` only if it was handed out", place.function),
        Technique::Known => format!("Accept `{value}` only if it is one that was handed over"),
    };
    let mut draft = Draft::new(program);
    add(&mut draft, &first, guard, true)?;
    Ok(Patch { title, strategy: Strategy::Boundary, is_only_mapped: false, files: draft.finish() })
}

/// For a length with no known bound: a patch that checks the memory which is read for that length.
pub fn extent_template(program: &Program, policy: &Policy, finding: &Finding) -> Option<Patch> {
    let place = finding.site.as_ref()?;
    let context = Context::new(program, policy, finding, None, place).ok()?;
    let (function, unit) = (&*context.function, context.subject()?);
    let stmt = function[context.value?].stmt?;
    let mut uses = function.uses().iter().filter(|it| function[stmt].span.contains(function[it.at].span));
    let guard = uses.find_map(|used| {
        let is_pointer = matches!(function.unit.resolve(&function.type_of(used.operand)), Type::Pointer(_));
        let choice = oracles::for_use(&context, used.operand).ok().filter(|_| is_pointer && !oracles::is_own_block(&context, used.operand))?;
        let fits = matches!(&choice.tests[..], [Test::Memory(only)]
            if only.shape == Shape::Readable && only.size.iter().chain(&only.count).any(|it| it.reads(&unit)));
        site::guard_for(&context, used.operand, choice.owned(&context, used.operand)).ok().filter(|_| fits)
    })?;
    let (mut draft, is_only_mapped) = (Draft::new(program), guard.check.is_only_mapped(&context));
    let title = format!("{}, for the length `{unit}`", add(&mut draft, &context, guard, true).ok()?);
    Some(Patch {
        title: qualified(title, is_only_mapped),
        strategy: Strategy::Site,
        is_only_mapped,
        files: draft.finish(),
    })
}

/// A function between the boundary and the guard that is also called in another way.
fn shared_helper(context: &Context) -> Option<Name> {
    let (boundary, mut function) = (context.finding.boundary.as_ref()?, context.function.clone());
    for _ in 0..context.finding.path.len() {
        if function.name == boundary.function.as_str() {
            break;
        }
        let mut references = context.program.references(&function);
        match references.calls.pop() {
            Some((caller, _)) if references.calls.is_empty() => function = caller,
            Some(_) => return Some(function.name),
            None => break,
        }
    }
    None
}

fn qualified(title: String, is_only_mapped: bool) -> String {
    if is_only_mapped { title + " (stops crashes only)" } else { title }
}

/// Adds the guard, with the header if it needs that. Returns the start of a title.
fn add(draft: &mut Draft, context: &Context, guard: Guard, is_last: bool) -> Result<String, Refusal> {
    if syntax::is_argument_list(&context.function, &guard.check.value) {
        let value = &guard.check.value;
        return Err(Refusal::Unfit(format!("`{value}` is a `va_list`, which no portable code can check.")));
    }
    let is_safebox =
        context.finding.compartment(context.policy).is_some_and(|it| !it.1 && it.0.protects_memory());
    if context.is_on_platform() && is_safebox && guard.check.is_only_mapped(context) {
        return Err(Refusal::Unfit(format!(
            "All of the safebox's own memory is mapped, so only its own check can judge `{}`. Name that in a `[[fix.validator]]`.",
            guard.check.value
        )));
    }
    if context.is_on_platform()
        && is_safebox
        && !guard.check.is_of_number()
        && let Some(shared) = shared_helper(context)
    {
        return Err(Refusal::Unfit(format!(
            "`{shared}` has other callers, whose pointers can be the safebox's own. Check `{}` where it arrives.",
            guard.check.value
        )));
    }
    let needs_library = |it: &Edit| header::is_needed_by(it) || it.text.contains_str("strlen");
    if context.is_freestanding() && guard.edits.iter().any(needs_library) {
        return Err(Refusal::Unfit(format!(
            "The check of `{}` would need the C library. Name the platform's own in a `[[fix.validator]]`.",
            guard.check.value
        )));
    }
    let (mut edits, checker) = (guard.edits, guard.check.checker(context));
    let measures = edits.iter().any(|it| it.text.contains_str("strlen"));
    if measures && context.detail != Detail::Sketch && !context.function.unit.knows("strlen".into()) {
        edits.push(header::include_line(context, b"string.h", "#include <string.h>"));
    }
    header::edit_with_headers(draft, context, edits, is_last)?;
    let verb = match guard.check.test() {
        Test::Terminator => "End",
        Test::Text => "Print",
        Test::Copy => "Copy",
        _ => "Check",
    };
    Ok(format!("{verb} `{}` with {checker}", guard.check.value))
}
