//! The action that asks the user for bounds that the source does not show.

use bstr::ByteSlice;
use tower_lsp::lsp_types::{CodeAction, Location};

use super::commands;
use super::edits::Edits;
use super::position::Positions;
use super::view::{Analysis, View};
use crate::finding::Edit;
use crate::text::Span;

/// Adds a `[[fix.bound]]` entry with no limits in it to the policy, and takes the user there.
pub fn ask(
    mut edits: Edits,
    view: &View,
    analysis: &Analysis,
    function: &str,
    unit: &str,
) -> Result<CodeAction, String> {
    let unreadable = "The policy cannot be read.";
    let uri = view.uris.of(&analysis.policy).ok_or(unreadable)?;
    let policy = view.positions(analysis, &analysis.policy).ok_or(unreadable)?;
    let before = policy.text();
    let newline = if before.contains_str("\r\n") { "\r\n" } else { "\n" };
    let (quoted_function, quoted_unit) = (toml::Value::from(function), toml::Value::from(unit));
    let head = format!("[[fix.bound]]\nfunction = {quoted_function}\nunit = {quoted_unit}\nmin = \"");
    let head = head.replace('\n', newline);

    let mut after = before.to_vec();
    let mut edit = None;
    let entry = match before.find(&head) {
        Some(entry) => entry,
        None => {
            let gap = newline.repeat(if before.ends_with(b"\n") { 1 } else { 2 });
            let text = format!("{gap}{head}\"{newline}max = \"\"{newline}").into_bytes();
            after.extend(&text);
            edits.change(
                &analysis.policy,
                before,
                &[Edit { span: Span::new(before.len(), before.len()), text }],
            )?;
            edit = Some(edits.finish());
            before.len() + gap.len()
        }
    };
    let cursor = entry + head.len();
    let range = Positions::new(after.into(), view.abilities.encoding, false).range(Span::new(cursor, cursor));
    Ok(CodeAction {
        title: format!(
            "Give the bounds of `{unit}` in `{function}` in the policy, so that it can be checked"
        ),
        edit,
        command: Some(commands::show_bound(Location::new(uri, range))),
        ..Default::default()
    })
}
