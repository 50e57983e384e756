//! C's keywords, and those of its compilers, by what they mean to the parser.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keyword {
    /// `int`, `unsigned` and their like.
    Basic,
    /// `struct`, `union` or `enum`.
    Tag,
    /// `const`, `static` and their like.
    Qualifier,
    /// Means nothing to the analysis.
    Noise,
    /// Means nothing to the analysis, and takes a parenthesized operand.
    Annotation,
    TypeOf,
    /// Statements and operators.
    Other,
}

pub fn keyword(word: &[u8]) -> Option<Keyword> {
    Some(match word {
        b"void" | b"char" | b"short" | b"int" | b"long" | b"float" | b"double" | b"signed" | b"unsigned"
        | b"_Bool" | b"__signed__" | b"__signed" | b"__int128" => Keyword::Basic,
        b"struct" | b"union" | b"enum" => Keyword::Tag,
        b"const" | b"volatile" | b"static" | b"extern" | b"typedef" | b"register" | b"__const" => {
            Keyword::Qualifier
        }
        b"inline" | b"__inline" | b"__inline__" | b"__forceinline" | b"restrict" | b"__restrict"
        | b"__restrict__" | b"__extension__" | b"__volatile__" | b"_Noreturn" | b"__thread" | b"auto"
        | b"_Thread_local" | b"_Complex" | b"_Atomic" | b"_Nonnull" | b"_Nullable" | b"__cdecl"
        | b"__stdcall" => Keyword::Noise,
        b"__attribute__" | b"__attribute" | b"__declspec" | b"_Alignas" | b"_Pragma" | b"_Static_assert"
        | b"asm" | b"__asm" | b"__asm__" => Keyword::Annotation,
        b"typeof" | b"__typeof" | b"__typeof__" => Keyword::TypeOf,
        b"if" | b"else" | b"while" | b"do" | b"for" | b"switch" | b"case" | b"default" | b"break"
        | b"continue" | b"return" | b"goto" | b"sizeof" => Keyword::Other,
        _ => return None,
    })
}

pub fn is_keyword(word: &[u8]) -> bool {
    keyword(word).is_some()
}
