//! Keeps users' text from acting as markup or as terminal commands.

/// `text` on one line, with nothing that a terminal would obey or that reorders what is shown.
pub fn printable(text: &str) -> String {
    let lines: Vec<_> =
        text.split(['\n', '\r', '\t']).map(str::trim).filter(|line| !line.is_empty()).collect();
    lines.join(" ").chars().map(visible).collect()
}

/// As `printable`, for a message in an editor, which makes a link of `[text](command:...)` and hides its target.
pub fn without_links(text: &str) -> String {
    printable(text).replace("](", "] (")
}

/// As `printable`, but with its lines and tabs.
pub fn lines_for_terminal(text: &str) -> String {
    text.lines().flat_map(|line| line.chars().map(visible).chain(['\n'])).collect()
}

/// One character for one, so that columns hold. Tabs stay.
pub fn visible(c: char) -> char {
    let moves_text = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if moves_text || (c.is_control() && c != '\t') { char::REPLACEMENT_CHARACTER } else { c }
}

/// One line of Markdown that shows `text` as it is, except that backticks mark code. It must not
/// open a line, where a digit or a dash could start a list.
pub fn markdown(text: &str) -> String {
    let text = printable(text);
    let mut out = String::new();
    let mut rest = text.as_str();
    while let Some((before, (code, after))) =
        rest.split_once('`').and_then(|(before, after)| Some((before, after.split_once('`')?)))
    {
        push_text(&mut out, before);
        // Backticks that touch would be read as one longer delimiter.
        if out.ends_with('`') {
            out.push(' ');
        }
        if !code.is_empty() {
            out.extend(["`", code, "`"]);
        }
        rest = after;
    }
    push_text(&mut out, rest);
    out
}

fn push_text(out: &mut String, text: &str) {
    for (at, c) in text.char_indices() {
        let after = &text[at + c.len_utf8()..];
        let is_special = match c {
            '_' => !(out.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric)),
            // Bare addresses become links.
            ':' => after.starts_with('/') || after.is_empty(),
            '.' => {
                out.as_bytes().last_chunk().is_some_and(|last: &[u8; 3]| last.eq_ignore_ascii_case(b"www"))
            }
            _ => "\\`*[]<>&~|#$@".contains(c),
        };
        if is_special {
            out.push('\\');
        }
        out.push(c);
    }
}

/// A fenced block that nothing in `text` can close.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}{fence}\n", lines_for_terminal(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text() {
        assert_eq!(markdown("mod_a passes `*p[i]` on"), "mod_a passes `*p[i]` on");
        assert_eq!(markdown("![x](http://a) <b>_c_"), r"!\[x\](http\://a) \<b\>\_c\_");
        assert_eq!(markdown("www.a.b\n\n# c"), r"www\.a.b \# c");
        assert_eq!(markdown("`c == '`' ? [a](b) : 0`"), r"`c == '`' ? \[a\](b) : 0\`");
        assert_eq!(markdown("`a``<b>` ``"), "`a` `<b>` ");
        assert_eq!(markdown(r"\`<b>`"), r"\\`<b>`");
    }

    #[test]
    fn terminal_commands_are_shown_and_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}b(\r\n\t  c)"), "a\u{fffd}[2J\u{fffd}\u{fffd}b( c)");
    }

    #[test]
    fn a_fence_outlasts_its_text() {
        assert_eq!(fenced("diff", " ```\r\n+\ta\n"), "````diff\n ```\n+\ta\n````\n");
    }
}
