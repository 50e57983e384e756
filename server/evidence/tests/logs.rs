//! Logs as people save them.

use std::os::unix::fs::symlink;

use super::*;
use crate::evidence::limits::{FOLDER_DEPTH, FRAMES_PER_STACK, LINE_BYTES, REPORTS_PER_FILE};
use crate::finding::{Access, Fault, Severity};

const HEADING: &str =
    "==1==ERROR: AddressSanitizer: SEGV on unknown address 0x10 (pc 0x20 bp 0x1 sp 0x2 T0)\n";

#[test]
fn a_log_holds_many_reports_and_a_leak_is_none() {
    for name in ["gcc.log", "clang.log"] {
        let text = fixture(name);
        let crashes = Scratch::new().write("ci/output", &text).crashes("ci");
        let errors: Vec<_> = crashes.iter().map(|crash| crash.error.as_deref().unwrap()).collect();
        assert_eq!(errors[..3], ["signed-integer-overflow", "invalid-shift-exponent", "out-of-bounds-index"]);
        assert_eq!(errors[errors.len() - 2..], ["global-buffer-overflow", "heap-use-after-free"]);
        let line =
            text.lines().position(|line| line.contains("ERROR: AddressSanitizer: heap-use")).unwrap() + 1;
        assert_eq!(crashes.last().unwrap().origin, format!("ci/output:{line}"));
    }
}

#[test]
fn every_way_of_saving_gives_the_same_crashes() {
    for name in ["gcc.log", "clang.log"] {
        let text = fixture(name);
        let clean = Scratch::new().write("log", &text).crashes("log");
        let each_line =
            |change: &dyn Fn(&str) -> String| text.lines().map(change).collect::<String>().into_bytes();
        let mut variants = vec![
            text.replace('\n', "\r\n").into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            format!("\u{feff}{text}").into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            each_line(&|line| format!("{}\n", line.trim())),
            each_line(&|line| format!("\x1b[1m\x1b[31m{}\x1b[0m\n", line.replace(": ", ":\x1b[1m "))),
            each_line(&|line| format!("#033[1m{line}#033[0m\n")),
        ];
        for prefix in [
            "2026-03-01T10:00:00.1234567Z ",
            "test\tRun the tests\t2026-03-01T10:00:00Z ",
            "12: ",
            "Mar 01 10:00:00 host demo[812]: ",
            "Mar 01 10:00:00 host /usr/bin/demo[812]: ",
            "[  12.5] ",
            "[job]",
            "web-1  | ",
            "#8 1.234 ",
            "# ",
            "> ",
        ] {
            variants.push(each_line(&|line| format!("{prefix}{line}\n")));
        }
        for variant in variants {
            let start = String::from_utf8_lossy(&variant[..60]).into_owned();
            assert_eq!(Scratch::new().write("log", variant).crashes("log"), clean, "{start:?}");
        }
    }
}

#[test]
fn frames_of_every_platform() {
    let cases = [
        ("in f /a b/c d.c:3:9", "f /a b/c d.c 3 9 - -"),
        ("in f.isra.0.cold ../x.c:3", "f ../x.c 3 - - -"),
        ("in f /src/a(1).c:3", "f /src/a(1).c 3 - - -"),
        ("in f a(1).c:3", "f a(1).c 3 - - -"),
        (r"in f C:\My Code (old)\x.c:3:9", "f C:/My Code (old)/x.c 3 9 - -"),
        (r"in f C:\code\x.c(3,9)", "f C:/code/x.c 3 9 - -"),
        (r"in f+0x13 (C:\Program Files (x86)\a.exe+0x40)", "f - - - C:/Program Files (x86)/a.exe 64"),
        ("in f+0x98 (/Users/me/a.out:arm64+0x40)", "f - - - /Users/me/a.out 64"),
        ("in f (/opt/libstdc++.so+0x40) (BuildId: ab)", "f - - - /opt/libstdc++.so 64"),
        ("in f x.c:3 (a.out+0x40)", "f x.c 3 - a.out 64"),
        (" (/opt/my app/run+0x40)", "- - - - /opt/my app/run 64"),
        (" (<unknown module>)", "- - - - - -"),
        ("in int ns::get<int, 2>(void (*)(int), int) const /a b/x.cc:3", "ns::get /a b/x.cc 3 - - -"),
        ("in (anonymous namespace)::get(int) x.cc:3", "get x.cc 3 - - -"),
        ("in f /src/cut-sho", "f - - - - -"),
        ("in f x.c:", "f x.c - - - -"),
    ];
    for (text, expected) in cases {
        let frame = crash_of(&format!("{HEADING}#0 0x30 {text}\n")).stack.remove(0);
        let number = |number: Option<u32>| number.map(|number| number.to_string());
        let offset = frame.offset.map(|offset| offset.to_string());
        let parts =
            [frame.function, frame.file, number(frame.line), number(frame.column), frame.module, offset];
        assert_eq!(parts.map(|part| part.unwrap_or("-".into())).join(" "), expected);
    }
}

