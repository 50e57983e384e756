//! What an editor shows under the pointer.

use super::{escape, story};
use crate::finding::{Finding, InterfaceMention, Step};
use crate::policy::Model;

/// The whole story as Markdown, for a hover.
pub fn markdown(finding: &Finding) -> String {
    tell(finding, escape::markdown, "**")
}

/// The same story as plain text.
pub fn plain(finding: &Finding) -> String {
    tell(finding, escape::printable, "")
}

fn tell(finding: &Finding, escape: fn(&str) -> String, bold: &str) -> String {
    let mut out = escape(&story::summary(finding, "this function")) + "\n\n";
    for (label, text) in story::facts(finding) {
        out += &format!("- {bold}{label}:{bold} {}\n", escape(&text));
    }
    for (index, Step { function, role, action, place }) in finding.path.iter().enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        let at = place.as_ref().map_or(String::new(), |place| format!(" ({}:{})", place.file, place.line));
        out += &format!("{gap}{}. {role}: {}\n", index + 1, escape(&format!("`{function}` {action}{at}")));
    }
    out + "\n" + &escape(&format!("ID `{}`", finding.id))
}

/// What it means that a function is a trust boundary, as Markdown.
pub fn interface_markdown(mention: &InterfaceMention) -> String {
    let InterfaceMention { function, compartment, model, .. } = mention;
    let outward = "its result, whatever it writes through its arguments or to shared memory, and the arguments of callbacks";
    let inward = "its arguments, the memory that they reach, and the results of callbacks";
    let danger = match model {
        Model::Sandbox => format!("Callers must check {outward}."),
        Model::Safebox => format!("It must check {inward}."),
        Model::Mutual => format!("Callers must check {outward}. It must check {inward}."),
    };
    let arrow = match model {
        Model::Sandbox => format!("{compartment} (sandbox) → host"),
        Model::Safebox => format!("host → {compartment} (safebox)"),
        Model::Mutual => format!("{compartment} (mutual) ↔ host"),
    };
    format!("**Trust boundary:** {}\n\n{danger}", escape::markdown(&format!("`{function}`, {arrow}")))
}
