//! `compile_commands.json` is read as gcc and clang read their options, and they are the judges.
//!
//! In each case a table is too small for its index if the macro `ON` is true, and large enough if not.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{Project, Ran, clang};

const POLICY: &str = "[[compartment]]\nname = 'lib'\nmodel = 'sandbox'\ninterface = ['lib_*']\n";
const USE: &str = "
int lib_index(void);
#if ON
static int table[4];
#else
static int table[16];
#endif
int get(void) { int i = lib_index(); if (i < 0 || i >= 16) return 0; return table[i]; }
";
const ON: &str = "#define ON 1\n";
const OFF: &str = "#define ON 0\n";
const FILES: [(&str, &str); 22] = [
    ("civguard.toml", POLICY),
    ("on/v.h", ON),
    ("off/v.h", OFF),
    ("on/error.h", ON),
    ("on/v.cfg", ON),
    (".hidden/v.h", ON),
    ("with space/v.h", ON),
    ("next/v.h", "#include_next <v.h>\n"),
    ("next/other.h", "#include_next <v.h>\n"),
    ("root/usr/include/v.h", ON),
    ("root/opt/v.h", ON),
    ("src/near.h", OFF),
    ("on/near.h", ON),
    ("build/near.h", ON),
    ("build/from_x.h", "#ifdef X\n#define ON 1\n#endif\n"),
    ("build/x.h", "#define X\n"),
    ("build/on.rsp", "-DON\n"),
    ("build/quoted.rsp", "-DA=#\r\n'-I../with space'\r\n"),
    ("build/sub/outer.rsp", "-DON=0 -UON @on.rsp"),
    ("build/sub/on.rsp", "-DON=0"),
    ("build/circle.rsp", "@circle.rsp"),
    ("build/harmless.specs", "*cc1_options:\n+ %{!r:-fPIE}\n"),
];

/// Options, and after `|` the start of the source. A word before `:` names the only compiler that takes them.
const CASES: &str = r#"
|
-DON |
-D ON=0 |
-DON -UON |
-UON -D ON |
--define-macro=ON |
'-DF(x)=x' | #define ON F(1)
@on.rsp |
@sub/outer.rsp |
@quoted.rsp | #include <v.h>
-Wp,-DA,-DON |
-Wp,-DON -UON |
-Wp,-UON -DON |
-Xpreprocessor -DON |
-Xlinker -DON |
clang: -Xclang -include -Xclang ../on/v.h |
-include ../on/v.h |
-include../on/v.cfg |
--include=../on/v.h |
-I../on -include v.h |
-iquote ../on -include v.h |
-include near.h |
-include from_x.h -DX |
-include from_x.h -imacros x.h |
-imacros ../on/v.h |
-I ../on -I../off | #include <v.h>
-I../off -I../on | #include "v.h"
-I../.hidden | #include <v.h>
--include-directory=../on -I../off | #include <v.h>
-isystem ../off -I../on | #include <v.h>
-I../off -I../on -isystem ../off | #include <v.h>
-iquote ../off -I../on | #include <v.h>
-I../off -iquote../on | #include "v.h"
-idirafter ../off -isystem ../on | #include <v.h>
-idirafter ../on | #include <error.h>
| #include "error.h"
-I/usr/include -I../on | #include <error.h>
-nostdinc -idirafter ../on | #include <error.h>
-I../on | #include "near.h"
-I../on | #include <near.h>
gcc: -I../on -I- | #include "near.h"
-iprefix ../ -iwithprefixbefore off -I../on | #include <v.h>
-idirafter ../off -iprefix ../ -iwithprefix on | #include <v.h>
-I../next -I../on -I../off | #include <v.h>
-I../off -I../next -I../on | #include <other.h>
-I../next -I../next -idirafter ../on | #include <v.h>
--sysroot=../root -idirafter ../off | #include <v.h>
--sysroot ../root -I=/opt -I../off | #include <v.h>
-isysroot ../root -idirafter ../off | #include <v.h>
-I../on | #if __has_include(<v.h>) \n #define ON 1 \n #endif
| #if __has_include("v.h") \n #define ON 1 \n #endif
gcc: -specs=harmless.specs -DON |
-pthread | #define ON _REENTRANT
| #define ON _REENTRANT
| #define ON __clang__
| #define ON (__GNUC__ > 4)
-std=c2x | #define ON (__STDC_VERSION__ > 201710L)
-std=c11 --std=gnu99 | #define ON (__STDC_VERSION__ == 199901L)
-ansi | #define ON __STDC_VERSION__
-std=c11 | #define ON (__STRICT_ANSI__ && !linux)
-std=gnu11 | #define ON (__STRICT_ANSI__ || !unix)
-O2 | #define ON (__OPTIMIZE__ && !__NO_INLINE__ && !__OPTIMIZE_SIZE__)
-O2 -O0 | #define ON __OPTIMIZE__
-Os | #define ON __OPTIMIZE_SIZE__
-O2 -U__OPTIMIZE__ | #define ON __OPTIMIZE__
-Ofast | #define ON __FAST_MATH__
-funsigned-char | #include <limits.h> \n #define ON (CHAR_MAX == 255)
-funsigned-char -fsigned-char | #define ON __CHAR_UNSIGNED__
-fPIC | #define ON (__PIC__ == 2 && !__PIE__)
-fno-pie | #define ON __PIC__
-ffreestanding | #define ON __STDC_HOSTED__
-fopenmp | #define ON _OPENMP
gcc: -fsanitize=undefined,address | #define ON __SANITIZE_ADDRESS__
-fstack-protector-strong -fno-stack-protector | #define ON __SSP_STRONG__
-undef | #define ON __linux__
clang: --target=aarch64-linux-gnu | #define ON (__aarch64__ && __CHAR_UNSIGNED__ && !__x86_64__)
clang: -target x86_64-linux-gnu -mavx2 | #define ON (__SSE4_1__ && __AVX2__ && !__AVX512F__)
-march=native -DON |
"#;

