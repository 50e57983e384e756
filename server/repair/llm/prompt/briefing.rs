//! The policy, the finding and its evidence, in a model's terms.

use super::fenced;
use crate::finding::{Access, Carrier, Class, Crash, Frame, Place, Role, Target};
use crate::policy::{HOST, Model};
use crate::repair::llm::{Case, clip};

/// Of one line of the report.
const WIDTH: usize = 200;

pub fn policy(case: &Case) -> String {
    let finding = case.finding;
    let sides = [finding.attacker.as_deref(), finding.victim.as_deref()];
    let mut text = String::new();
    for compartment in case.policy.compartments.iter().filter(|it| sides.contains(&Some(&it.name))) {
        let trust = match compartment.model {
            Model::Sandbox => {
                "It is untrusted, and attacks the rest of the program (the host) through return values, \
                 out-parameters, shared memory and callback arguments."
            }
            Model::Safebox => {
                "It is trusted, and the rest of the program (the host) attacks it through arguments, shared \
                 memory and callback results."
            }
            Model::Mutual => "It and the rest of the program (the host) distrust each other.",
        };
        let goals: Vec<_> = compartment.protect.iter().map(ToString::to_string).collect();
        let (interface, sources) = compartment.patterns();
        text +=
            &format!("Compartment `{}`, trust model `{}`. {trust}\n", compartment.name, compartment.model);
        text += &format!("Its interface: {}\n", clip(&interface.join(", "), WIDTH));
        if !sources.is_empty() {
            text += &format!("Its sources: {}\n", clip(&sources.join(", "), WIDTH));
        }
        text += &format!("Goals to protect: {}.\n", goals.join(", "));
    }
    let [attacker, victim] = sides.map(|side| side.unwrap_or(HOST));
    match finding.attacker {
        Some(_) => {
            text + &format!(
                "Here `{attacker}` attacks `{victim}`. A check in the attacker's code protects nobody.\n"
            )
        }
        None => "The evidence does not tell which compartment attacks.\n".into(),
    }
}

pub fn finding(case: &Case) -> String {
    let finding = case.finding;
    let class = finding.class.map(|class| {
        let unit = match class {
            Class::Pointer => "the pointer's own value was altered; the unit to patch is that pointer",
            Class::Scalar => "a size, index, enum or flag was altered; the unit to patch is that number",
            Class::Structured => {
                "a field of a shared struct was altered; the unit to patch is that field's value"
            }
            Class::Handle => {
                "an opaque handle, stream or descriptor was altered; the unit to patch is that handle"
            }
        };
        format!("`{class}`: {unit}")
    });
    let entry = finding.entry.as_deref().unwrap_or("the interface");
    let carrier = finding.carrier.as_ref().map(|carrier| match carrier {
        Carrier::Result => format!("as the result of `{entry}`"),
        Carrier::Argument { argument } => format!("as argument {argument} of `{entry}`"),
        Carrier::OutParameter { argument } => format!("written through argument {argument} of `{entry}`"),
        Carrier::Field { record, field: Some(field) } => {
            format!("in the field `{field}` of `{record}`, at `{entry}`")
        }
        Carrier::Field { record, field: None } => format!("in a field of `{record}`, at `{entry}`"),
        Carrier::Memory => format!("in shared memory, at `{entry}`"),
    });
    let impact: Vec<_> = finding.impact.iter().map(ToString::to_string).collect();
    let facts = [
        ("Class", class),
        ("It crosses", carrier),
        ("At stake", Some(impact.join(", ")).filter(|it| !it.is_empty())),
        ("Site, where it is relied on", finding.site.as_ref().map(place)),
        ("Boundary, where it arrives", finding.boundary.as_ref().map(place)),
        ("Kind of check", finding.check.map(|check| format!("`{check}`"))),
        (
            "Evidence",
            case.crashes.is_empty().then(|| "the flow in the source; there is no crash report".into()),
        ),
    ];
    let facts = facts.into_iter().chain(finding.uses.iter().map(|it| ("Further use", Some(place(it)))));
    let facts =
        facts.chain(case.failures.iter().map(|it| ("A patch that has failed", Some(clip(it, 4 * WIDTH)))));
    let mut text: String =
        facts.filter_map(|(label, fact)| Some(format!("- {label}: {}\n", fact?))).collect();
    if !finding.path.is_empty() {
        text += "\nThe value's way. COMMIT plants it, PRESENCE has it in reach, FORWARD passes it on, CONSUME relies on it.\n\n";
        for step in &finding.path {
            text += &format!("- {} `{}` {}\n", step.role, step.function, clip(&step.action, WIDTH));
        }
    }
    text
}

