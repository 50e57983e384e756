//! Integer constant expressions: the value of an `#if`, and the arithmetic that the parser shares.

use crate::c::lex::Kind;
use crate::c::name::Name;
use crate::c::token::{Token, closing, text_at};

const MOST_DEPTH: usize = 128;

/// The value of an integer or character literal.
pub fn integer(literal: &str) -> Option<i128> {
    if let Some((_, quoted)) = literal.split_once('\'').filter(|_| literal.ends_with('\'')) {
        let inner = quoted.strip_suffix('\'')?;
        return match inner.strip_prefix('\\') {
            None => inner.chars().next().map(|character| character as i128),
            Some(escape) => match "abtnvfr".find(escape).filter(|_| escape.len() == 1) {
                Some(index) => Some(7 + index as i128),
                None => match escape.strip_prefix('x') {
                    Some(digits) => i128::from_str_radix(digits, 16).ok(),
                    None => {
                        i128::from_str_radix(escape, 8).ok().or(escape.chars().next().map(|it| it as i128))
                    }
                },
            },
        };
    }
    let digits = literal.trim_end_matches(['u', 'U', 'l', 'L']).replace('\'', "");
    let (digits, radix) = match digits.get(..2) {
        Some("0x" | "0X") => (&digits[2..], 16),
        Some("0b" | "0B") => (&digits[2..], 2),
        _ => (&digits[..], if digits.starts_with('0') { 8 } else { 10 }),
    };
    u64::from_str_radix(digits, radix).ok().map(i128::from)
}

pub fn unary(operator: &str, value: i128) -> Option<i128> {
    match operator {
        "-" => value.checked_neg(),
        "+" => Some(value),
        "~" => Some(!value),
        "!" => Some((value == 0).into()),
        _ => None,
    }
}

pub fn binary(operator: &str, left: i128, right: i128) -> Option<i128> {
    let shift = || u32::try_from(right).ok().filter(|count| *count < 64);
    match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "<<" => left.checked_mul(1 << shift()?),
        ">>" => Some(left >> shift()?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        "<" => Some((left < right).into()),
        ">" => Some((left > right).into()),
        "<=" => Some((left <= right).into()),
        ">=" => Some((left >= right).into()),
        "==" => Some((left == right).into()),
        "!=" => Some((left != right).into()),
        "&&" => Some((left != 0 && right != 0).into()),
        "||" => Some((left != 0 || right != 0).into()),
        _ => None,
    }
}

fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "?" => 0,
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

/// Evaluates expanded tokens. `undefined` gives the value of a name that is left. What is malformed is 0.
pub fn evaluate(tokens: &[Token], undefined: &dyn Fn(Name) -> i128) -> i128 {
    Evaluation { tokens, at: 0, undefined }.expression(0, 0)
}

struct Evaluation<'a> {
    tokens: &'a [Token],
    at: usize,
    undefined: &'a dyn Fn(Name) -> i128,
}

impl Evaluation<'_> {
    fn expression(&mut self, weakest: u8, depth: usize) -> i128 {
        let mut value = self.operand(depth + 1);
        loop {
            let operator = text_at(self.tokens, self.at);
            let Some(strength) = precedence(operator).filter(|strength| *strength >= weakest) else {
                return value;
            };
            self.at += 1;
            value = if operator == "?" {
                let then = self.expression(0, depth + 1);
                self.at += 1;
                let otherwise = self.expression(0, depth + 1);
                if value != 0 { then } else { otherwise }
            } else {
                let right = self.expression(strength + 1, depth + 1);
                binary(operator, value, right).unwrap_or(0)
            };
        }
    }

    fn operand(&mut self, depth: usize) -> i128 {
        let Some(token) = self.tokens.get(self.at).filter(|_| depth < MOST_DEPTH) else {
            self.at = self.tokens.len();
            return 0;
        };
        self.at += 1;
        match token.kind {
            Kind::Word if text_at(self.tokens, self.at) == "(" => {
                self.at = closing(self.tokens, self.at) + 1;
                matches!(token.as_str(), "__has_attribute" | "__has_include").into()
            }
            Kind::Word => (self.undefined)(token.text),
            Kind::Punct if token.is("(") => {
                let value = self.expression(0, depth);
                self.at += 1;
                value
            }
            Kind::Punct => unary(token.as_str(), self.operand(depth + 1)).unwrap_or(0),
            _ => integer(token.as_str()).unwrap_or(0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::c::token::tokens;
    use crate::text::Span;

    #[test]
    fn follows_the_rules_of_c() {
        let cases = [
            ("1 + 2 * 3 << 1", 14),
            ("-0x10UL / 010 - 1", -3),
            ("0 ? 1 : 0 ? 2 : 3", 3),
            ("'\\n' + '\\0' + 'a' + '\\x01'", 108),
            ("!MISSING && (2 > 1 || 1 / 0)", 1),
            ("0b11 * 1'000", 3000),
        ];
        for (text, value) in cases {
            let tokens: Vec<_> = tokens(text.as_bytes(), Span::new(0, text.len())).collect();
            assert_eq!(evaluate(&tokens, &|_| 0), value, "{text}");
        }
    }
}