fn entry(project: &Project, file: &str, command: &str) -> Value {
    json!({"directory": project.root().join("build"), "file": file, "command": format!("{command} -c {file}")})
}

fn check(project: &Project, entries: Vec<Value>) -> Ran {
    project.write("compile_commands.json", Value::from(entries).to_string());
    project.civguard(&["check", "--format", "json"])
}

fn flagged(ran: &Ran) -> BTreeSet<String> {
    let findings = ran.json()["findings"].as_array().unwrap().clone();
    findings.iter().map(|it| it["site"]["file"].as_str().unwrap().into()).collect()
}

#[test]
fn options_mean_what_they_mean_to_the_compiler() {
    for (family, compiler) in [("gcc:", "gcc".into()), ("clang:", clang())] {
        let (project, mut entries, mut expected) = (Project::new(&FILES), Vec::new(), Vec::new());
        let cases = CASES.trim().lines().map(|it| it.trim_start_matches(family));
        for (index, case) in cases.filter(|it| !it.starts_with(char::is_alphabetic)).enumerate() {
            let (options, head) = case.split_once('|').unwrap();
            let (file, command) = (format!("src/{index}.c"), format!("{compiler} {options}"));
            project.write(&file, head.replace("\\n", "\n") + &USE.replace("get", &format!("get{index}")));
            let judged = project.exec("sh", &["-c", &format!("cd build && {command} -E ../{file}")]);
            assert_eq!(judged.status, Some(0), "{case}: {judged:?}");
            // The shapes that an entry can have take turns.
            let mut entry =
                entry(&project, &format!("../{file}"), &format!("{}{command}", ["", "ccache "][index % 2]));
            if index % 3 == 0 {
                let line = entry.as_object_mut().unwrap().remove("command").unwrap();
                entry["arguments"] = shlex::split(line.as_str().unwrap()).into();
                entry["directory"] = "build".into();
            }
            entries.push(entry);
            expected.push((file, case, judged.stdout.contains("table[4]")));
        }
        let ran = check(&project, entries);
        let flagged = flagged(&ran);
        let wrong = Vec::from_iter(
            expected.iter().filter(|(file, _, overflows)| flagged.contains(file) != *overflows),
        );
        assert!(wrong.is_empty(), "{compiler}: {wrong:#?}");
        assert!(ran.status == Some(1) && !ran.stderr.contains("compile_commands"), "{}", ran.stderr);
    }
}

