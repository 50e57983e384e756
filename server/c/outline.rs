//! A file's directives and top-level items, found by matching braces. No macro is expanded, so this
//! works on any file by itself, and at the speed of the lexer.

use super::directive::{Directive, DirectiveKind};
use super::keyword::{Keyword, keyword};
use super::lex::{Kind, Lexeme, Lexer};
use crate::text::Span;

#[derive(Debug, Default)]
pub struct Outline {
    pub directives: Vec<Directive>,
    pub items: Vec<Item>,
}

/// A declaration or a function, with any macro calls without a semicolon that stand before it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Item {
    pub span: Span,
    /// The name of the function that the item defines.
    pub function: Option<Span>,
}

/// The most parameter declarations that a K&R function is searched back over.
const MOST_OLD_STYLE_PARAMETERS: usize = 32;

impl Outline {
    /// `on_call` gets each word that a parenthesis follows.
    pub fn new(text: &[u8], mut on_call: impl FnMut(Span)) -> Self {
        let mut scan = Scan { text, ..Scan::default() };
        let mut previous = Lexeme { kind: Kind::Punct, span: Span::default() };
        for lexeme in Lexer::new(text) {
            match lexeme.kind {
                Kind::Comment => continue,
                Kind::Directive => scan.directive(lexeme.span),
                _ => {
                    if previous.kind == Kind::Word && text[lexeme.span.start as usize] == b'(' {
                        on_call(previous.span);
                    }
                    if scan.conditionals.last().is_none_or(|innermost| !innermost.is_skipped) {
                        scan.token(lexeme, previous);
                    }
                }
            }
            previous = lexeme;
        }
        scan.finish(text.len() as u32);
        scan.outline.directives.shrink_to_fit();
        scan.outline.items.shrink_to_fit();
        scan.outline
    }

    /// The index of the item that holds `offset`.
    pub fn item_at(&self, offset: u32) -> Option<usize> {
        let index = self.items.partition_point(|item| item.span.end <= offset);
        self.items.get(index).filter(|item| item.span.start <= offset).map(|_| index)
    }

    /// Where the innermost branch of a conditional that holds `offset` starts.
    pub fn branch_around(&self, offset: u32) -> Option<u32> {
        let before = self.directives_before(offset);
        let is_branch = |it: &&Directive| matches!(it.kind, DirectiveKind::If | DirectiveKind::Else);
        let innermost =
            self.directives[..before].iter().filter(is_branch).rfind(|it| it.branch_end >= before);
        innermost.map(|directive| directive.span.end)
    }

    /// How many directives stand before `offset`.
    pub fn directives_before(&self, offset: u32) -> usize {
        self.directives.partition_point(|directive| directive.span.start < offset)
    }
}

#[derive(Default)]
struct Scan<'a> {
    text: &'a [u8],
    outline: Outline,
    conditionals: Vec<Conditional>,
    open: Option<OpenItem>,
    braces: u32,
    parentheses: u32,
    /// For each item so far, the name before its first list of bare identifiers.
    old_style_names: Vec<Option<Span>>,
}

/// Inside an item, only one branch of a conditional counts, since each may open the same brace.
struct Conditional {
    directive: usize,
    is_skipped: bool,
    is_inside_skipped: bool,
    /// Its `#if` stands inside an item's brackets.
    is_nested: bool,
    has_counted_branch: bool,
}

#[derive(Default)]
struct OpenItem {
    start: u32,
    /// The likeliest name, should a body follow.
    name: Option<Span>,
    /// The first identifier in the last outermost parentheses.
    inner_name: Option<Span>,
    /// Those parentheses hold only identifiers and commas.
    is_bare_list: bool,
    /// They open with `*`, as in a function that returns a function pointer.
    holds_declarator: bool,
    old_style_name: Option<Span>,
    has_initializer: bool,
    /// A `struct`, `union` or `enum` whose body may come next.
    expects_members: bool,
    is_in_body: bool,
}

