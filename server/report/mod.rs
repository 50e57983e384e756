//! Findings as text, JSON, SARIF and Markdown. Sentences are written once, as plain text with
//! `code` in backticks, and `escape` makes them safe for where they are shown.
//!
//! `sentences` has the wording. `terminal`, `explanation`, `hover` and `sarif` show findings. `campaign`, `fixes`,
//! `pull_request`, `handover` and `diff` show what `fuzz`, `fix` and `verify` have come to.

mod campaign;
mod coverage;
mod diff;
mod escape;
mod excerpt;
mod explanation;
mod expressions;
mod fixes;
mod handover;
mod hover;
mod pull_request;
mod sarif;
mod sentences;
mod terminal;

use serde::Serialize;

pub use self::campaign::{campaign_json, campaign_summary, campaign_value};
pub use self::diff::{diff, diff_for_terminal};
pub use self::escape::{lines_for_terminal, printable, without_links};
pub use self::fixes::{Results, result};
pub use self::handover::handover;
pub use self::hover::{interface_markdown, markdown, plain};
pub use self::pull_request::DETAILS;
pub use self::sarif::sarif;
pub use self::sentences::headline;
pub use self::terminal::Terminal;
use crate::finding::{Class, Coverage, Finding};

pub const CLASSES: [Class; 4] = [Class::Pointer, Class::Scalar, Class::Structured, Class::Handle];

/// The class's section of the manual, as Markdown.
pub fn class_doc(class: Class) -> &'static str {
    let page = include_str!("../../docs/classes.md");
    let section = &page[page.find(&format!("## {class}")).expect("each class has a section")..];
    section.find("\n## ").map_or(section, |end| &section[..end])
}

pub fn json(findings: &[Finding], coverage: Option<&Coverage>) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        version: u32,
        findings: &'a [Finding],
        coverage: serde_json::Value,
    }
    pretty(&Document { version: 1, findings, coverage: coverage::value(coverage) })
}

fn pretty(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("all keys are strings") + "\n"
}

/// "1 crash", "2 crashes".
fn count(number: usize, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

fn join(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}
