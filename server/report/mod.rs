//! Findings as text, JSON, SARIF and Markdown.

use crate::finding::{Finding, InterfaceMention};

/// One line of plain text, for a diagnostic.
pub fn headline(finding: &Finding) -> String {
    finding.id.clone()
}

/// The whole story as Markdown, for a hover.
pub fn markdown(finding: &Finding) -> String {
    finding.id.clone()
}

/// The same story as plain text.
pub fn plain(finding: &Finding) -> String {
    finding.id.clone()
}

/// What it means that a function is a trust boundary, as Markdown.
pub fn interface_markdown(mention: &InterfaceMention) -> String {
    mention.function.clone()
}
