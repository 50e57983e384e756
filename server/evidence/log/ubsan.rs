//! UndefinedBehaviorSanitizer's reports: `FILE:LINE:COLUMN: runtime error: MESSAGE`, often with no stack.

use super::{Reader, Stack, Told, frame};
use crate::evidence::lines::{number, number_after};
use crate::finding::{Access, Crash, Fault, Frame};
use crate::paths::base_name;

/// gcc prints nothing to end a report, so it is over after so many lines without a frame.
const PATIENCE_LINES: usize = 20;

/// A phrase of the message, the name that `report_error_type=1` gives it, and the fault. The first match counts.
const KINDS: [(&str, &str, Fault); 26] = [
    ("out of bounds for type", "out-of-bounds-index", Fault::BadIndex),
    ("applying zero offset", "nullptr-with-offset", Fault::BadAddress),
    ("produced null pointer", "nullptr-after-nonzero-offset", Fault::BadIndex),
    ("applying non-zero offset", "nullptr-with-nonzero-offset", Fault::BadAddress),
    ("overflowed to", "pointer-overflow", Fault::BadIndex),
    ("null pointer passed as", "invalid-null-argument", Fault::BadAddress),
    ("null pointer returned", "invalid-null-return", Fault::BadAddress),
    ("null pointer of type", "null-pointer-use", Fault::BadAddress),
    ("misaligned address", "misaligned-pointer-use", Fault::BadAddress),
    ("with insufficient space", "insufficient-object-size", Fault::OutOfBounds),
    ("variable length array bound", "non-positive-vla-index", Fault::BadSize),
    ("unsigned integer overflow", "unsigned-integer-overflow", Fault::Arithmetic),
    ("signed integer overflow", "signed-integer-overflow", Fault::Arithmetic),
    ("negation of", "signed-integer-overflow", Fault::Arithmetic),
    ("division of", "signed-integer-overflow", Fault::Arithmetic),
    ("division by zero", "integer-divide-by-zero", Fault::Arithmetic),
    ("shift exponent", "invalid-shift-exponent", Fault::Arithmetic),
    ("left shift of", "invalid-shift-base", Fault::Arithmetic),
    ("valid value for type '_Bool'", "invalid-bool-load", Fault::Arithmetic),
    ("valid value for type 'bool'", "invalid-bool-load", Fault::Arithmetic),
    ("not a valid value for type", "invalid-enum-load", Fault::Arithmetic),
    ("outside the range of representable", "float-cast-overflow", Fault::Arithmetic),
    ("implicit conversion", "implicit-conversion", Fault::Arithmetic),
    ("passing zero to", "invalid-builtin-use", Fault::Arithmetic),
    ("incorrect function type", "function-type-mismatch", Fault::Other),
    ("unreachable program point", "unreachable-call", Fault::Other),
];

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    if !line.contains(": runtime error: ") {
        return None;
    }
    let (head, message) = line.split_once(": runtime error: ")?;
    let place = frame::located(None, without_prefix(head));
    let kind = KINDS.iter().find(|(phrase, ..)| message.contains(phrase));
    // Interpreters and Go use the same words, but give no column, or other messages.
    let is_located = place.line.is_some() || place.module.is_some() || head.ends_with("<unknown>");
    if place.column.is_none() && !(is_located && kind.is_some()) {
        return None;
    }
    let (error, fault) =
        kind.map_or(("undefined-behavior", Fault::Other), |&(_, error, fault)| (error, fault));
    let crash = describe(message, Crash { fault, error: Some(error.into()), ..Crash::default() });
    Some(Box::new(Report { crash, place, stack: Stack::default(), idle_lines: 0 }))
}

/// The position at the end of `head`, without a logger's prefix or the program's unfinished line.
/// Only a path that starts at a root or a dot shows that its spaces are its own.
fn without_prefix(head: &str) -> &str {
    let mut start = None;
    let mut at = 0;
    let mut last = head;
    for word in head.split([' ', '\t']) {
        let is_rooted =
            ["/", "./", "../", ".\\", "..\\", "\\\\", "(/"].iter().any(|root| word.starts_with(root))
                || matches!(word.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\' | b'/', ..]);
        if word.ends_with([':', ']', '|']) {
            start = None;
        } else if is_rooted {
            start = Some(at);
        }
        last = word;
        at += word.len() + 1;
    }
    // A prefix such as `[test]` or `3>` can also come with no space after it.
    start.map_or_else(|| last.rsplit([']', '>', '|']).next().unwrap_or(last), |start| &head[start..])
}

fn describe(message: &str, mut crash: Crash) -> Crash {
    // Quotes hold type names, and those can hold numbers.
    let words = message.split('\'').step_by(2).flat_map(|text| text.split([' ', ',']));
    match crash.fault {
        Fault::BadAddress | Fault::OutOfBounds => {
            crash.address =
                number_after(message, "address ").or(message.contains("null pointer").then_some(0));
            crash.operands.extend(number_after(message, "non-zero offset ").map(i128::from));
            crash.access = [("load of", Access::Read), ("store to", Access::Write)]
                .into_iter()
                .find_map(|(verb, access)| message.starts_with(verb).then_some(access));
        }
        _ if message.contains("overflowed to") => {
            let base = words.filter(|word| word.starts_with("0x")).find_map(number);
            crash.address = number_after(message, "overflowed to ");
            let offset = crash.address.zip(base).map(|(result, base)| result.wrapping_sub(base) as i64);
            crash.operands.extend(offset.map(i128::from));
        }
        _ => crash.operands = words.filter_map(|word| word.parse().ok()).collect(),
    }
    crash
}

struct Report {
    crash: Crash,
    /// Where the first line puts the error.
    place: Frame,
    stack: Stack,
    idle_lines: usize,
}

impl Reader for Report {
    fn line(&mut self, line: &str) -> bool {
        if let Some((_, summary)) = line.split_once("SUMMARY: UndefinedBehaviorSanitizer: ") {
            // Here the path's start is certain, even where it is relative and holds spaces.
            let place = summary
                .split_once(' ')
                .and_then(|(_, place)| frame::of_summary(place.trim_end_matches(" in")));
            if let Some(place) =
                place.filter(|it| (it.line, it.column) == (self.place.line, self.place.column))
            {
                self.place = place;
            }
            return false;
        }
        self.idle_lines = if self.stack.line(line) { 0 } else { self.idle_lines + 1 };
        self.idle_lines < PATIENCE_LINES
    }

    fn finish(mut self: Box<Self>) -> Told {
        let (mut crash, place) = (self.crash, self.place);
        if place.file.is_some() || place.module.is_some() {
            let lacks_top = self.stack.lacks_top();
            let is_in_file = |frame: &&mut Frame| match (&frame.file, &place.file) {
                (Some(file), Some(other)) => base_name(file).ends_with(base_name(other)),
                _ => true,
            };
            match self.stack.frames.iter_mut().find(|frame| !frame.is_sanitizer).filter(is_in_file) {
                _ if lacks_top => self.stack.restore_top(place),
                // The compiler recorded this position itself, so it is more exact than the debug information.
                Some(top) if place.line.is_some() => {
                    top.file = top.file.take().or(place.file);
                    (top.line, top.column) = (place.line, place.column);
                }
                Some(_) => {}
                None => self.stack.frames.insert(0, place),
            }
        }
        crash.stack = self.stack.finish(&mut crash.gaps);
        if crash.stack.len() <= 1 {
            crash
                .gaps
                .push("The report has no stack, which `UBSAN_OPTIONS=print_stacktrace=1` would add.".into());
        }
        Told::Crash(crash)
    }
}
