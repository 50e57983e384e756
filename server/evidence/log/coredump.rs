//! The stacks that elfutils finds in a core file, as `coredumpctl info`, the journal and `eu-stack` print them.
//! The thread that got the signal comes first.

use super::threads::{Stop, Threads};
use super::{Reader, Told, frame};
use crate::evidence::lines::number;
use crate::finding::Frame;

pub fn open(line: &str) -> Option<Box<dyn Reader>> {
    (signal_name(line).is_some() || is_announcement(line) || is_heading(line)).then(|| {
        let mut report = Report::default();
        report.line(line);
        Box::new(report) as _
    })
}

fn signal_name(line: &str) -> Option<String> {
    let line = Some(line).filter(|it| it.contains("Signal: "))?;
    Some(format!("SIG{}", &pattern!(r"Signal: \d+ \(([A-Z]+)\)$").captures(line)?[1]))
}

fn is_announcement(line: &str) -> bool {
    (line.ends_with(" dumped core.") && line.contains(") of user "))
        || (line.ends_with(" - core") && line.contains("PID "))
}

fn is_heading(line: &str) -> bool {
    line.ends_with(':') && pattern!(r"(?:Stack trace of thread|\bTID) \d+:$").is_match(line)
}

#[derive(Default)]
struct Report {
    threads: Threads,
    is_after_frame: bool,
}

impl Reader for Report {
    fn claims(&self, line: &str) -> bool {
        is_heading(line)
            || (is_announcement(line) && self.threads.is_empty())
            || (self.threads.expects_stack() && parse_frame(line).is_some())
    }

    fn line(&mut self, line: &str) -> bool {
        let (threads, is_after_frame) = (&mut self.threads, std::mem::take(&mut self.is_after_frame));
        if let Some(name) = signal_name(line) {
            threads.signal(&name);
        } else if is_announcement(line) && threads.stop == Stop::Unknown {
            threads.stop = Stop::Fatal;
        } else if is_heading(line) {
            threads.heading(threads.is_empty());
        } else if let Some((number, frame)) = parse_frame(line) {
            threads.frame(number, frame, None);
            self.is_after_frame = true;
        } else if let Some(frame) = threads.last_frame().filter(|_| is_after_frame) {
            frame::take_position(frame, line);
        }
        threads.goes_on()
    }

    fn finish(self: Box<Self>) -> Told {
        if self.threads.is_empty() {
            Told::NoCrash("word of a core file, without its stack")
        } else {
            self.threads.finish()
        }
    }
}

/// `#N 0xPC FUNCTION (MODULE + 0xOFFSET)` from systemd, and `#N 0xPC FUNCTION - MODULE` from `eu-stack`.
fn parse_frame(line: &str) -> Option<(usize, Frame)> {
    let frame = pattern!(
        r"#(\d+) +(0x[0-9a-f]+)(?: +(?:- 1 +)?([^ -]\S*))?(?: +\((.+?)(?: \+ (0x[0-9a-f]+))?\)| +- (.+))?$"
    );
    let found = frame.captures(line)?;
    let known = |group: usize| found.get(group).map(|it| it.as_str()).filter(|&it| it != "n/a");
    let (index, module) = (found[1].parse().ok()?, known(4).or(known(6)));
    // A caller's address is the one after its call, which can be another line's.
    let offset = known(5)
        .and_then(number)
        .filter(|_| module.is_some())
        .map(|it| it.saturating_sub((index > 0).into()));
    Some((index, Frame { pc: number(&found[2]), offset, ..frame::in_module(known(3), "", module) }))
}
