//! From a campaign to a proven guard, for idioms of real programs.

use super::{APP, Fuzzed};

/// Fixes all, and returns the code. Nothing may be left that can crash.
fn fixed(fuzzed: &Fuzzed) -> String {
    let ran = fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--time", "0"]);
    let (findings, code) = (fuzzed.project.findings(), fuzzed.project.read(APP));
    let is_left = |it: &&serde_json::Value| it["status"] == "open" && it["gap"] != "only-mapped";
    assert_eq!(findings.iter().find(is_left), None, "{}\n{code}", ran.stderr);
    code
}

#[test]
fn null_passes_where_the_code_handles_it() {
    let code = "static void show(const char *s)\n{\n    fwrite(s, 1, strlen(s), stdout);\n}\n\
                static void take(const char *text, const char *link)\n{\n    if (text)\n        show(text);\n    else\n        show(link);\n}\n\
                int main(void)\n{\n    pix_scan(take);\n    return 0;\n}\n";
    let fuzzed = Fuzzed::small(code, &[]);
    fixed(&fuzzed);
    assert_eq!(fuzzed.project.exec("sh", &["-c", "make -s && LINK=1 ./app"]).stdout, "there");
}

#[test]
fn a_pointer_with_a_length_is_checked_once_before_the_loop() {
    let code = "static void take(const char *s, int length)\n{\n    for (; length > 0; --length, ++s)\n        putchar(*s);\n}\n\
                int main(void)\n{\n    pix_read(take);\n    return 0;\n}\n";
    let code = fixed(&Fuzzed::small(code, &[]));
    let (head, _) = code.split_once("for (").unwrap();
    assert!(head.contains("is_array_mapped(s, length,") && code.matches("_mapped").count() == 1, "{code}");
}

#[test]
fn a_field_and_its_length_are_each_fetched_once() {
    let code = "static void put(struct image *image)\n{\n    pix_open(image);\n    fwrite(image->bytes, 1, image->rows, stdout);\n}\n\
                int main(void)\n{\n    put(calloc(1, sizeof(struct image)));\n    return 0;\n}\n";
    let code = fixed(&Fuzzed::small(code, &[]));
    assert_eq!(
        ["= image->bytes", "= image->rows", "fwrite(bytes, 1, rows,"].map(|it| code.matches(it).count()),
        [1; 3],
        "{code}"
    );
}

#[test]
fn the_count_that_sized_a_block_is_the_hosts_own() {
    for (access, expected) in
        [("free(table[i])", "i < rows;"), ("table[i] = NULL", "is_in_domain(image.rows, 0, rows)")]
    {
        let code = format!(
            "int main(void)\n{{\n    struct image image = {{0}};\n    char **table;\n\n    pix_open(&image);\n    if (image.rows > 99)\n        return 1;\n    \
             table = calloc(image.rows, sizeof *table);\n    pix_finish(&image);\n    for (unsigned i = 0; i < image.rows; i++)\n        {access};\n    \
             free(table);\n    return 0;\n}}\n"
        );
        let code = fixed(&Fuzzed::small(&code, &[]));
        assert!(code.contains("calloc(rows,") && code.contains(expected), "{code}");
    }
}

#[test]
fn a_callback_outside_the_interface_is_attacked_through_its_cast_and_patched_in_the_file_that_is_built() {
    let code = "struct mine { struct image base; char *target; };\nvoid pix_done(struct image *image)\n{\n    \
                char *target = ((struct mine *)image)->target;\n\n    *target = 0;\n}\n\
                int main(void)\n{\n    char store[1];\n    struct mine mine = {{0, 0, pix_done}, store};\n\n    pix_finish(&mine.base);\n    return 0;\n}\n";
    let demo = "#include \"../lib/pix.h\"\nvoid pix_done(struct image *image) { puts(image->bytes); }\n\
                void demo(void) { struct image image = {0, 0, pix_done}; pix_finish(&image); }\n";
    let fuzzed = Fuzzed::small(code, &[("demo/a.c", demo)]);
    let crashes = Vec::from_iter(fuzzed.findings.iter().filter(|it| it["evidence"] == "fuzzer"));
    assert!(crashes.iter().any(|it| it["carrier"]["field"] == "target"), "{crashes:#?}");
    assert!(crashes.iter().all(|it| it["site"]["file"] == APP), "{crashes:#?}");
    fuzzed.run(&["fix", "--all", "--no-layer", "--apply", "--time", "0"]);
    assert!(
        fuzzed.project.read(APP).contains("is_pointer_writable") && fuzzed.project.read("demo/a.c") == demo
    );
}

#[test]
fn a_huge_allocation_keeps_its_stack() {
    let fuzzed =
        Fuzzed::small("void f(void)\n{\n    free(malloc(pix_size()));\n}\nint main(void) { f(); }\n", &[]);
    let found = fuzzed.findings.iter().find(|it| it["evidence"] == "fuzzer").unwrap();
    assert_eq!((&found["site"]["line"], &found["site"]["unit"]), (&5.into(), &"pix_size()".into()));
    assert!(found["stack"].as_array().unwrap().iter().any(|it| it["function"] == "f"), "{found:#}");
}
