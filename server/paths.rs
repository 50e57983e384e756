//! What a file's name tells, without a look at the disk.

/// The last part of a path. Reports and policies written on Windows separate the parts with `\`.
pub fn base_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// The folder of a project's file, which is empty at the root.
pub fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn is_cpp(file: &str) -> bool {
    is_cpp_unit(file) || [".hpp", ".hh", ".hxx", ".h++", ".ipp", ".tcc"].iter().any(|it| file.ends_with(it))
}

/// C++ that is no header.
pub fn is_cpp_unit(file: &str) -> bool {
    [".cpp", ".cc", ".cxx", ".c++"].iter().any(|ending| file.ends_with(ending))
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
