//! The logs of one program's crashes, from every tool and as people paste them.

use super::*;
use crate::evidence::crashes_in;
use crate::finding::{Access, Block, Fault};

fn log(name: &str) -> String {
    fixture(&format!("../tools/{name}.log"))
}

fn all_logs() -> Vec<(String, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tools");
    let files = ["logs", "written"].into_iter().flat_map(|folder| fs::read_dir(top.join(folder)).unwrap());
    let read = |path: PathBuf| {
        (path.file_name().unwrap().to_str().unwrap().into(), fs::read_to_string(&path).unwrap())
    };
    files.map(|entry| read(entry.unwrap().path())).collect()
}

#[track_caller]
fn only_crash(log: &str) -> Crash {
    let [crash] = crashes_in(log.as_bytes()).try_into().unwrap_or_else(|all| panic!("{log}\n{all:#?}"));
    crash
}

/// The first frame that is neither a tool's nor an allocator's.
fn top(stack: &[Frame]) -> (&str, Option<u32>) {
    let is_own = |it: &&Frame| {
        !it.is_sanitizer && !["malloc", "kfree"].contains(&it.function.as_deref().unwrap_or(""))
    };
    let is_allocator = |it: &&Frame| it.function.as_ref().is_some_and(|it| it.starts_with("gwp_asan"));
    let frame = stack.iter().filter(is_own).find(|it| !is_allocator(it));
    frame.map_or(("", None), |it| (it.function.as_deref().unwrap_or("?"), it.line))
}

#[track_caller]
fn assert_top(stack: &[Frame], function: &str, line: u32, name: &str) {
    let found = top(stack);
    assert_eq!((found.0, found.1.unwrap_or(line)), (function, line), "{name}: {stack:#?}");
}

#[test]
fn each_log_is_one_crash_at_the_faulting_line() {
    for (name, log) in all_logs() {
        let crash = only_crash(&log);
        let (function, line, fault, access) = match name.split('.').next().unwrap() {
            "overrun" => ("overrun", 21, Fault::OutOfBounds, Access::Write),
            "stale" => ("stale", 29, Fault::Stale, Access::Read),
            _ => {
                assert_top(&crash.stack, "initial", 14, &name);
                continue;
            }
        };
        assert_top(&crash.stack, function, line, &name);
        assert!(crash.fault == fault && crash.address.is_some(), "{name}: {crash:#?}");
        if !name.contains("logcat") {
            assert_eq!((crash.access, crash.size), (Some(access), Some(4)), "{name}");
        }
        if !name.contains("tsan") {
            assert_eq!(crash.block, Some(Block { size: 20, variable: None }), "{name}");
            assert_top(&crash.allocated_by, function, line - 2, &name);
        }
        if fault == Fault::Stale {
            assert_top(&crash.freed_by, function, line - 1, &name);
        }
    }
}

#[test]
fn the_fault_address_is_read_wherever_it_is_given() {
    let recorded = [
        "threads.gdb",
        "name.lldb",
        "name.gcc-lsan",
        "name.gcc-tsan",
        "name.clang-tsan",
        "name.valgrind-xml",
    ];
    let written = ["name.lldb-macos", "threads.tombstone", "name.kasan-decoded"];
    let names =
        recorded.map(|it| format!("logs/{it}")).into_iter().chain(written.map(|it| format!("written/{it}")));
    for name in names {
        let crash = only_crash(&log(&name));
        assert_eq!(
            (crash.fault, crash.address, crash.stack[0].line.unwrap_or(14)),
            (Fault::BadAddress, Some(0x70), 14),
            "{name}"
        );
    }
    assert_eq!(only_crash(&log("written/threads.tombstone")).access, Some(Access::Read));
}

#[test]
fn apples_gdb_names_an_exception_for_the_signal() {
    let log =
        "Program received signal EXC_BAD_ACCESS, Could not access memory.\n#0  step (at=0x0) at a.c:3\n";
    assert_eq!(only_crash(log).fault, Fault::BadAddress);
}

