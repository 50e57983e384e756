//! Reads the arguments of a call from its words alone, in C and C++ alike.

/// The words of one argument of the call whose name is the first word.
pub fn argument<'a>(words: &[&'a [u8]], index: usize) -> Vec<&'a [u8]> {
    let (mut depth, mut position, mut own) = (0, 0, Vec::new());
    for &word in words.iter().skip(1) {
        depth +=
            i32::from(matches!(word, b"(" | b"[" | b"{")) - i32::from(matches!(word, b")" | b"]" | b"}"));
        position += usize::from(depth == 1 && word == b",");
        if depth <= 0 {
            break;
        } else if position == index && !(depth == 1 && matches!(word, b"," | b"(") && own.is_empty()) {
            own.push(word);
        }
    }
    own
}

/// The variable whose address the argument is.
pub fn addressed<'a>(argument: &[&'a [u8]]) -> Option<&'a [u8]> {
    let own = Vec::from_iter(argument.iter().copied().filter(|it| *it != b")"));
    own.len().checked_sub(2).filter(|&it| own[it] == b"&").map(|it| own[it + 1])
}
