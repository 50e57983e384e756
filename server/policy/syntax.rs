//! Finds errors of TOML syntax. The parser's own recovery reports lines that are fine, so here each
//! bad statement is taken out, and the rest is parsed again.

use toml::de::DeTable;

use super::Mistake;

/// Both bound the number of times that the text is parsed.
const MAX_ERRORS: usize = 20;
const MAX_STATEMENT_LINES: usize = 100;

/// As much of `text` as parses, at its old offsets, and the errors in the rest.
pub fn salvage(text: &str) -> (String, Vec<Mistake>) {
    let mut text = text.to_owned();
    let mut mistakes = Vec::new();
    while let Some(error) = first_error(&text) {
        let span = error.span().unwrap_or(0..0);
        let before = &text.as_bytes()[..span.start.min(text.len())];
        let mut line_starts = memchr::memrchr_iter(b'\n', before).map(|at| at + 1).take(MAX_STATEMENT_LINES);
        let start = line_starts.find(|&start| DeTable::parse(&text[..start]).is_ok()).unwrap_or(0);
        let line = text[start..].lines().next().unwrap_or_default().trim_start_matches('\u{feff}');
        let start = start + text[start..].find(line).unwrap_or(0);
        let end = start + line.len();

        let is_open = |text: &str| text.matches('[').count() > text.matches(']').count();
        let next_statement = text[end..].find("\n[").into_iter().chain(text[end..].find('=')).min();
        let statement = &text[start..next_statement.map_or(text.len(), |length| end + length)];
        let message = error.message();
        let (span, message, remedy) = match line.find('[').filter(|_| span.start > end && is_open(statement))
        {
            Some(at) => (start + at..start + at + 1, "this list is not closed", "end it with `]`"),
            // The parser's words for this depend on the kind of line end.
            None if span.start == end && message.starts_with("invalid") && message.contains("string") => {
                (end..end, "this string is not closed", remedy(message))
            }
            None => (span, message, remedy(message)),
        };
        mistakes.push(Mistake::new(span.clone(), format!("bad TOML: {message}"), remedy));

        // Without its header a table's keys would be misplaced, and so would the rest of a long value.
        let is_alone = span.start <= end && !line.trim_start().starts_with('[') && !is_open(line);
        if is_alone && !line.trim().is_empty() && mistakes.len() < MAX_ERRORS {
            text.replace_range(start..end, &" ".repeat(end - start));
        } else {
            text.truncate(start);
            break;
        }
    }
    (text, mistakes)
}

/// The parser reports errors of structure before those of values, whatever their order in the text.
fn first_error(text: &str) -> Option<toml::de::Error> {
    DeTable::parse_recoverable(text)
        .1
        .into_iter()
        .min_by_key(|error| error.span().map_or(usize::MAX, |span| span.start))
}

fn remedy(message: &str) -> &'static str {
    if message.contains("duplicate key") {
        "give each key once; every compartment starts with its own `[[compartment]]`"
    } else if message.contains("escape") || message.contains("unicode") {
        r"write paths with `/`, and double any other `\`"
    } else if message.contains("array") && !message.contains("table") {
        r#"write a list as ["one", "two"]"#
    } else if message.contains("string") {
        "put the text between straight double quotes, on one line"
    } else {
        r#"each line is `key = "value"`, `[table]`, `[[table]]` or a `#` comment"#
    }
}
