//! What a file's name tells, without a look at the disk.

use std::path::{Component, Path, PathBuf};

/// The last part of a path. Reports and policies written on Windows separate the parts with `\`.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The folder of a project's file, which is empty at the root.
pub fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

/// `path` as `Program` names it, if it is under `root`.
pub fn relative(root: &Path, path: &Path) -> Option<String> {
    let parts: Option<Vec<_>> = path.strip_prefix(root).ok()?.iter().map(|part| part.to_str()).collect();
    parts.filter(|parts| !parts.contains(&"..")).map(|parts| parts.join("/"))
}

/// The relative path from `folder` to `file`, with `/` between its parts. Both start at one place, and have no `..`.
pub fn path_from(folder: &Path, file: &Path) -> String {
    let shared = folder.components().zip(file.components()).take_while(|(a, b)| a == b).count();
    let up = folder.components().skip(shared).map(|_| "..".into());
    let down = file.components().skip(shared).map(|it| it.as_os_str().to_string_lossy());
    Vec::from_iter(up.chain(down)).join("/")
}

/// `path` with each `..` taken out together with the part before it, whether or not that is a link.
pub fn normalize(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir if plain.file_name().is_some() || plain.has_root() => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

fn ends_in(file: &str, endings: &[&str]) -> bool {
    let end = |length| file.as_bytes().get(file.len().checked_sub(length)?..);
    endings
        .iter()
        .any(|ending| end(ending.len()).is_some_and(|end| end.eq_ignore_ascii_case(ending.as_bytes())))
}

/// `.h.in` stands in for a header that `configure` has not made yet.
pub fn is_c(file: &str) -> bool {
    is_c_unit(file) || is_c_header(file) || ends_in(file, &[".inc", ".inl", ".def"])
}

/// The ends of the names of a boundary layer's two files, and the name of the header that all layers share.
pub const LAYER_HEADER: &str = "_layer.h";
pub const LAYER_CODE: &str = "_layer.c";
pub const TRACKER: &str = "civguard_tracker.h";

/// A file that `civguard layer` writes.
pub fn is_layer(file: &str) -> bool {
    let name = base_name(file);
    name == TRACKER
        || (name.starts_with("civguard_") && (name.ends_with(LAYER_HEADER) || name.ends_with(LAYER_CODE)))
}

/// C that is compiled by itself.
pub fn is_c_unit(file: &str) -> bool {
    ends_in(file, &[".c"])
}

pub fn is_c_header(file: &str) -> bool {
    ends_in(file, &[".h", ".h.in"])
}

pub fn is_cpp(file: &str) -> bool {
    is_cpp_unit(file) || ends_in(file, &[".hpp", ".hh", ".hxx", ".h++", ".ipp", ".tcc", ".tpp", ".txx"])
}

/// C++ that is no header.
pub fn is_cpp_unit(file: &str) -> bool {
    ends_in(file, &[".cpp", ".cc", ".cxx", ".c++", ".cp", ".cppm", ".ixx"])
}

/// The language of a file that is neither C nor C++, and calls functions as they do.
pub fn dialect(file: &str) -> Option<&'static str> {
    let dialects: [(&[&str], _); 3] =
        [(&[".m", ".mm"], "Objective-C"), (&[".cu", ".cuh"], "CUDA"), (&[".ino"], "Arduino's C++")];
    dialects.into_iter().find(|(endings, _)| ends_in(file, endings)).map(|(_, name)| name)
}

/// For a file from which a tool makes C, such as a grammar: its base name without the ending.
pub fn generator_stem(file: &str) -> Option<&str> {
    let endings = [".c.in", ".y", ".l", ".lex", ".re", ".rl", ".xs", ".gperf", ".pgc"];
    endings.iter().find_map(|ending| base_name(file).strip_suffix(ending))
}

/// Whether a project's file belongs to its tests. A name such as `hit_test.c` is not enough, so
/// `has_main` is asked where the name leaves doubt.
pub fn is_test(file: &str, has_main: impl FnOnce() -> bool) -> bool {
    let file = file.to_lowercase();
    let name = base_name(&file).trim_end_matches(".c");
    let is_test_word = |word: &str| matches!(word, "test" | "tests" | "testsuite" | "testing" | "testdata");
    folder_of(&file).split(['/', '_', '-', '.']).any(is_test_word)
        || name.starts_with("test_")
        || name.starts_with("test-")
        || ((name.starts_with("test") || name.ends_with("test") || name.ends_with("tests")) && has_main())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalizing_stops_at_the_root_and_keeps_a_leading_parent() {
        for (path, plain) in [("/a/./b/../c", "/a/c"), ("/a/../../b", "/b"), ("../../a/b/..", "../../a")] {
            assert_eq!(normalize(Path::new(path)), Path::new(plain));
        }
    }

    #[test]
    fn a_test_is_known_by_its_folder_or_by_its_name_and_a_main() {
        for file in ["tests/a.c", "src/Unit-Tests/deep/a.h", "test_util.c"] {
            assert!(is_test(file, || false), "{file}");
        }
        for file in ["dlltest.c", "src/hit_test.c", "testlib.c"] {
            assert!(is_test(file, || true) && !is_test(file, || false), "{file}");
        }
        assert!(!is_test("latest/attestation.c", || true));
    }
}