#[test]
fn pasting_changes_no_crash() {
    fn each(log: &str, change: impl Fn(&str) -> String) -> String {
        log.lines().map(|line| change(line) + "\n").collect()
    }
    fn json(text: &str) -> String {
        serde_json::to_string(text).unwrap()
    }
    type Pasting = fn(&str) -> String;
    let pastings: [(&str, Pasting); 13] = [
        ("CI", |log| each(log, |it| format!("2026-03-01T10:00:00.1234567Z {it}"))),
        ("Docker", |log| each(log, |it| format!("#12 0.008 {it}"))),
        ("quoted", |log| each(log, |it| format!("> {it}"))),
        ("inline code", |log| each(log, |it| format!("`{it}`"))),
        ("one span", |log| format!("It crashes:\n`{}`\nThanks.", log.trim())),
        ("table", |log| each(log, |it| format!("| {it} |"))),
        ("double-spaced", |log| log.replace('\n', "\n\n")),
        ("collapsed", |log| each(log, |it| it.split_whitespace().collect::<Vec<_>>().join(" "))),
        ("JSON array", |log| format!("{{\n\"report\": [\n{}]\n}}", each(log, |it| json(it) + ","))),
        ("JSON string", |log| format!("{{\"id\": 7, \"body\": {}}}", json(log))),
        ("JSON lines", |log| {
            each(log, |it| format!("{{\"log\":{},\"stream\":\"stderr\"}}", json(&format!("{it}\n"))))
        }),
        ("HTML", |log| {
            each(log, |it| it.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;") + "<br>")
        }),
        ("Markdown's escapes", |log| {
            each(
                log,
                |it| if it.contains('#') { it.replace('#', "\\#").replace('_', "\\_") } else { it.into() },
            )
        }),
    ];
    for (name, log) in all_logs() {
        let clean = only_crash(&log);
        for (how, paste) in pastings {
            assert_eq!(crashes_in(paste(&log).as_bytes()), std::slice::from_ref(&clean), "{name}, {how}");
        }
    }
}

#[test]
fn lines_that_were_joined_or_wrapped_are_put_right() {
    let same = |name: &str, change: &dyn Fn(&str) -> String| {
        assert_eq!(only_crash(&change(&log(name))), only_crash(&log(name)), "{name}");
    };
    let reflow = |log: &str| log.split("\n\n").map(|it| it.replace('\n', " ") + "\n\n").collect();
    for name in ["logs/stale.gcc-asan", "logs/handler.gdb", "logs/stale.valgrind", "written/overrun.kasan"] {
        same(name, &reflow);
    }
    same("written/threads-handler.coredumpctl", &|log| log.replace('\n', "#012"));
    same("logs/stale.gcc-asan", &|log| log.replace(" /tmp/tagdemo/app.c", "\n/tmp/tagdemo/app.c"));
    same("logs/handler.gdb", &|log| log.replace("<signal handler called>", ""));
    same("logs/handler.gdb", &|log| {
        log.replace(
            " at app.c",
            "\n--Type <RET> for more, q to quit, c to continue without paging--c\n at app.c",
        )
    });
    same("logs/name.lldb", &|log| log.replace("= signal SIG", "= SIG").replace("address: ", "address="));
    for name in ["logs/handler.gdb", "logs/name.gcc-lsan"] {
        for mark in ["**", "  <--- here (I think)", " // line 14"] {
            same(name, &|log| log.replace("app.c:14\n", &format!("app.c:14{mark}\n")));
        }
    }
    same("logs/stale.valgrind-xml", &|log| log.lines().map(str::trim).collect());
    same("logs/stale.valgrind-xml", &|log| log[..log.find("</error>").unwrap()].into());
    let unmarked =
        |log: &str| log.lines().map(|it| format!("{}\n", it.rsplit("==").next().unwrap())).collect();
    same("logs/stale.valgrind", &unmarked);
    same("logs/threads.valgrind", &unmarked);
}

#[test]
fn a_report_that_has_lost_its_start_is_read() {
    let whole = log("logs/stale.gcc-asan");
    let crash = only_crash(&whole[whole.find("    #0").unwrap()..]);
    assert_eq!(
        (crash.fault, top(&crash.stack), top(&crash.freed_by)),
        (Fault::Stale, ("stale", Some(29)), ("stale", Some(28)))
    );
    assert_eq!(crashes_in(&whole.as_bytes()[whole.find("freed by").unwrap()..]), []);

    let gdb = log("logs/handler.gdb");
    assert_eq!(top(&only_crash(&gdb[gdb.find("#4").unwrap()..]).stack), ("initial", Some(14)));
    let stop = "Program received signal SIGSEGV, Segmentation fault.\nstep (at=0x0) at a.c:3\n";
    assert_eq!(
        functions(&only_crash(&format!("{stop}#1  0x10 in walk () at a.c:9\n")).stack),
        ["step", "walk"]
    );
}

#[test]
fn a_handler_of_crashes_is_looked_through_and_no_other() {
    let crash = only_crash(&log("logs/handler.gdb"));
    assert_eq!((crash.fault, crash.error.as_deref()), (Fault::BadAddress, Some("SIGSEGV")));
    assert_gap(&crash, "signal handler `give_up`");
    assert_eq!(
        functions(&only_crash(&log("logs/handler.gdb-continued")).stack)[..2],
        ["initial", "LLVMFuzzerTestOneInput"]
    );
    assert_eq!(functions(&only_crash(&log("logs/timer.gdb")).stack), ["initial", "on_timer"]);

    let stack = |frames: &[&str]| {
        let frames = frames.iter().enumerate().map(|(at, frame)| format!("#{at}  {frame}\n"));
        functions(&only_crash(&format!("Stack trace of thread 1:\n{}", frames.collect::<String>())).stack)
            .join(" ")
    };
    let (abort, nameless, main) = ("0x1 abort (libc.so.6)", "0x50 n/a (libc.so.6 + 0x50)", "0x2 main (app)");
    assert_eq!(stack(&[abort, "0x1 die (app)", nameless, "0x7 n/a (libc.so.6)", main]), "? main");
    assert_eq!(
        stack(&[abort, "0x1 order (app)", nameless, "0x7 qsort_r (libc.so.6)", main]),
        "abort order ? qsort_r main"
    );
    assert_eq!(stack(&[abort, main, nameless, "0x3 _start (app)"]), "abort main ? _start");
    assert_eq!(
        stack(&["0x1 tidy (app)", "0x8 __restore_rt (libc.so.6)", "0x7 poll (libc.so.6)", main]),
        "tidy"
    );
}

#[test]
fn the_thread_that_crashed_is_found_without_the_signals_line() {
    for (name, start) in [("logs/threads.gdb", "Thread 2 ("), ("logs/threads-handler.gdb-core", "Thread 2 (")]
    {
        let whole = log(name);
        let listing = &whole[whole.find(start).unwrap()..];
        let swapped = listing.replace("Thread 1 (", "Thread 3 (").replace("Thread 2 (", "Thread 1 (");
        for listing in [listing, &swapped] {
            assert_eq!(top(&only_crash(listing).stack), ("initial", Some(14)), "{listing}");
        }
        assert_eq!(crashes_in(&listing.as_bytes()[..listing.find("Thread 1 (").unwrap()]), []);
    }
}

#[test]
fn separate_crashes_stay_separate() {
    for (name, log) in all_logs() {
        assert_eq!(crashes_in(format!("{log}\n{log}").as_bytes()).len(), 2, "{name}");
    }
}

#[test]
fn what_is_no_crash() {
    let frames = "#0 0x1 in __sanitizer::CheckFailed() (/app+0x1)\n#1 0x2 in main a.c:3\n";
    for log in [
        format!(
            "AddressSanitizer: CHECK failed: asan_thread.cpp:40 \"((a)) != (0)\" (0x0, 0x0) (tid=1)\n{frames}"
        ),
        format!("==1==ERROR: AddressSanitizer: odr-violation (0x10):\n{frames}"),
        format!(
            "==1==ERROR: AddressSanitizer: out of memory: failed to allocate 0x1000 (4096) bytes\n{frames}"
        ),
        format!("==1== ERROR: libFuzzer: timeout after 25 seconds\n{frames}SUMMARY: libFuzzer: timeout\n"),
        format!(
            "WARNING: ThreadSanitizer: data race (pid=1)\n{frames}SUMMARY: ThreadSanitizer: data race a.c:3 in main\n"
        ),
        "Program received signal SIGINT, Interrupt.\n#0  spin () at a.c:3\n".into(),
        "Breakpoint 1, spin () at a.c:3\n#0  spin () at a.c:3\n".into(),
        "* thread #1, stop reason = breakpoint 1.1\n  * frame #0: 0x1 app`spin at a.c:3\n".into(),
        "Valgrind says Invalid read of size 4 here.\n".into(),
    ] {
        assert_eq!(crashes_in(log.as_bytes()), [], "{log}");
    }
    let check = "==7==AddressSanitizer CHECK failed: asan_descriptions.cpp:80 \"((0)) != (0)\" (0x0, 0x0)\n";
    assert_eq!(top(&only_crash(&format!("{check}{frames}")).stack), ("main", Some(3)));
    assert_eq!(only_crash(&(segv(1).replace("SUMMARY", "") + check + frames)).address, Some(1));
}

#[test]
fn a_tombstone_of_a_sanitizers_abort_is_that_sanitizers_crash() {
    let report = log("logs/stale.hwasan");
    let tombstone = format!(
        "signal 6 (SIGABRT), code -1 (SI_QUEUE), fault addr --------\nAbort message: '{report}'\nbacktrace:\n\
         #00 pc 0005b6f0  /system/lib64/libc.so (abort+168)\n\
         #01 pc 00031a10  /system/lib64/libclang_rt.hwasan-aarch64-android.so (__sanitizer::Abort()+60)\n\
         #02 pc 000019c0  /data/app (stale+40)\n"
    );
    assert_eq!(only_crash(&tombstone), only_crash(&report));
    assert_eq!(only_crash(&(report.clone() + &tombstone)), only_crash(&report));
}

#[test]
fn a_variable_that_is_overrun_is_named() {
    let heading = "==1==ERROR: AddressSanitizer: stack-buffer-overflow on address 0x10\n#0 0x1 in f a.c:1\n";
    let kernel = "BUG: KASAN: stack-out-of-bounds in f+0x1/0x9\nRead of size 1 at addr ffffc90000a1fd30\n";
    for log in [
        format!(
            "{heading}[32, 36) 'n' (line 2)\n[48, 64) 'row' (line 3) <== Memory access at offset 64 overflows this variable"
        ),
        format!(
            "{heading}0x10 is located 0 bytes after global variable 'f.row' defined in 'a.c:2' (0x0) of size 16"
        ),
        format!("{heading}0x10 is located 0 bytes after a 16-byte local variable row [0x0,0x10) in f a.c:2"),
        format!(
            "{kernel} and is located at offset 64 in frame:\n [32, 36) 'n'\n [48, 64) 'row'\n [96, 99) 'end'"
        ),
    ] {
        assert_eq!(only_crash(&log).block, Some(Block { size: 16, variable: Some("row".into()) }), "{log}");
    }
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn no_mixture_of_the_forms_hides_the_report_after_it(pieces: [(proptest::sample::Index, u8, u8); 8]) {
        static LINES: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
            let mut logs = all_logs();
            logs.sort();
            logs.iter().flat_map(|it| it.1.lines().map(|line| format!("{line}\n"))).collect()
        });
        let mut log = Vec::new();
        for (start, count, cut) in pieces {
            log.extend(LINES[start.index(LINES.len())..].iter().take(usize::from(count % 16)).flat_map(|it| it.bytes()));
            log.truncate(log.len().saturating_sub(usize::from(cut % 32)));
        }
        log.extend(format!("\n{}", segv(1)).bytes());
        proptest::prop_assert_eq!(crashes_in(&log).pop(), Some(only_crash(&segv(1))));
    }
}
