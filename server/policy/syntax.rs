//! Parses the policy's TOML. An error of syntax is one mistake, since nothing after it can be read with certainty.

use toml::de::DeTable;

use super::Mistake;

pub fn parse(text: &str) -> Result<DeTable<'_>, Mistake> {
    let (document, errors) = DeTable::parse_recoverable(text);
    // The parser reports errors of structure before those of values, whatever their order in the text.
    let Some(error) = errors.iter().min_by_key(|error| error.span().map_or(usize::MAX, |span| span.start))
    else {
        return Ok(document.into_inner());
    };
    let (span, message) = (error.span().unwrap_or(0..0), error.message());
    let before = text.get(..span.start).unwrap_or_default().trim_end_matches('\r');
    let is_at_line_end = text[before.len()..].starts_with(['\r', '\n']);
    // The parser's words and place for this depend on the kind of line end.
    if is_at_line_end && message.starts_with("invalid") && message.contains("string") {
        return Err(Mistake::new(
            before.len()..before.len(),
            "bad TOML: this string is not closed",
            remedy(message),
        ));
    }
    Err(Mistake::new(span, format!("bad TOML: {message}"), remedy(message)))
}

fn remedy(message: &str) -> &'static str {
    if message.contains("duplicate key") {
        "give each key once; every compartment starts with its own `[[compartment]]`"
    } else if message.contains("escape") || message.contains("unicode") {
        r"write paths with `/`, and double any other `\`"
    } else if message.contains("array") && !message.contains("table") {
        r#"write a list as ["one", "two"], and end it with `]` before the next key"#
    } else if message.contains("string") {
        "put the text between straight double quotes, on one line"
    } else {
        r#"each line is `key = "value"`, `[table]`, `[[table]]` or a `#` comment"#
    }
}
