//! What `printf` and `scanf` do with their variable arguments, by a literal format.

use super::requirement::{Amount, Operator, Requirement, Shape};

/// What is done with one of the variable arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Conversion {
    String,
    /// A string of which at most so many bytes are read.
    Prefix,
    WideString,
    /// The `*` that limits a string or a number.
    Precision,
    /// Printed by its value alone.
    Value,
    /// Written through, by `%n` or by `scanf`.
    Output,
    /// A project's own extension.
    Other,
}

/// The operands are the positions of the variable arguments, counted from 0.
#[derive(Debug, Default, PartialEq)]
pub struct Directives {
    pub conversions: Vec<(usize, Conversion)>,
    pub requires: Vec<Requirement<usize>>,
    /// The most characters that are printed, without the NUL.
    pub printed: Option<Amount<usize>>,
}

/// The bytes of a string literal, up to its first NUL. `text` is what stands between the quotes.
pub fn literal_bytes(text: &str) -> Vec<u8> {
    let (mut cursor, mut bytes) = (Cursor(text.as_bytes()), Vec::new());
    while let Some(byte) = cursor.next() {
        let mut number = |radix: u32, most: usize| {
            let digits = cursor.0.iter().take(most).map_while(|&it| char::from(it).to_digit(radix));
            let (count, value) = digits.fold((0, 0u32), |(n, all), it| (n + 1, (all * radix + it) & 0xff));
            cursor.0 = &cursor.0[count..];
            (count > 0).then_some(value as u8)
        };
        let byte = match byte {
            b'\\' => number(8, 3).unwrap_or_else(|| match cursor.0 {
                [b'x', digits @ ..] => {
                    let count = digits.iter().take_while(|it| it.is_ascii_hexdigit()).count();
                    cursor.0 = &digits[count..];
                    u8::from(digits[..count].iter().any(|&it| it != b'0'))
                }
                // Which control character it is makes no difference here.
                _ => cursor.next().map_or(0, |_| b' '),
            }),
            plain => plain,
        };
        if byte == 0 {
            break;
        }
        bytes.push(byte);
    }
    bytes
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn next(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn eat(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && self.next().is_some()
    }

    fn take(&mut self, bytes: &[u8]) -> String {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|it| bytes.contains(it)).count());
        self.0 = rest;
        String::from_utf8_lossy(taken).into()
    }

    fn number(&mut self) -> Option<u32> {
        self.take(b"0123456789").parse().ok()
    }

    /// The argument that `2$` names.
    fn position(&mut self) -> Option<usize> {
        let start = self.0;
        let position = self.number().filter(|_| self.eat(b'$')).and_then(|it| (it as usize).checked_sub(1));
        self.0 = if position.is_some() { self.0 } else { start };
        position
    }
}

/// Hands out the arguments that no directive names by position.
struct Turns(usize);

impl Turns {
    fn or_next(&mut self, position: Option<usize>) -> usize {
        position.unwrap_or_else(|| {
            self.0 += 1;
            self.0 - 1
        })
    }
}

/// The size of the integer that a length modifier stands for.
fn integer_size(modifier: &str) -> i128 {
    match modifier {
        "hh" => 1,
        "h" => 2,
        "" => 4,
        _ => 8,
    }
}

