//! `snippets/civguard.h`, compiled and run by real compilers.

use crate::support::{Project, clang, repository};

const STRICT: &str = "-Wall -Wextra -pedantic -Wconversion -Wsign-conversion -Wshadow -Wcast-qual \
                      -Wcast-align -Wundef -Wredundant-decls -Werror";
const STRICT_C: &str = "-Wnested-externs -Wmissing-prototypes -Wstrict-prototypes \
                        -Wdeclaration-after-statement -Wbad-function-cast";
const STRICT_CPP: &str = "-x c++ -Wold-style-cast";

/// The groups in `probes.c` that hold for every probe.
const EVERYWHERE: &str = "ranges strings poisoned handles threads";

fn fixtures() -> Project {
    let project = Project::copy_of("tests/fixtures/oracles");
    project.write("civguard.h", std::fs::read(repository("snippets/civguard.h")).unwrap());
    project
}

/// Runs a command, which must succeed in silence.
fn run(project: &Project, command: &str) {
    // Only x86-64 compilers can also build for a 32-bit target.
    let usable = |word: &&str| *word != "-m32" || cfg!(target_arch = "x86_64");
    let words: Vec<_> = command.split_whitespace().filter(usable).collect();
    let ran = project.exec(words[0], &words[1..]);
    assert!(ran.status == Some(0) && ran.stderr.is_empty(), "{command}: {:?}\n{}", ran.status, ran.stderr);
}

fn probe(compiler: &str, flags: &str, groups: &str) {
    let project = fixtures();
    run(&project, &format!("{compiler} {flags} -pthread probes.c -o probes"));
    for group in groups.split_whitespace() {
        run(&project, &format!("./probes {group}"));
    }
}

fn compiles_without_warnings(compiler: &str) {
    let project = fixtures();
    // A sample of the combinations; the full product would take minutes.
    for flags in [
        "-std=c89 -O0 -DHEADER_FIRST",
        "-std=c89 -O2 -D_GNU_SOURCE -m32",
        "-std=c99 -O2 -U__linux__ -DCIVGUARD_SINGLE_THREADED",
        "-std=c11 -O0 -DCIVGUARD_PORTABLE -DCIVGUARD_SINGLE_THREADED -D_GNU_SOURCE",
        "-std=gnu17 -O0 -fsanitize=address",
        "-std=c2x -O2 -DHEADER_FIRST -D_GNU_SOURCE",
        "-std=c++98 -O0 -m32",
        "-std=c++11 -O0 -U__linux__ -Wno-deprecated-declarations",
        "-std=c++20 -O2 -DHEADER_FIRST",
    ] {
        let language = if flags.contains("++") { STRICT_CPP } else { STRICT_C };
        run(&project, &format!("{compiler} {STRICT} {language} {flags} -c warnings.c"));
    }
}

#[test]
fn gcc_has_no_warning() {
    compiles_without_warnings("gcc");
}

#[test]
fn clang_has_no_warning() {
    compiles_without_warnings(&clang());
}

#[test]
fn many_files_can_include_it_and_keep_their_own_names() {
    let project = fixtures();
    project.write("unused.c", "#include \"civguard.h\"\nint nothing;\n");
    project.write(
        "other.c",
        "#include \"civguard.h\"\nstatic int pipe, sync, fcntl;\n\
         int other(void);\nint other(void) { return is_pointer_mapped(&pipe, 1) + sync + fcntl; }\n",
    );
    project.write(
        "main.c",
        "#include \"civguard.h\"\nint other(void);\n\
         int main(void) { return !(other() == 1 && is_code_mapped(other)); }\n",
    );
    for compiler in ["gcc", &clang()] {
        run(&project, &format!("{compiler} -std=c89 {STRICT} {STRICT_C} unused.c other.c main.c -o linked"));
        run(&project, "./linked");
    }
}

#[test]
fn domains_hold_for_every_width_and_sign() {
    let project = fixtures();
    for compiler in ["gcc", &clang()] {
        for flags in ["-std=c89 -m32", "-std=c89 -fsanitize=undefined"] {
            run(&project, &format!("{compiler} {flags} domain.c -o domain"));
            run(&project, "./domain");
        }
    }
}

#[test]
fn fast_probes() {
    let groups = format!("{EVERYWHERE} vectors ledgers confined emulated denied");
    probe("gcc", "-O2", &groups);
    probe(&clang(), "-O2 -m32", &groups);
}

#[test]
fn portable_probe() {
    probe("gcc", "-DCIVGUARD_PORTABLE", &format!("{EVERYWHERE} starved"));
    probe("gcc", "-DCIVGUARD_PORTABLE -DCIVGUARD_SINGLE_THREADED", "ranges handles");
}

#[test]
fn plain_posix_calls() {
    probe(&clang(), "-U__linux__", &format!("{EVERYWHERE} starved"));
    probe(&clang(), "-U__linux__ -DCIVGUARD_SINGLE_THREADED", "ranges handles");
}

#[test]
fn sanitizers_change_no_answer() {
    for compiler in ["gcc", &clang()] {
        probe(compiler, "-O1 -fsanitize=address,undefined", EVERYWHERE);
        probe(compiler, "-fsanitize=address,undefined -DCIVGUARD_PORTABLE", EVERYWHERE);
    }
}

#[test]
fn a_check_that_cannot_tell_says_so_when_it_is_compiled() {
    let project = fixtures();
    for compiler in ["gcc", &clang()] {
        let ran = project.exec(compiler, &["-DCIVGUARD_PORTABLE", "-c", "warnings.c"]);
        assert!(ran.stderr.contains("this check always refuses here"), "{ran:?}");
        run(&project, &format!("{compiler} {STRICT} -DCIVGUARD_PORTABLE -c freestanding.c"));
    }
}

#[test]
fn ownership() {
    let project = fixtures();
    for build in ["gcc -O2 -m32".into(), format!("{} -fsanitize=address,undefined", clang())] {
        run(&project, &format!("{build} owned.c -o owned"));
        run(&project, "./owned");
    }
}

#[test]
fn ownership_needs_no_c_library() {
    let project = fixtures();
    for compiler in ["gcc", &clang()] {
        let headers = project.exec(compiler, &["-print-file-name=include"]).stdout;
        for flags in ["-O0", "-O2 -m32 -fno-pic"] {
            let bare = format!("-ffreestanding -fno-stack-protector -nostdinc -isystem {headers}");
            run(&project, &format!("{compiler} {STRICT} {STRICT_C} {bare} {flags} -c freestanding.c"));
            assert_eq!(project.exec("nm", &["--undefined-only", "freestanding.o"]).stdout, "");
        }
    }
    run(&project, &format!("x86_64-w64-mingw32-gcc {STRICT} {STRICT_C} -c freestanding.c"));
    run(&project, "x86_64-w64-mingw32-gcc -Wall -Werror owned.c -o owned.exe");
}

#[test]
fn the_recipe_for_protection_keys() {
    let manual = std::fs::read_to_string(repository("docs/ownership.md")).unwrap();
    let recipe = manual.split("```").find(|it| it.contains("pkey_set")).unwrap();
    let project = fixtures();
    project.write("recipe.c", recipe.strip_prefix('c').unwrap());
    run(&project, "gcc -O2 -Wall -Werror keys.c -o keys");
    if std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" ospke") {
        run(&project, "./keys");
    }
}
