//! Flags for the linker, and modules that are loaded at run time.

use super::tiny;
use crate::support::clang;

/// Each of these spellings alone would stop the campaign, if it reached the linker.
#[test]
fn flags_that_strip_or_forbid_undefined_symbols_are_dropped_however_they_are_spelt() {
    let build = "cc -shared -fPIC -o libtiny.so tiny.c -Wl,-z,relro,-z,defs,-z,now -Wl,-z -Wl,defs -z defs -Wl,-zdefs \
                 -Xlinker -z -Xlinker defs -z noexecstack -Wl,-O1,--no-undefined && \
                 cc -o app app.c -L. -Wl,--gc-sections,-s,-rpath,'$ORIGIN' -Xlinker --strip-all -Xlinker -E \
                 -Wl,--exclude-libs,ALL @flags && readelf -d libtiny.so | grep -q NOW";
    let subject = tiny(build, "./app");
    subject.project.write("flags", "-Wp,-DKEPT,-D_FORTIFY_SOURCE=3\n'-Wl,-S,--as-needed' -ltiny\n");
    subject.edit("app.c", "\n\nint main", "\n_Static_assert(KEPT, \"\");\nint main");
    subject.assert_finds_marks(&subject.campaign(&clang(), "--runs 3"), &["app.c"]);
}

const APP: &str = r#"#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

void *load(const char *name);
int version(void) { return 1; }

int main(void)
{
    void *module = load("libtiny.so");
    if (!module || dlerror() || load("libmissing.so") || !dlerror())
        return 3;
    free(*(char **)dlsym(module, "made_early"));
    const char *(*get)(void *) = dlsym(module, "tiny_name");
    const char *name = get(malloc(1));
    return name[0] != 't'; // CIV tiny_name pointer name
}
"#;
/// Only this library's RUNPATH leads to the module.
const LOADER: &str =
    "#include <dlfcn.h>\nvoid *load(const char *name) { return dlopen(name, RTLD_LAZY | RTLD_DEEPBIND); }\n";
/// It needs its own `version`, and the same heap as the program.
const MODULE: &str = r#"#include <stdlib.h>
char *made_early;
static void (*release)(void *) = free;
int version(void) { return 2; }
__attribute__((constructor)) static void start(void) { made_early = version() == 2 ? malloc(1) : (char *)1; }
const char *tiny_name(void *block) { release(block); return version() == 2 ? "tiny" : "wrong"; }
"#;

#[test]
fn a_module_is_found_by_its_loaders_runpath_and_keeps_its_deep_binding() {
    let build = "mkdir -p modules && cc -shared -fPIC -o modules/libtiny.so tiny.c && \
                 cc -shared -fPIC -o libloader.so loader.c -Wl,--enable-new-dtags,-rpath,'$ORIGIN/modules' && \
                 cc -rdynamic -o app app.c -L. -lloader -Wl,-rpath,'$ORIGIN'";
    for compiler in ["gcc", &clang()] {
        let subject = tiny(build, "./app");
        for (file, text) in [("app.c", APP), ("loader.c", LOADER), ("tiny.c", MODULE)] {
            subject.project.write(file, text);
        }
        subject.assert_finds_marks(&subject.campaign(compiler, "--runs 3"), &["app.c"]);
    }
}

#[test]
fn a_sanitizer_that_gives_up_is_quoted() {
    let subject = tiny("cc -shared -fPIC -o other.so tiny.c && cc -o app app.c tiny.c", "./app");
    // A second namespace gets a second sanitizer, which refuses to start.
    subject.edit("app.c", "    return", "    dlmopen(LM_ID_NEWLM, \"./other.so\", RTLD_NOW);\n    return");
    subject.edit(
        "app.c",
        "#include <stdio.h>",
        "#define _GNU_SOURCE\n#include <dlfcn.h>\n#include <stdio.h>",
    );
    let ran = subject.fuzz("--runs 3");
    assert!(ran.status == Some(2) && ran.stderr.contains("ASan"), "{ran:?}");
}
