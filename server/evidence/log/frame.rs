//! Parses one line of a sanitizer's stack: `#3 0xPC in FUNCTION FILE:LINE:COLUMN`, or
//! `(MODULE+0xOFFSET)` in place of the file. ThreadSanitizer leaves out `0xPC in`.

use super::runtime;
use crate::evidence::lines::number;
use crate::finding::Frame;
use crate::paths::base_name;

/// The frame on this line, wherever on it the frame starts, with its number.
pub fn parse(line: &str) -> Option<(usize, Frame)> {
    with_address(line).or_else(|| without_address(line))
}

fn without_address(line: &str) -> Option<(usize, Frame)> {
    let line = Some(line).filter(|it| it.contains('#'))?;
    let found = pattern!(r"#(\d+) ([A-Za-z_<].* (?:\(\S+\+0x[0-9a-f]+\)|\S+\.\w+:\d+).*)").captures(line)?;
    let (function, place) = split_function(&found[2]);
    Some((found[1].parse().ok()?, located(Some(function), place)))
}

fn with_address(line: &str) -> Option<(usize, Frame)> {
    line.match_indices('#').find_map(|(at, _)| {
        let rest = &line[at + 1..];
        let (index, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let index = index.parse().ok()?;
        let rest = rest.strip_prefix([' ', '\t'])?.trim_start();
        let (pc, rest) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        let pc = pc.starts_with("0x").then(|| address(pc))?;
        let frame = match rest.trim().strip_prefix("in ") {
            Some(rest) => {
                let (function, place) = split_function(rest.trim_start());
                located(Some(function), place)
            }
            None => located(None, rest),
        };
        Some((index, Frame { pc, ..frame }))
    })
}

/// The frame that a summary names after the error: `PLACE in FUNCTION`.
pub fn of_summary(text: &str) -> Option<Frame> {
    let frame = match text.rsplit_once(" in ").filter(|(_, function)| !function.contains(['/', '\\'])) {
        Some((place, function)) => located(Some(function), place),
        None => located(None, text),
    };
    (frame.file.is_some() || frame.module.is_some() || frame.function.is_some()).then_some(frame)
}

/// A frame at `place`, which is a source position, a module in parentheses, or both.
pub fn located(function: Option<&str>, place: &str) -> Frame {
    let mut frame = Frame::default();
    let mut place = place.trim();
    if let Some((rest, id)) = place.rsplit_once("(BuildId: ") {
        frame.build_id = id.split_once(')').map(|(id, _)| id.to_ascii_lowercase());
        place = rest.trim_end();
    }
    if let Some((rest, module)) =
        last_parentheses(place).filter(|(rest, _)| rest.is_empty() || rest.ends_with(' '))
    {
        if let Some((module, offset)) = module.rsplit_once('+').filter(|(_, offset)| offset.starts_with("0x"))
        {
            // macOS adds the architecture: `libz.dylib:arm64e`.
            let module = module
                .rsplit_once(':')
                .filter(|(_, arch)| !arch.contains(['/', '\\']))
                .map_or(module, |it| it.0);
            frame.module = Some(module.replace('\\', "/"));
            frame.offset = address(offset);
        }
        place = rest.trim_end();
    }
    let (file, line, column) = split_position(place);
    // Without a line, a name with no extension is most likely a path that was cut short.
    if !file.is_empty()
        && !file.starts_with(['<', '(', '?'])
        && (line.is_some() || base_name(file).contains('.'))
    {
        frame.file = Some(file.replace('\\', "/"));
        frame.line = line.filter(|&line| line > 0);
        frame.column = column.filter(|&column| column > 0);
    }
    frame.is_sanitizer = runtime::is_sanitizer(function, &frame);
    frame.function = function.and_then(|function| c_name(function, frame.is_sanitizer));
    frame
}

/// A frame of a tool that gives the module apart from the source position.
pub fn in_module(function: Option<&str>, place: &str, module: Option<&str>) -> Frame {
    let mut frame = Frame { module: module.map(String::from), ..located(None, place) };
    let function = function
        .map(|it| if it.starts_with("_Z") { addr2line::demangle_auto(it.into(), None) } else { it.into() });
    frame.is_sanitizer = runtime::is_sanitizer(function.as_deref(), &frame);
    frame.function = function.and_then(|function| c_name(&function, frame.is_sanitizer));
    frame
}

/// Gives a frame that has no position the one that ends `line`, and returns whether it did.
pub fn take_position(frame: &mut Frame, line: &str) -> bool {
    let found = pattern!(r"\S+\.\w+:\d+(?::\d+)?$").find(line).filter(|_| frame.file.is_none());
    let Some(place) = found.map(|it| located(None, it.as_str())) else { return false };
    frame.is_sanitizer |= place.is_sanitizer;
    (frame.file, frame.line, frame.column) = (place.file, place.line, place.column);
    true
}

/// ConfFuzz's traces have `0xaddr` for every address, which starts as a number does.
fn address(word: &str) -> Option<u64> {
    number(word).filter(|_| word != "0xaddr")
}

/// Splits `FILE:LINE:COLUMN`, or Visual Studio's `FILE(LINE,COLUMN)`. Both numbers are optional.
fn split_position(place: &str) -> (&str, Option<u32>, Option<u32>) {
    if let Some((file, numbers)) = last_parentheses(place) {
        let mut numbers = numbers.split(',').map(|number| number.parse().ok());
        return (file, numbers.next().flatten(), numbers.next().flatten());
    }
    fn last_number(text: &str) -> Option<(&str, u32)> {
        text.rsplit_once(':').and_then(|(rest, number)| Some((rest, number.parse().ok()?)))
    }
    let place = place.trim_end_matches(':');
    match last_number(place) {
        None => (place, None, None),
        Some((rest, last)) => {
            last_number(rest).map_or((rest, Some(last), None), |(file, line)| (file, Some(line), Some(last)))
        }
    }
}

/// What comes before the parentheses that end `text`, and what they hold.
pub fn last_parentheses(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_suffix(')')?;
    let mut depth = 1;
    let (open, _) = inner.rmatch_indices(['(', ')']).find(|&(_, bracket)| {
        depth += if bracket == ")" { 1 } else { -1 };
        depth == 0
    })?;
    Some((&inner[..open], &inner[open + 1..]))
}

/// Splits `FUNCTION PLACE`. Both can hold spaces: the one as a C++ signature, the other as a path.
fn split_function(text: &str) -> (&str, &str) {
    let (mut depth, mut first_space, mut previous) = (0usize, None, ' ');
    let mut in_parameters = false;
    for (at, c) in text.char_indices() {
        match c {
            '/' | '\\' => break,
            '(' => {
                in_parameters |= depth == 0 && previous != ' ';
                depth += 1;
            }
            ')' => depth = depth.saturating_sub(1),
            ' ' if depth == 0 && in_parameters && previous == ')' => {
                let place = &text[at + 1..];
                return (&text[..at], place.strip_prefix("const ").unwrap_or(place));
            }
            ' ' if depth == 0 => _ = first_space.get_or_insert(at),
            _ => {}
        }
        previous = c;
    }
    text.split_at(first_space.unwrap_or(text.len()))
}

/// A symbol as C spells it, without what sanitizers, compilers and linkers add.
pub fn c_name(symbol: &str, is_sanitizer: bool) -> Option<String> {
    let mut depth = 0usize;
    let outside_templates = |&c: &char| {
        let was = depth;
        depth = match c {
            '<' => depth + 1,
            '>' => depth.saturating_sub(1),
            _ => depth,
        };
        was == 0 && depth == 0
    };
    let symbol: String =
        symbol.replace("(anonymous namespace)::", "").chars().filter(outside_templates).collect();
    let mut name = symbol.split(['(', '.', '@', '+']).next()?.split_whitespace().next_back()?;
    if is_sanitizer {
        name = runtime::intercepted(name);
    }
    name = ["__isoc99_", "__isoc23_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    (!matches!(name, "" | "??")).then(|| name.to_owned())
}