pub fn print_directives(format: &[u8]) -> Directives {
    let (mut cursor, mut turns, mut all) = (Cursor(format), Turns(0), Directives::default());
    let (mut variable, mut fixed) = (Amount::Number(0), 0);
    while let Some(byte) = cursor.next() {
        if byte != b'%' || cursor.eat(b'%') {
            fixed += 1;
            continue;
        }
        let (position, flags) = (cursor.position(), cursor.take(b"-+ #'0I"));
        let mut limit = |cursor: &mut Cursor, conversion| match cursor.eat(b'*') {
            true => {
                let argument = turns.or_next(cursor.position());
                all.conversions.push((argument, conversion));
                Some(Amount::Value(argument))
            }
            false => cursor.number().map(|it| Amount::Number(it.into())),
        };
        let width = limit(&mut cursor, Conversion::Value);
        let precision =
            cursor.eat(b'.').then(|| limit(&mut cursor, Conversion::Precision).unwrap_or(Amount::Number(0)));
        let modifier = cursor.take(b"hlLqjzZt");
        let Some(letter) = cursor.next().filter(|&it| it != b'm') else {
            variable = variable.binary(Operator::Add, Amount::Unknown);
            continue;
        };
        let argument = turns.or_next(position);
        let digits = |radix, prefix| {
            let digits = precision.iter().cloned().fold(Amount::Digits(argument, radix), max);
            digits.binary(
                Operator::Add,
                Amount::Number(if flags.contains(['#', '+', ' ']) { prefix } else { 0 }),
            )
        };
        let needs = |shape, size| Some(Requirement::memory(shape, argument, size));
        let (conversion, requirement, length) = match (letter, precision.clone()) {
            (b'S', _) | (b's', _) if letter == b'S' || modifier == "l" => {
                (Conversion::WideString, needs(Shape::WideString, None), Amount::Unknown)
            }
            (b's', None) => (Conversion::String, needs(Shape::String, None), Amount::Length(argument)),
            (b's', Some(most)) => {
                let length = Amount::Length(argument).binary(Operator::Min, most.clone());
                (Conversion::Prefix, needs(Shape::Prefix, Some(most)), length)
            }
            (b'n', _) => {
                let size = Some(Amount::Number(integer_size(&modifier)));
                (Conversion::Output, needs(Shape::Writable, size), Amount::Number(0))
            }
            (b'd' | b'i' | b'u', _) => (Conversion::Value, None, digits(10, 1)),
            (b'x' | b'X', _) => (Conversion::Value, None, digits(16, 2)),
            (b'o', _) => (Conversion::Value, None, digits(8, 1)),
            (b'c', _) => (Conversion::Value, None, Amount::Number(1)),
            (b'p', _) if !cursor.0.first().is_some_and(u8::is_ascii_alphabetic) => {
                (Conversion::Value, None, Amount::Number(18))
            }
            _ if b"eEfFgGaAC".contains(&letter) => (Conversion::Value, None, Amount::Unknown),
            _ => (Conversion::Other, None, Amount::Unknown),
        };
        all.conversions.push((argument, conversion));
        all.requires.extend(requirement);
        match width.into_iter().fold(length, max) {
            Amount::Number(length) => fixed += length,
            length => variable = variable.binary(Operator::Add, length),
        }
    }
    Directives { printed: Some(variable.binary(Operator::Add, Amount::Number(fixed))), ..all }
}

fn max(a: Amount<usize>, b: Amount<usize>) -> Amount<usize> {
    a.binary(Operator::Max, b)
}

/// Stands for the text that is scanned, among the operands of `scan_directives`.
pub const INPUT: usize = usize::MAX;

pub fn scan_directives(format: &[u8]) -> Directives {
    let (mut cursor, mut turns, mut all) = (Cursor(format), Turns(0), Directives::default());
    while let Some(byte) = cursor.next() {
        if byte != b'%' || cursor.eat(b'%') {
            continue;
        }
        let (position, is_skipped) = (cursor.position(), cursor.take(b"*'").contains('*'));
        let width = cursor.number().map(|it| Amount::Number(it.into()));
        let (allocates, modifier) = (cursor.eat(b'm'), cursor.take(b"hlLqjzt"));
        let Some(letter) = cursor.next() else { break };
        if letter == b'[' {
            // A `]` at the start of the set is one of its characters.
            _ = (cursor.eat(b'^'), cursor.eat(b']'));
            while cursor.next().is_some_and(|it| it != b']') {}
        }
        let characters = |count: Amount<usize>| match modifier.as_str() {
            "l" => count.binary(Operator::Multiply, Amount::Number(4)),
            _ => count,
        };
        let size = match letter {
            _ if is_skipped => continue,
            _ if allocates || letter == b'p' => Amount::Number(8),
            b's' | b'[' => {
                let most = width.into_iter().fold(Amount::Length(INPUT), |a, b| a.binary(Operator::Min, b));
                characters(most.binary(Operator::Add, Amount::Number(1)))
            }
            b'c' => characters(width.unwrap_or(Amount::Number(1))),
            _ if modifier == "L" && b"aAeEfFgG".contains(&letter) => Amount::Number(16),
            _ => Amount::Number(integer_size(&modifier)),
        };
        let argument = turns.or_next(position);
        all.conversions.push((argument, Conversion::Output));
        all.requires.push(Requirement::memory(Shape::Writable, argument, Some(size)));
    }
    all
}
