//! The build files that list a project's sources, and the one change that a patch may make to them.

use bstr::ByteSlice;

use crate::finding::FileChange;
use crate::paths::{base_name, is_layer};

pub const AUTOMAKE: &str = "Makefile.am";
pub const LISTS: [&str; 3] = [AUTOMAKE, "CMakeLists.txt", "meson.build"];
pub const EXTRA: &str = "EXTRA_DIST";

/// Whether all that `change` does is to name the oracles' header in a build file's list.
pub fn is_addition(change: &FileChange) -> bool {
    let words = |text: &[u8]| {
        let all = text.fields_with(|it| it.is_whitespace() || ",'\"()".contains(it));
        let is_header = |word: &[u8]| {
            word.to_str().is_ok_and(|it| is_vendored(base_name(it)) && it.chars().all(is_in_path))
        };
        let mut kept = Vec::new();
        for word in all {
            match (is_header(word), &kept[..]) {
                (true, [.., extra, sign])
                    if *extra == EXTRA.as_bytes() && matches!(&Vec::as_slice(sign), &(b"=" | b"+=")) =>
                {
                    kept.truncate(kept.len() - 2)
                }
                (true, _) => {}
                (false, _) => kept.push(word.to_vec()),
            }
        }
        kept
    };
    LISTS.contains(&base_name(&change.file))
        && change.before.as_ref().is_some_and(|it| words(it) == words(&change.after()))
}

fn is_vendored(name: &str) -> bool {
    name == "civguard.h" || (name.starts_with("civguard_") && name.ends_with(".h")) || is_layer(name)
}

pub fn is_in_path(letter: char) -> bool {
    letter.is_alphanumeric() || "_-+./".contains(letter)
}
