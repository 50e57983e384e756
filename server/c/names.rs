//! What the name of a parameter or a field suggests. It is never the only ground for a check.

/// In lower case, split at underscores and capitals.
fn words(name: &str) -> Vec<String> {
    let mut all = vec![String::new()];
    for (letter, previous) in name.chars().zip([' '].into_iter().chain(name.chars())) {
        if letter == '_' || (letter.is_uppercase() && previous.is_lowercase()) {
            all.push(String::new());
        }
        all.last_mut()
            .into_iter()
            .for_each(|it| it.extend(letter.to_lowercase().filter(|it| it.is_alphabetic())));
    }
    all
}

fn has(name: &str, whole: &[&str], parts: &[&str]) -> bool {
    words(name).iter().any(|word| whole.contains(&word.as_str()) || parts.iter().any(|it| word.contains(it)))
}

pub fn is_length(name: &str) -> bool {
    has(
        name,
        &["n", "num", "sz", "cap", "max", "argc", "cb"],
        &["len", "size", "count", "bytes", "nmemb", "nitems", "capacity"],
    )
}

/// What remains of a buffer.
pub fn is_remainder(name: &str) -> bool {
    has(name, &["left", "free"], &["avail", "remain"]) || name.starts_with("bytes_in")
}

pub fn is_context(name: &str) -> bool {
    has(
        name,
        &["arg", "data", "self", "this"],
        &["user", "ctx", "context", "opaque", "cookie", "priv", "closure", "client", "baton"],
    )
}

pub fn is_vector(name: &str) -> bool {
    has(name, &["argv", "envp"], &[])
}