fn place(place: &Place) -> String {
    let unit = place.unit.as_ref().map(|unit| format!("`{}` ", clip(unit, WIDTH))).unwrap_or_default();
    format!("{unit}in `{}`, {}:{}", place.function, place.file, place.line)
}

/// One crash, with the frames in today's source. Addresses of code, registers and shadow bytes help no model.
pub fn report(case: &Case, reach: usize) -> Option<String> {
    let crash = case.crashes.iter().find(|it| it.error == case.finding.error).or(case.crashes.first())?;
    let most = reach.clamp(4, 12);
    let mut lines = vec![fault(crash)];
    let stack = &case.finding.stack;
    for (number, entry) in stack.iter().enumerate().take(most) {
        let at = entry.place.as_ref().map(|it| format!("{}:{}", it.file, it.line));
        // A report's own paths can name the machine and its user.
        let at = at.or(entry.reported.as_ref().and_then(|it| it.rsplit('/').next()).map(String::from));
        let role = entry.role.map(|role: Role| format!(" [{role}]")).unwrap_or_default();
        let function = entry.function.as_deref().unwrap_or("?");
        lines.push(format!("#{number} {function} {}{role}", at.unwrap_or_default()));
    }
    lines.extend((stack.len() > most).then(|| format!("({} more frames)", stack.len() - most)));
    for (label, frames) in [("Freed by", &crash.freed_by), ("Allocated by", &crash.allocated_by)] {
        let names: Vec<_> = frames.iter().filter_map(|it: &Frame| it.function.as_deref()).take(4).collect();
        lines.extend((!names.is_empty()).then(|| format!("{label}: {}", names.join(" < "))));
    }
    let altered = crash.crossings.iter().flat_map(|it| it.alterations.iter().map(move |change| (it, change)));
    let (mut shown, others): (Vec<_>, Vec<_>) =
        altered.partition(|(it, _)| case.finding.entry.as_ref() == Some(&it.function));
    shown.extend(others);
    for (crossing, change) in shown.iter().take(most / 2) {
        let what = match change.target {
            Target::Result => "its result".into(),
            Target::Argument(index) => format!("argument {}", index + 1),
            Target::Memory(address) => format!("memory at {address:#x}"),
        };
        lines.push(format!(
            "Altered at {}: {what}, from {:#x} to {:#x}",
            crossing.function, change.old, change.new
        ));
    }
    lines.extend((shown.len() > most / 2).then(|| format!("({} more alterations)", shown.len() - most / 2)));
    lines.extend(case.finding.value.iter().map(|value| format!("Hostile value: {value}")));
    Some(fenced(&lines.iter().map(|line| clip(line, WIDTH) + "\n").collect::<String>()))
}

fn fault(crash: &Crash) -> String {
    let operands: Vec<_> = crash.operands.iter().map(ToString::to_string).collect();
    let parts = [
        crash.error.clone(),
        crash.access.map(|access| if access == Access::Read { "READ" } else { "WRITE" }.into()),
        crash.size.map(|size| format!("of size {size}")),
        crash.address.map(|address| format!("at {address:#x}")),
        (!operands.is_empty()).then(|| format!("with {}", operands.join(", "))),
    ];
    format!("ERROR: {}", parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
}