impl Scan<'_> {
    fn directive(&mut self, span: Span) {
        let directive = Directive::new(self.text, span);
        let index = self.outline.directives.len();
        let is_nested = self.braces + self.parentheses > 0;
        if matches!(directive.kind, DirectiveKind::Else | DirectiveKind::EndIf)
            && let Some(conditional) = self.conditionals.last()
        {
            self.outline.directives[conditional.directive].branch_end = index;
        }
        match directive.kind {
            DirectiveKind::If => {
                let is_inside_skipped = self.conditionals.last().is_some_and(|outer| outer.is_skipped);
                let is_skipped = is_inside_skipped || directive.is_never_taken(self.text);
                self.conditionals.push(Conditional {
                    directive: index,
                    is_skipped,
                    is_inside_skipped,
                    is_nested,
                    has_counted_branch: !is_skipped,
                });
            }
            DirectiveKind::Else => {
                if let Some(it) = self.conditionals.last_mut() {
                    it.directive = index;
                    it.is_skipped = it.is_inside_skipped
                        || directive.is_never_taken(self.text)
                        || (it.has_counted_branch && (it.is_nested || is_nested));
                    it.has_counted_branch |= !it.is_skipped;
                }
            }
            DirectiveKind::EndIf => drop(self.conditionals.pop()),
            _ => {}
        }
        self.outline.directives.push(directive);
    }

    fn token(&mut self, lexeme: Lexeme, previous: Lexeme) {
        let punct = if lexeme.kind == Kind::Punct { self.text[lexeme.span.start as usize] } else { 0 };
        if self.braces > 0 {
            match punct {
                b'{' => self.braces += 1,
                b'}' => self.braces -= 1,
                _ => {}
            }
            if self.braces == 0 && self.open.as_ref().is_some_and(|item| item.is_in_body) {
                self.finish(lexeme.span.end);
            }
            return;
        }
        match punct {
            b'{' if self.parentheses == 0 => return self.brace(lexeme, previous),
            b';' | b'}' if self.parentheses == 0 => return self.finish(lexeme.span.end),
            _ => {}
        }
        let word = |lexeme: Lexeme| keyword(&self.text[lexeme.span.range()]);
        let is_identifier = |lexeme: Lexeme| lexeme.kind == Kind::Word && word(lexeme).is_none();
        let after = |byte| previous.kind == Kind::Punct && self.text[previous.span.start as usize] == byte;
        let item = self.open.get_or_insert(OpenItem { start: lexeme.span.start, ..OpenItem::default() });
        match (punct, self.parentheses) {
            (b'(', 0) => {
                if is_identifier(previous) {
                    item.name = Some(previous.span);
                    item.expects_members = false;
                } else if after(b')') {
                    item.name = item.inner_name.or(item.name);
                    item.expects_members &= !item.holds_declarator;
                }
                (item.inner_name, item.is_bare_list, item.holds_declarator) = (None, true, false);
                self.parentheses = 1;
            }
            (b'(', _) => {
                // `name OF((int a))` keeps its name.
                item.is_bare_list = false;
                self.parentheses += 1;
            }
            (b')', 1..) => self.parentheses -= 1,
            (b'=', 0) => item.has_initializer = true,
            (_, 0) => {
                if after(b')') && item.is_bare_list && item.inner_name.is_some() {
                    item.old_style_name = item.name;
                }
                item.expects_members |= lexeme.kind == Kind::Word && word(lexeme) == Some(Keyword::Tag);
            }
            _ => {
                if is_identifier(lexeme) && item.inner_name.is_none() {
                    item.inner_name = Some(lexeme.span);
                }
                item.holds_declarator |= punct == b'*' && after(b'(');
                item.is_bare_list &= punct == b',' || (is_identifier(lexeme) && previous.kind != Kind::Word);
            }
        }
    }

    fn brace(&mut self, lexeme: Lexeme, previous: Lexeme) {
        if previous.kind == Kind::String {
            // `extern "C" {` holds top-level items.
            self.open = None;
            return;
        }
        self.braces = 1;
        let mut item = self.open.take().unwrap_or_else(|| self.reopen_old_style(lexeme.span.start));
        // In `HANDLER(name) {`, a macro writes the whole head.
        let is_macro = |name: Span| !self.text[name.range()].iter().any(u8::is_ascii_lowercase);
        if item.is_bare_list && item.name.is_some_and(is_macro) {
            item.name = item.inner_name.or(item.name);
        }
        item.is_in_body = !item.has_initializer && !item.expects_members;
        item.expects_members = false;
        self.open = Some(item);
    }

    /// A body straight after a semicolon belongs to a K&R function, whose head was taken for declarations.
    fn reopen_old_style(&mut self, brace: u32) -> OpenItem {
        let recent = self.old_style_names.iter().enumerate().rev().take(MOST_OLD_STYLE_PARAMETERS);
        let recent = recent.take_while(|(index, _)| self.outline.items[*index].function.is_none());
        let Some((index, name)) = recent.filter_map(|(index, name)| Some((index, (*name)?))).next() else {
            return OpenItem { start: brace, ..OpenItem::default() };
        };
        let start = self.outline.items[index].span.start;
        self.outline.items.truncate(index);
        self.old_style_names.truncate(index);
        OpenItem { start, name: Some(name), ..OpenItem::default() }
    }

    fn finish(&mut self, end: u32) {
        if let Some(item) = self.open.take() {
            let function = item.name.filter(|_| item.is_in_body);
            self.outline.items.push(Item { span: Span { start: item.start, end }, function });
            self.old_style_names.push(item.old_style_name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn functions(text: &str) -> Vec<&str> {
        let outline = Outline::new(text.as_bytes(), |_| {});
        outline.items.iter().filter_map(|item| Some(&text[item.function?.range()])).collect()
    }

    #[test]
    fn names_functions_behind_macros_and_in_old_style() {
        let text = r#"
            HOOKS(LINK(a) LINK(b))
            EXPORT(char *) first(int a) { if (a) { return "}"; } }
            int API(second) (void) {}
            struct pair { int a; } *third(void) {}
            static char *fourth(a, b) int a; char *b; { }
            void (*fifth(int signal))(int) {}
            static const struct entry table[] = { { f(1) } };
            struct __attribute__((packed)) wire { char a; };
            extern "C" { struct pair sixth(void) {} }
            HANDLER(seventh) {}
        "#;
        assert_eq!(functions(text), ["first", "second", "third", "fourth", "fifth", "sixth", "seventh"]);
    }

    #[test]
    fn counts_one_branch_inside_an_item_and_all_outside() {
        let text = "
            int a(int x) {\n#if A\n if (x) {\n#else\n if (!x) {\n#endif\n } }
            #if B\n int b(void) {}\n#else\n int c(void) {}\n#endif
            #if 0\n it's { not code\n#else\n int d(void) {}\n#endif
            #ifdef OLD\n int e(x) int x; {\n#else\n int e(int x) {\n#endif\n }
            int f(void) {}";
        assert_eq!(functions(text), ["a", "b", "c", "d", "e", "f"]);
    }
}
