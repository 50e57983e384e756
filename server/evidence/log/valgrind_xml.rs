//! Valgrind's `--xml=yes`, which holds the sentences of its text. It is read element by element, and not as
//! a document, since a crash leaves it unfinished and the program's output can come between its lines.

use std::collections::BTreeMap;

use super::{Reader, Told, paste, valgrind};
use crate::evidence::lines::number;

/// Errors have no length of their own, but an `<error>` of another format must not take the rest of the log.
const PATIENCE_LINES: usize = 50;

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    (line.contains("<error>") || line.contains("<fatal_signal>")).then_some(())?;
    let mut element = Element::default();
    element.line(line);
    // gdb prints `<error>` for some values.
    (line.ends_with('>') && !line.contains('=') || element.report.is_some()).then(|| Box::new(element) as _)
}

#[derive(Default)]
struct Element {
    report: Option<valgrind::Report>,
    /// The parts of the frame that is being read, by their tags.
    frame: BTreeMap<&'static str, String>,
    starts_stack: bool,
    is_leak: bool,
    is_over: bool,
    idle_lines: usize,
}

impl Element {
    fn tag(&mut self, tag: &str, text: String) {
        match (tag, &mut self.report) {
            ("what", None) => self.report = valgrind::Report::of_error(&text),
            ("signame", None) => self.report = valgrind::Report::of_signal(&text),
            ("kind", _) => self.is_leak = text.starts_with("Leak_"),
            ("siaddr", Some(report)) => report.fault_address(number(&text)),
            ("auxwhat", Some(report)) => report.remark(&text),
            ("stack", _) => self.starts_stack = true,
            ("/frame", Some(report)) => {
                let parts = std::mem::take(&mut self.frame);
                let part = |tag: &str| parts.get(tag).map(String::as_str);
                let file = [part("dir"), part("file")].into_iter().flatten().collect::<Vec<_>>().join("/");
                let place = part("line").map_or(String::new(), |line| format!("{file}:{line}"));
                let frame = valgrind::located(
                    part("ip").and_then(number),
                    part("fn").unwrap_or(""),
                    &place,
                    part("obj"),
                );
                report.frame(frame, std::mem::take(&mut self.starts_stack));
            }
            ("/error" | "/fatal_signal", _) => self.is_over = true,
            _ => self.frame.extend(
                ["ip", "obj", "fn", "dir", "file", "line"]
                    .into_iter()
                    .find(|&it| it == tag)
                    .map(|it| (it, text)),
            ),
        }
    }
}

impl Reader for Element {
    fn claims(&self, line: &str) -> bool {
        !self.is_over && line.contains("<what>") && !line.contains("<error>")
    }

    fn line(&mut self, line: &str) -> bool {
        self.idle_lines += 1;
        for found in pattern!(r"<(/?\w+)>([^<]*)").captures_iter(line) {
            if !self.is_over {
                self.tag(&found[1], paste::without_entities(found[2].trim()));
                self.idle_lines = 0;
            }
        }
        !self.is_over && self.idle_lines < PATIENCE_LINES
    }

    fn finish(self: Box<Self>) -> Told {
        match self.report {
            Some(report) => Box::new(report).finish(),
            None if self.is_leak => Told::NoCrash(super::LEAKS),
            None => Told::Nothing,
        }
    }
}
