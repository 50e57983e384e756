//! One `#` line of a file. What follows its keyword is parsed when first needed.

use std::sync::OnceLock;

use super::lex::Kind;
use super::name::Name;
use super::token::{Token, text_at, tokens};
use crate::text::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DirectiveKind {
    If,
    /// `#elif` too.
    Else,
    EndIf,
    Define,
    Undef,
    Include,
    Other,
}

#[derive(Debug)]
pub struct Directive {
    pub kind: DirectiveKind,
    pub span: Span,
    /// The first word after the keyword.
    pub subject: Span,
    /// For `If` and `Else`, the index of the directive that ends the branch.
    pub branch_end: usize,
    name: OnceLock<Name>,
    /// The system's headers have tens of thousands of directives, and most are never parsed.
    parsed: OnceLock<Box<Macro>>,
}

#[derive(Debug, Default)]
pub struct Macro {
    /// `None` for an object-like macro.
    pub parameters: Option<Vec<Name>>,
    /// The last parameter takes all remaining arguments.
    pub is_variadic: bool,
    pub body: Vec<Token>,
}

impl Directive {
    pub fn new(text: &[u8], span: Span) -> Self {
        let mut words = super::lex::Lexer::within(text, span).skip(1).filter(|it| it.kind != Kind::Comment);
        let kind = match words.next().map_or(&[][..], |word| &text[word.span.range()]) {
            b"if" | b"ifdef" | b"ifndef" => DirectiveKind::If,
            b"else" | b"elif" | b"elifdef" | b"elifndef" => DirectiveKind::Else,
            b"endif" => DirectiveKind::EndIf,
            b"define" => DirectiveKind::Define,
            b"undef" => DirectiveKind::Undef,
            b"include" | b"include_next" => DirectiveKind::Include,
            _ => DirectiveKind::Other,
        };
        Self {
            kind,
            span,
            subject: words.next().map(|word| word.span).unwrap_or_default(),
            branch_end: usize::MAX,
            name: OnceLock::new(),
            parsed: OnceLock::new(),
        }
    }

    /// The macro that a `#define` or `#undef` is about.
    pub fn name(&self, text: &[u8]) -> Name {
        *self.name.get_or_init(|| Name::of(&text[self.subject.range()]))
    }

    /// From the keyword on. A `#define` has its `definition` instead, and gives none.
    pub fn tokens(&self, text: &[u8]) -> &[Token] {
        if self.kind == DirectiveKind::Define { &[] } else { &self.definition(text).body }
    }

    /// Whether no C build can take this branch.
    pub fn is_never_taken(&self, text: &[u8]) -> bool {
        let subject = &text[self.subject.range()];
        if !matches!(subject, b"0" | b"__cplusplus" | b"defined") {
            return false;
        }
        let words: Vec<&str> = self.tokens(text).iter().map(Token::as_str).collect();
        matches!(
            words[..],
            ["if" | "elif", "0"]
                | ["ifdef", "__cplusplus"]
                | ["if", "defined", "__cplusplus"]
                | ["if", "defined", "(", "__cplusplus", ")"]
        )
    }

    /// The macro of a `#define`. Any other directive is all body.
    pub fn definition(&self, text: &[u8]) -> &Macro {
        self.parsed.get_or_init(|| {
            let words = tokens(text, self.span).skip(1);
            Box::new(match self.kind {
                DirectiveKind::Define => Macro::parse(words.skip(1).collect()),
                _ => Macro { body: words.collect::<Box<_>>().into(), ..Macro::default() },
            })
        })
    }
}

impl Macro {
    /// `tokens` start with the macro's name.
    fn parse(mut tokens: Vec<Token>) -> Self {
        let mut parsed = Self::default();
        let mut body = tokens.len().min(1);
        if text_at(&tokens, 1) == "(" && tokens[1].span.start == tokens[0].span.end {
            let close = tokens.iter().position(|token| token.is(")")).unwrap_or(tokens.len() - 1);
            let mut parameters = Vec::new();
            for at in 2..close {
                let follows_name = tokens[at - 1].kind == Kind::Word;
                match tokens[at].as_str() {
                    "," => {}
                    "..." => {
                        parsed.is_variadic = true;
                        parameters.extend((!follows_name).then(|| Name::from("__VA_ARGS__")));
                    }
                    _ => parameters.push(tokens[at].text),
                }
            }
            parsed.parameters = Some(parameters);
            body = close + 1;
        }
        parsed.body = tokens.split_off(body);
        parsed
    }
}