#[test]
fn the_sanitizers_frames_are_told_from_the_programs() {
    let cases = [
        ("__interceptor_strlen ../../src/libsanitizer/x.inc:1", "strlen", true),
        ("__asan_memcpy (/opt/app+0x1)", "memcpy", true),
        ("free (/opt/app+0x1)", "free", true),
        ("wrap_free+0x98 (libclang_rt.asan_osx_dynamic.dylib:arm64e+0x1)", "free", true),
        ("printf_common(void*, char const*) asan_interceptors.cpp.o", "printf_common", true),
        ("free (/lib/libc.so.6+0x1)", "free", false),
        ("read /src/io.c:4", "read", false),
        ("wrap_line /src/asan_notes.c:4", "wrap_line", false),
    ];
    for (text, function, is_sanitizer) in cases {
        let frame = crash_of(&format!("{HEADING}#0 0x30 in {text}\n")).stack.remove(0);
        assert_eq!((frame.function.as_deref(), frame.is_sanitizer), (Some(function), is_sanitizer), "{text}");
    }
}

#[test]
fn program_output_can_come_anywhere_and_eat_the_top_frame() {
    let whole = crash_of(&segv(0x10));
    let noisy = segv(0x10).replace('\n', "\nrequest #3 done\nworking…");
    assert_eq!(crash_of(&noisy), whole);
    assert_eq!(crash_of(&segv(0x10).replace("#0 0x5555555", "sent")), whole);
}

#[test]
fn a_summary_of_the_programs_first_frame_does_not_double_it() {
    let crash =
        crash_of(&format!("{HEADING}#1 0x30 in f a.c:3\nSUMMARY: AddressSanitizer: SEGV a.c:3 in f\n"));
    assert_eq!(functions(&crash.stack), ["f"]);
}

#[test]
fn a_cut_report_says_so_and_takes_no_frames_from_the_next() {
    let leak = "==2==ERROR: LeakSanitizer: detected memory leaks\n#3 0x1 in other a.c:1\n";
    let crash = crash_of(&format!("{HEADING}#0 0x20 in f a.c:1\n#2 0x30 in h a.c:3\n{leak}"));
    assert_eq!(functions(&crash.stack), ["f", "h"]);
    assert_gap(&crash, "breaks off");
    assert_gap(&crash, "middle of the stack");
}

#[test]
fn a_stack_from_another_process_is_doubted() {
    let log = segv(1).replacen('\n', &format!("\n{HEADING}"), 1);
    let crashes = Scratch::new().write("log", log).crashes("log");
    assert_gap(&crashes[0], "no stack");
    assert_gap(&crashes[1], "another process");
}

#[test]
fn a_threads_creation_is_not_an_allocation() {
    let crash = crash_of(&format!(
        "{HEADING}#0 0x20 in f a.c:1\nallocated by thread T1 here:\n#0 0x1 in make a.c:2\n\
         Thread T1 created by T0 here:\n#1 0x1 in spawn a.c:3\n"
    ));
    assert_eq!(functions(&crash.allocated_by), ["make"]);
}

#[test]
fn an_address_that_means_nothing_is_left_out() {
    let hint = "==1==Hint: this fault was caused by a dereference of a high value address (see register values below).";
    assert_eq!(crash_of(&format!("{}{hint}\n", HEADING.replace("0x10", "0x0"))).address, None);
    assert_eq!(crash_of(&HEADING.replace("SEGV", "ABRT")).address, None);
}

#[test]
fn a_fault_well_above_the_stack_pointer_is_no_stack_overflow() {
    let fault = |address: &str| {
        crash_of(&format!(
            "ERROR: AddressSanitizer: stack-overflow on address {address} (pc 0x1 bp 0x2 sp 0x9000 T0)"
        ))
        .fault
    };
    assert_eq!([fault("0x8ff8"), fault("0xc000")], [Fault::Other, Fault::BadAddress]);
}

