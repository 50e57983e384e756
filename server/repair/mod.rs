//! Writes guards.
//!
//! `site` and `boundary` decide where a guard goes and which `shape` it takes. `need` works out what to
//! check, `test` words the check, and `failure` finds what to do when it fails.

mod boundary;
mod code;
mod draft;
mod failure;
mod guards;
mod header;
pub mod llm;
mod need;
mod position;
mod scene;
mod site;
mod style;
mod syntax;
mod test;

use self::draft::Draft;
pub use self::draft::line_edits;
pub use self::header::{has_oracles, is_header};
use self::need::Need;
use self::scene::{Finish, Scene};
use self::test::Test;
use crate::c::{ExprId, Program, Type, library};
use crate::finding::{Edit, Finding, Patch, Place, Refusal, Strategy, Technique};
use crate::policy::{Bound, Policy};
use crate::text::Span;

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
    write(program, policy, finding, strategy, bound, Finish::Whole)
}

/// Tells quickly whether there is a template, and its title. The patch only tells it from others.
pub fn sketch(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    strategy: Strategy,
) -> Result<Patch, Refusal> {
    write(program, policy, &Finding { uses: Vec::new(), ..finding.clone() }, strategy, None, Finish::Sketch)
}

fn write(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    strategy: Strategy,
    bound: Option<&Bound>,
    finish: Finish,
) -> Result<Patch, Refusal> {
    let (first, further) = match strategy {
        Strategy::Site => (finding.site.as_ref().ok_or("The finding has no site."), &finding.uses[..]),
        Strategy::Boundary => (finding.boundary.as_ref().ok_or(NO_BOUNDARY), &[][..]),
    };
    let first = first.map_err(|reason| Refusal::Unfit(reason.into()))?;
    if finding.is_decoy() {
        let reason = "No oracle can tell which files, commands or hosts are meant. `civguard contain` is a mitigation.";
        return Err(Refusal::Unfit(reason.into()));
    }
    if let Some(site) = finding.site.as_ref().filter(|_| strategy == Strategy::Boundary)
        && let Ok(scene) = Scene::finished(program, policy, finding, bound, site, Finish::Sketch)
        && let Some(value) = scene.unit.and_then(|unit| scene.function.find(site.span, unit))
        && guards::format::argument(&scene, value).is_some()
    {
        return Err(Refusal::Unfit(
            "No check makes a string safe as a format, so the call has to change.".into(),
        ));
    }
    if finding.is_leak() {
        let (edits, title) =
            guards::clear::edits(&Scene::finished(program, policy, finding, bound, first, finish)?, first)?;
        let mut draft = Draft::new(program);
        draft.edit(&first.file, edits, true)?;
        return Ok(Patch { title, strategy, files: draft.finish() });
    }
    let is_near =
        |it: &&Place| further.len() <= FEW_USES || (&it.file, &it.function) == (&first.file, &first.function);
    let mut places: Vec<&Place> = [first].into_iter().chain(further.iter().filter(is_near)).collect();
    // An earlier guard may serve the later uses too.
    places.sort_by_key(|it| (&it.file, it.span));
    let mut draft = Draft::new(program);
    let mut title = None;
    for (index, &original) in places.iter().enumerate() {
        let Some(place) = draft.follow(original) else { continue };
        let program = draft.program.clone();
        let added = Scene::finished(&program, policy, finding, bound, &place, finish).and_then(|scene| {
            let value = place.unit.as_deref().and_then(|unit| scene.function.find(place.span, unit));
            let guard = match (strategy, value) {
                (Strategy::Site, Some(value)) if index > 0 && is_checked(&scene, value) => return Ok(None),
                (Strategy::Site, Some(value)) => site::guard(&scene, value)?,
                (Strategy::Site, None) if place.unit.is_none() => {
                    return Err(Refusal::Unfit(format!(
                        "The evidence does not tell which expression in `{}` holds the value.",
                        place.function
                    )));
                }
                _ => boundary::guard(&scene, &place)?,
            };
            add(&mut draft, &scene, guard, index + 1 == places.len()).map(Some)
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
    let files = if finish == Finish::Whole { draft.finish() } else { draft.first_round() };
    Ok(Patch { title: title.unwrap_or_default(), strategy, files })
}

/// A patch at the boundary that accepts only the one right value, where a check accepts any that is mapped.
pub fn strict_template(
    program: &Program,
    policy: &Policy,
    finding: &Finding,
    technique: Technique,
) -> Result<Patch, Refusal> {
    let place = finding.boundary.as_ref().ok_or_else(|| Refusal::Unfit(NO_BOUNDARY.into()))?;
    let scene = Scene::new(program, policy, finding, None, place)?;
    let (guard, first) = match technique {
        Technique::Snapshot => (guards::snapshot::guard(&scene, place)?, scene),
        Technique::Ledger => guards::ledger::guard(&scene, place)?,
    };
    let value = shown(&guard.test.value);
    let title = match technique {
        Technique::Snapshot => format!("Refuse any change to `{value}` by the call in `{}`", place.function),
        Technique::Ledger => format!("Accept `{value}` in `{}` only if it was handed out", place.function),
    };
    let mut draft = Draft::new(program);
    add(&mut draft, &first, guard, true)?;
    Ok(Patch { title, strategy: Strategy::Boundary, files: draft.finish() })
}

/// Whether the source shows bounds for the unit at the site, and no `is_in_domain` there keeps it within them.
pub fn lacks_known_bound(program: &Program, policy: &Policy, finding: &Finding) -> bool {
    let lacks = |place: &Place| {
        let scene = Scene::new(program, policy, finding, None, place).ok()?;
        let value = scene.function.find(place.span, place.unit.as_deref()?)?;
        Some(need::demand(&scene, value).is_ok() && !is_checked(&scene, value))
    };
    finding.site.as_ref().and_then(lacks).unwrap_or(true)
}

/// For a length with no known bound: a patch that checks the memory which is read for that length.
pub fn extent_template(program: &Program, policy: &Policy, finding: &Finding) -> Option<Patch> {
    let place = finding.site.as_ref()?;
    let scene = Scene::new(program, policy, finding, None, place).ok()?;
    let (function, unit) = (&*scene.function, place.unit.as_deref()?);
    let stmt = function[function.find(place.span, unit)?].stmt?;
    let mut uses = function.uses().iter().filter(|it| function[stmt].span.contains(function[it.at].span));
    let guard = uses.find_map(|used| {
        let is_pointer = matches!(function.unit.resolve(&function.type_of(used.operand)), Type::Pointer(_));
        let demand = need::demand(&scene, used.operand).ok().filter(|_| is_pointer)?;
        let fits =
            matches!(demand.need, Need::Object { is_write: false, .. } | Need::Array { is_write: false, .. })
                && demand.need.operands().iter().any(|it| code::holds(it, unit));
        site::guard_for(&scene, used.operand, demand).ok().filter(|_| fits)
    })?;
    let mut draft = Draft::new(program);
    let title = format!("{}, for the length `{unit}`", add(&mut draft, &scene, guard, true).ok()?);
    Some(Patch { title, strategy: Strategy::Site, files: draft.finish() })
}

/// Adds the guard, with the header if it needs that. Returns the start of a title.
fn add(draft: &mut Draft, scene: &Scene, guard: Guard, is_last: bool) -> Result<String, Refusal> {
    if syntax::is_argument_list(&scene.function, &guard.test.value) {
        let value = &guard.test.value;
        return Err(Refusal::Unfit(format!("`{value}` is a `va_list`, which no portable code can check.")));
    }
    let (mut edits, checker) = (guard.edits, guard.test.checker(scene));
    let needs_header = library::ORACLES.contains(&checker.as_str())
        || edits.iter().any(|it| code::from_bytes(&it.text).contains("CIVGUARD_"));
    let header = needs_header.then(|| header::location(scene));
    edits.extend(
        header.as_ref().filter(|_| scene.finish == Finish::Whole).and_then(|it| header::include(scene, it)),
    );
    draft.edit(&scene.function.source.name, edits, is_last)?;
    if let Some(header) = header.filter(|it| !draft.has(it)) {
        draft.edit(&header, vec![Edit { span: Span::default(), text: header::TEXT.to_vec() }], is_last)?;
    }
    let verb = match guard.test.need {
        Need::Terminator => "End",
        Need::Text => "Print",
        _ => "Check",
    };
    Ok(format!("{verb} `{}` with {checker}", shown(&guard.test.value)))
}

/// Code as text, on one line.
fn shown(code: &str) -> String {
    let bytes = code::replace(Span::default(), code).text;
    String::from_utf8_lossy(&bytes).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Edits to the scene's file, and the check that they add.
struct Guard {
    edits: Vec<Edit>,
    test: Test,
}

/// Whether a guard that this patch has added for another use also serves this one.
fn is_checked(scene: &Scene, value: ExprId) -> bool {
    let function = &*scene.function;
    let Ok(demand) = need::demand(scene, value) else { return false };
    let test = Test::new(code::of(function, value), function.type_of(value), demand.need, false);
    let stricter = Need::WHOLES.into_iter().filter(|it| it.covers(&test.need));
    let stricter = stricter.map(|need| Test { need, ..test.clone() });
    guards::format::argument(scene, value).is_none()
        && [test.clone()].into_iter().chain(stricter).any(|test| is_made(scene, value, &test))
}

fn is_made(scene: &Scene, value: ExprId, test: &Test) -> bool {
    let function = &*scene.function;
    let Some(position) = position::Position::of(function, value) else { return false };
    let offset = function[position.stmt].span.start;
    test.calls(scene, None).iter().all(|wanted| {
        function.calls().filter(|&it| code::is_same(&code::of(function, it), wanted)).any(|call| {
            let Some(guard) = function[call].stmt else { return false };
            let since = Span { start: function[guard].span.end, end: offset.max(function[guard].span.end) };
            matches!(function[guard].kind, crate::c::StmtKind::If { then, .. } if syntax::leaves(function, then))
                && syntax::around(function, position.stmt).any(|it| function[it].parent == function[guard].parent && it > guard)
                && !syntax::exprs_in(function, since).any(|it| syntax::disturbs(function, it, wanted))
        })
    })
}