#[test]
fn what_cannot_be_honoured_is_reported() {
    let project = Project::new(&FILES);
    project.write("src/a.c", format!("#ifdef __AVX2__\n#endif\n{USE}"));
    for (commands, reason) in [
        (&["cc @absent.rsp"][..], "the response file `absent.rsp` cannot be read"),
        (&["cc @circle.rsp"], "more than 200"),
        (&["cc -include absent.h"], "the header `absent.h`"),
        (&["cc --sysroot=absent"], "the system root"),
        (&["cc '-DON"], "a quote that is not closed"),
        (&["cc `pkg-config --cflags x`"], "needs a shell"),
        (&["clang -include-pch a.pch"], "`-include-pch`"),
        (&["cc -m32"], "`-m32`"),
        (&["arm-none-eabi-gcc"], "`arm-none-eabi`"),
        (&["cc -march=native"], "whether `-march=native` defines `__AVX2__`"),
        (&["cc", "cc -DON"], "compiled several times"),
    ] {
        let ran = check(&project, commands.iter().map(|it| entry(&project, "../src/a.c", it)).collect());
        assert!(
            ran.stderr.contains(reason) && ran.stderr.contains("src/a.c"),
            "{commands:?}: {}",
            ran.stderr
        );
    }
    let ran = check(&project, vec![entry(&project, "/moved/a.c", "cc")]);
    assert!(ran.stderr.contains("none of the files that it lists exists"), "{}", ran.stderr);
}

#[test]
fn a_file_that_is_compiled_twice_into_the_same_code_is_read_in_full() {
    let project = Project::new(&FILES);
    project.write("src/a.c", format!("#include <stdio.h>\n{USE}"));
    let commands = ["cc -DON", "cc -DON -fPIC -DPIC -O2 -I../off"];
    let ran = check(&project, commands.map(|it| entry(&project, "../src/a.c", it)).into());
    assert_eq!((flagged(&ran).len(), ran.status), (1, Some(1)));
    assert!(!ran.stderr.contains("compile_commands"), "{}", ran.stderr);
}

#[test]
fn a_fortified_build_has_the_findings_of_a_plain_one() {
    let project = Project::new(&FILES);
    project.write(
        "src/a.c",
        "#include <stdio.h>\n#include <arpa/inet.h>\nunsigned lib_size(void);\n\
         void show(char *text) { char line[8]; snprintf(line, ntohl(lib_size()), \"%s\", text); }\n",
    );
    let findings =
        |command| check(&project, vec![entry(&project, "../src/a.c", command)]).json()["findings"].take();
    assert_eq!(findings("clang -O2 -D_FORTIFY_SOURCE=2"), findings("clang"));
    project.write("src/a.c", project.read("src/a.c").replace("ntohl", ""));
    assert_eq!(findings("clang -O2 -D_FORTIFY_SOURCE=2").as_array().unwrap().len(), 1);
}

/// Each chain is far longer than one thread's stack follows. The other functions ask for its links in some order.
#[test]
fn a_declaration_means_the_same_whatever_was_looked_up_before() {
    let chains = [
        ("enum { L0 = 16 };", "enum { L@ = L# };", "L@"),
        ("struct s0 { char a[16]; };", "struct s@ { struct s# a; };", "sizeof(struct s@)"),
        ("typedef char T0[16];", "typedef char T@[sizeof(T#)];", "sizeof(T@)"),
    ];
    for (first, link, size) in chains {
        let at = |text: &str, index: usize| {
            text.replace('@', &index.to_string()).replace('#', &(index - 1).to_string())
        };
        let links = String::from_iter((1..=200).map(|index| at(link, index) + "\n"));
        let function = |(name, index, limit): (&str, usize, u32)| {
            let size = at(size, index);
            format!(
                "int {name}{index}(void) {{ int t[{size}] = {{0}}; unsigned i = lib_index(); return i < {limit} ? t[i] : 0; }}\n"
            )
        };
        let rising = Vec::from_iter((10..200).step_by(10));
        for earlier in [Vec::new(), rising.clone(), rising.into_iter().rev().collect()] {
            let functions = earlier.into_iter().map(|index| ("early", index, 16));
            let functions =
                String::from_iter(functions.chain([("safe", 200, 16), ("wrong", 200, 17)]).map(function));
            let source = format!("unsigned lib_index(void);\n{first}\n{links}{functions}");
            let findings = Project::new(&[("civguard.toml", POLICY), ("a.c", &source)]).findings();
            let sites = Vec::from_iter(findings.iter().map(|it| &it["site"]["function"]));
            assert_eq!(sites, ["wrong200"], "{link}");
        }
    }
}
