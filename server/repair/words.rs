//! Reads the words in an identifier, which hint at what a function or a constant is for.

/// The lower-case words of an identifier: `pixLastError` has `pix`, `last` and `error`.
pub fn split(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut previous = '_';
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
            spaced.push('_');
        }
        spaced.push(letter.to_ascii_lowercase());
        previous = letter;
    }
    let words = spaced.split(|it: char| !it.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

/// Whether a word of `name` is in `list`, where `err*` and `*free` stand for words that start or end so.
pub fn says(name: &str, list: &str) -> bool {
    let fits = |word: &str, entry: &str| match (entry.strip_prefix('*'), entry.strip_suffix('*')) {
        (Some(end), _) => word.ends_with(end),
        (_, Some(start)) => word.starts_with(start),
        _ => word == entry,
    };
    // Most names hold no entry at all, which is seen without taking them apart.
    let may_fit = |entry: &str| {
        let entry = entry.trim_matches('*').as_bytes();
        let mut parts = name.as_bytes().windows(entry.len());
        parts.any(|part| part[0].eq_ignore_ascii_case(&entry[0]) && part.eq_ignore_ascii_case(entry))
    };
    list.split_ascii_whitespace()
        .filter(|entry| may_fit(entry))
        .any(|entry| split(name).iter().any(|word| fits(word, entry)))
}
