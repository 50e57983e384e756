//! Undoes what trackers, JSON and loggers do to a report: quoting, escaping, and joining its lines into one.

use std::borrow::Cow;

/// The report's own lines in one line of a file. `None` for a line that is as a tool printed it.
pub fn lines(line: &str) -> Option<Vec<String>> {
    let text = match json_strings(line) {
        Some(strings) => strings.join("\n").into(),
        None => spelled_line_ends(line),
    };
    let text = without_markup(text);
    let text = if is_reflowed(&text) { broken_up(&text).into() } else { text };
    let own = |line: &str| without_quoting(line).to_owned();
    (text != line || without_quoting(line) != line).then(|| text.split('\n').map(own).collect())
}

/// The values on a line of JSON that can be lines of a log. The line need not be a whole document.
fn json_strings(line: &str) -> Option<Vec<String>> {
    let string = pattern!(r#"("(?:[^"\\]|\\.)*")(\s*:)?"#);
    let is_json =
        || pattern!(r"^(?:[\s\[\]{},:\d.eE+-]|true|false|null)*$").is_match(&string.replace_all(line, ""));
    if !line.starts_with(['{', '[', '"']) || !line.contains('"') || !is_json() {
        return None;
    }
    let values = string.captures_iter(line).filter(|it| it.get(2).is_none());
    let mut values: Vec<String> = values.filter_map(|it| serde_json::from_str(&it[1]).ok()).collect();
    // A logger's other fields, such as the time and the stream, would come between the report's lines.
    if line.starts_with('{') {
        values.retain(|value| value.contains([' ', '\n']));
    }
    let plain = |line: &str| strip_ansi_escapes::strip_str(line.replace('\t', " "));
    Some(values.iter().map(|value| plain(value.strip_suffix('\n').unwrap_or(value))).collect())
}

/// syslog writes `#012` for the end of a line, and a printed string has `\n`, as a Windows path can.
fn spelled_line_ends(line: &str) -> Cow<'_, str> {
    if line.contains("#012") && pattern!(r"#012\s*(?:#\d|==\d)").is_match(line) {
        line.replace("#012", "\n").into()
    } else if line.contains("\\n") && pattern!(r"\\n\s*(?:#\d+ |==\d+==|frame #)").is_match(line) {
        line.replace("\\r\\n", "\n").replace("\\n", "\n").replace("\\t", " ").into()
    } else {
        line.into()
    }
}

/// Takes out HTML's tags and entities, Markdown's escapes, and the prompt of gdb's pager.
fn without_markup(mut text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('<') {
        let broken = pattern!(r"<br ?/?>\s*$").replace(&text, "");
        let broken = pattern!(r"<br ?/?>").replace_all(&broken, "\n");
        let tags = pattern!(r"</?(?:pre|code|p|div|span|li|details)(?: [^<>]*)?>|<a [^<>]*>|</a>");
        text = tags.replace_all(&broken, "").into_owned().into();
    }
    if text.contains("--Type <") {
        text = pattern!(r"-+Type <\w+> [^-]*-+[cq]?").replace_all(&text, "").into_owned().into();
    }
    // What still has tags is XML, whose reader needs to tell them from text.
    if text.contains('&') && !text.contains("</") {
        text = without_entities(&text).into();
    }
    if text.contains("\\#") || text.contains("\\==") {
        text = pattern!(r"\\([#_*`<>\[\]=+~|-])").replace_all(&text, "$1").into_owned().into();
    }
    text
}

pub fn without_entities(text: &str) -> String {
    let entities =
        [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#39;", "'"), ("&nbsp;", " "), ("&amp;", "&")];
    entities.iter().fold(text.to_owned(), |text, (entity, plain)| text.replace(entity, plain))
}

/// Whether several lines have been run together, as Markdown does outside a code block.
fn is_reflowed(text: &str) -> bool {
    let has_two = |mark: u8| memchr::memchr_iter(mark, text.as_bytes()).nth(1).is_some();
    let has_frames = || {
        let frames = pattern!(r"#(\d{1,4})(?::? +0x| +pc | +\w+ \()").captures_iter(text);
        let numbers: Vec<u32> = frames.filter_map(|it| it[1].parse().ok()).collect();
        numbers.windows(2).any(|pair| pair[0] + 1 == pair[1])
    };
    !text.contains('\n')
        && ((has_two(b'#') && has_frames())
            || (has_two(b'=') && pattern!(r"==\d+== .*==\d+== +(?:at|by) 0x").is_match(text))
            || (has_two(b'[') && pattern!(r"\[ *\d+\.\d{6}\].* \[ *\d+\.\d{6}\].*\+0x").is_match(text))
            || text.contains("</frame><frame>"))
}

fn broken_up(text: &str) -> String {
    let starts = pattern!(
        r"(?x) (?:frame\ )?\#\d+(?::?\ +0x|\ +pc\ |\ +\w+\ \(|\ +<signal) | ==\d+== | \[\ *\d+\.\d{6}\] | <error> | <fatal_signal>
        | (?:READ|WRITE)\ of\ size | (?:Address\ )?0x[0-9a-f]+\ is\ located | SUMMARY:\  | \w+Sanitizer\ can\ not
        | (?:previously\ |de)?(?:allocated|freed)\ by\ thread | Thread\ T?\d+\ (?:created|\() | Stack\ trace\ of | \(gdb\) | \(lldb\)"
    );
    starts.replace_all(text, "\n$0").trim_start().to_owned()
}

/// Takes off the backticks of inline code, the bars of a table's row, and what someone has added to point at a frame.
fn without_quoting(line: &str) -> &str {
    let line = line.trim();
    let line = line.strip_prefix('|').and_then(|it| it.strip_suffix('|')).unwrap_or(line);
    let line = line.trim().trim_matches('`').trim();
    let pointed =
        pattern!(r#"^(.*#\d.*\.[[:word:]]+:\d+(?::\d+)?)(?:\*\*|\s+(?:<[-=<]|//|[^\x00-\x7f]))[^"]*$"#);
    let found = line.contains('#').then(|| pointed.captures(line)).flatten();
    found.and_then(|it| it.get(1)).map_or(line, |it| it.as_str())
}
