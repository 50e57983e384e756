//! Streams a log as clean lines, in constant memory, and reads the numbers in them.

use std::borrow::Cow;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::limits::LINE_BYTES;

/// How syslog, pagers and quoted strings spell the start of a colour code.
const SPELLED_ESCAPES: [&str; 5] = ["#033[", "^[[", "\\033[", "\\x1b[", "\\u001b["];

const PEEKED_BYTES: u64 = 512;

pub struct Lines<'a> {
    /// The log, decoded to UTF-8.
    pub input: Box<dyn BufRead + 'a>,
    line: Vec<u8>,
    after_return: bool,
    /// The number, from 1, of the line that `next` gave last.
    pub number: usize,
    /// The first line that was too long. Of such a line only the end is kept, since a report that
    /// follows unfinished program output starts there.
    pub first_too_long: Option<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(input: impl Read + 'a) -> Self {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let input = Box::new(BufReader::with_capacity(16 << 10, text));
        Self { input, line: Vec::new(), after_return: false, number: 0, first_too_long: None }
    }

    /// The start of the input, which is still to be read afterwards.
    pub fn peek(&mut self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.input.by_ref().take(PEEKED_BYTES).read_to_end(&mut start)?;
        let rest = std::mem::replace(&mut self.input, Box::new(io::empty()));
        self.input = Box::new(io::Cursor::new(start.clone()).chain(rest));
        Ok(start)
    }

    /// The next line, without its end, its outer white space and colour codes.
    pub fn next(&mut self) -> io::Result<Option<Cow<'_, str>>> {
        self.line.clear();
        loop {
            let chunk = self.input.fill_buf()?;
            if chunk.is_empty() && self.line.is_empty() {
                return Ok(None);
            }
            if std::mem::take(&mut self.after_return) && chunk.first() == Some(&b'\n') {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\n', b'\r', chunk);
            let is_done = end.is_some() || chunk.is_empty();
            self.after_return = end.is_some_and(|end| chunk[end] == b'\r');
            self.line.extend_from_slice(&chunk[..end.unwrap_or(chunk.len())]);
            let used = end.map_or(chunk.len(), |end| end + 1);
            self.input.consume(used);
            if self.line.len() > LINE_BYTES {
                self.line.drain(..self.line.len() - LINE_BYTES);
                self.first_too_long.get_or_insert(self.number + 1);
            }
            if is_done {
                self.number += 1;
                return Ok(Some(plain(String::from_utf8_lossy(self.line.trim_ascii()))));
            }
        }
    }
}

/// Whether a file starts as no log does. A few odd bytes are allowed, since programs print them.
pub fn looks_binary(start: &[u8]) -> bool {
    let odd = start.iter().filter(|&&byte| byte < 0x20 && !matches!(byte, 0x07..=0x0d | 0x1b)).count();
    odd * 20 > start.len()
}

fn plain(mut line: Cow<'_, str>) -> Cow<'_, str> {
    // A log that was copied from a web page.
    if !line.is_ascii() {
        line = line.replace('\u{a0}', " ").trim().to_owned().into();
    }
    if !line.contains('[') {
        return line;
    }
    for spelling in SPELLED_ESCAPES {
        if line.contains(spelling) {
            line = line.replace(spelling, "\x1b[").into();
        }
    }
    if line.contains('\x1b') {
        // Tabs go with the codes, and would no longer part a prefix from what follows.
        line = strip_ansi_escapes::strip_str(line.replace('\t', " ")).trim().to_owned().into();
    }
    line
}

/// The number that `text` starts with: hexadecimal after `0x`, else decimal.
pub fn number(text: &str) -> Option<u64> {
    let (digits, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let end = digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len());
    u64::from_str_radix(&digits[..end], radix).ok()
}

/// The number that follows the first `marker` in `text`.
pub fn number_after(text: &str, marker: &str) -> Option<u64> {
    number(text.split_once(marker)?.1)
}
