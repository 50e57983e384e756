//! Tells the binary that holds an address, from `mappings.txt`: a copy of `/proc/PID/maps`.

use std::io;
use std::ops::Range;

use crate::evidence::lines::Lines;
use crate::evidence::log::is_sanitizer;
use crate::finding::Frame;

/// Each loaded file, from its first segment to its last.
#[derive(Debug, Default)]
pub struct Mappings(Vec<(Range<u64>, String)>);

impl Mappings {
    pub fn read(mut lines: Lines) -> io::Result<Self> {
        let mut files: Vec<(Range<u64>, String)> = Vec::new();
        while let Some(line) = lines.next()? {
            let Some((range, offset, path)) = segment(&line) else { continue };
            match files.last_mut() {
                // A file can be mapped a second time, from its start, by a tool that reads it.
                Some((last, file)) if file == path && (offset > 0 || last.end == range.start) => {
                    last.end = range.end
                }
                _ => files.push((range.start.saturating_sub(offset)..range.end, path.to_owned())),
            }
        }
        Ok(Self(files))
    }

    /// Fills in the frame's module and offset, unless the report gave them.
    pub fn place(&self, frame: &mut Frame) {
        if let (Some(pc), None) = (frame.pc, &frame.module)
            && let Some((range, path)) = self.0.iter().find(|(range, _)| range.contains(&pc))
        {
            frame.module = Some(path.clone());
            frame.offset = Some(pc - range.start);
            frame.is_sanitizer |= is_sanitizer(None, frame);
        }
    }
}

/// `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, for a segment that a file backs.
fn segment(line: &str) -> Option<(Range<u64>, u64, &str)> {
    let (numbers, path) = line.split_at(line.find('/')?);
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let mut fields = numbers.split_ascii_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    Some((hex(start)?..hex(end)?, hex(fields.nth(1)?)?, path.trim_end_matches(" (deleted)")))
}