#[test]
fn ubsan_without_a_stack() {
    let crash = crash_of("12: /my work/a.c:4:7: runtime error: store to null pointer of type 'int'\n");
    assert_eq!((crash.fault, crash.access, crash.address), (Fault::BadAddress, Some(Access::Write), Some(0)));
    let place =
        Frame { file: Some("/my work/a.c".into()), line: Some(4), column: Some(7), ..Frame::default() };
    assert_eq!(crash.stack, [place]);
    assert_gap(&crash, "print_stacktrace=1");

    let crash = crash_of(
        "a.c:4:7: runtime error: pointer index expression with base 0x10 overflowed to 0xfffffffffffffff0",
    );
    assert_eq!((crash.fault, crash.operands), (Fault::BadIndex, vec![-32]));

    let crash = crash_of(
        "my file.c:4:7: runtime error: index -2 out of bounds for type 'int [4]'\n\
         SUMMARY: UndefinedBehaviorSanitizer: undefined-behavior my file.c:4:7 in \n",
    );
    assert_eq!((crash.stack[0].file.as_deref(), crash.operands), (Some("my file.c"), vec![-2]));
}

#[test]
fn only_a_named_path_is_complained_of() {
    let scratch = Scratch::new();
    scratch.write("logs/notes", "panic: runtime error: index out of range\n").write("logs/crash", segv(1));
    scratch.write("logs/core", [&[0; 4096], segv(2).as_bytes()].concat());
    assert_eq!(origins(&scratch.crashes("logs")), ["logs/crash"]);
    assert_eq!(scratch.crash("logs/core").address, Some(2));

    assert!(std::process::Command::new("mkfifo").arg(scratch.path("logs/pipe")).status().unwrap().success());
    assert_eq!(scratch.crashes("logs").len(), 1);
    assert_only_problem(&scratch.read("logs/pipe"), "neither a file nor a folder");

    let (empty, missing) = (scratch.read("logs/notes"), scratch.read("gone"));
    assert_only_problem(&empty, "holds no crash report");
    assert_only_problem(&missing, "does not exist");
    assert_eq!(
        [empty.problems[0].severity, missing.problems[0].severity],
        [Severity::Error, Severity::Error]
    );
}

#[test]
fn paths_that_overlap_are_read_once_and_in_order() {
    let (scratch, outside) = (Scratch::new(), Scratch::new());
    scratch.write("logs/a10", segv(1)).write("logs/a2", segv(1));
    outside.write("log", segv(1));
    let paths =
        [scratch.path("logs/a10"), scratch.path("logs"), scratch.path("./logs/"), outside.path("log")];
    let reports = read(scratch.0.path(), &Paths::named(paths), &Default::default());
    assert_eq!(origins(&reports.crashes), [outside.path("log").to_str().unwrap(), "logs/a2", "logs/a10"]);
}

#[test]
fn links_in_a_folder_are_not_followed() {
    let scratch = Scratch::new();
    scratch.write("logs/crash", segv(1)).write("elsewhere", segv(2));
    for (link, target) in [("here", "."), ("loop", "loop"), ("latest", "crash"), ("out", "../elsewhere")] {
        symlink(target, scratch.path("logs").join(link)).unwrap();
    }
    let reports = scratch.read("logs");
    assert_eq!(origins(&reports.crashes), ["logs/crash"]);
    assert_only_problem(&reports, "leads out");
}

#[test]
fn limits_are_named_and_the_rest_is_read() {
    let scratch = Scratch::new();
    let reports = scratch.write("long", "x".repeat(3 * LINE_BYTES) + &segv(1)).read("long");
    assert_only_problem(&reports, "line 1 is past the limit of 64 KiB");
    assert_eq!(reports.crashes.len(), 1);

    let many = "a.c:1:1: runtime error: division by zero\n".repeat(REPORTS_PER_FILE + 5);
    let reports = scratch.write("many", many).read("many");
    assert_only_problem(&reports, "from line 10001 on");
    assert_eq!(reports.crashes.len(), REPORTS_PER_FILE);

    scratch.write(&format!("{}log", "d/".repeat(FOLDER_DEPTH + 2)), segv(1)).write("d/log", segv(1));
    let reports = scratch.read("d");
    assert_only_problem(&reports, "64 nested folders");
    assert_eq!(origins(&reports.crashes), ["d/log"]);

    let frames: String = (0..600).map(|number| format!("#{number} 0x30 in f a.c:1\n")).collect();
    let crash = crash_of(&format!("{HEADING}{frames}"));
    assert_eq!(crash.stack.len(), FRAMES_PER_STACK);
    assert_gap(&crash, "limit of 512 frames");
}
