//! Logs of a program that real compilers build and real sanitizers stop.

use std::os::unix::fs::symlink;
use std::process::Command;

use super::*;
use crate::finding::{Access, Fault};

const SOURCE: &str = "my source/faults.c";
const RAW: &str = "symbolize=0:print_stacktrace=1";

fn compilers() -> [String; 2] {
    let versioned = || Command::new("clang-19").arg("--version").output().is_ok();
    let clang =
        std::env::var("CLANG").unwrap_or_else(|_| if versioned() { "clang-19" } else { "clang" }.into());
    ["gcc".into(), clang]
}

impl Scratch {
    fn build(&self, compiler: &str, flags: &str, program: &str) -> &Self {
        self.write(SOURCE, fixture("faults.c")).write(program, "");
        let mut command = Command::new(compiler);
        command
            .args(["-g", "-w"])
            .args(flags.split(' '))
            .arg(self.path(SOURCE))
            .arg("-o")
            .arg(self.path(program));
        assert!(command.status().unwrap().success());
        self
    }

    /// Runs the program, and saves what it prints as `log`.
    fn run_faulty(&self, program: &str, fault: &str, options: &str) -> &Self {
        let mut command = Command::new(self.path(program));
        command.arg(fault).env("ASAN_OPTIONS", options).env("UBSAN_OPTIONS", options);
        self.write("log", command.output().unwrap().stderr)
    }
}

/// Checks that the first frame in the program's source is the line with this comment.
#[track_caller]
fn assert_at(stack: &[Frame], comment: &str) {
    let line =
        fixture("faults.c").lines().position(|line| line.ends_with(&format!("/* {comment} */"))).unwrap();
    let is_ours = |frame: &&Frame| frame.file.as_ref().is_some_and(|file| file.ends_with(SOURCE));
    assert_eq!(stack.iter().find(is_ours).and_then(|frame| frame.line), Some(line as u32 + 1), "{stack:#?}");
}

#[test]
fn address_sanitizer() {
    for compiler in compilers() {
        let scratch = Scratch::new();
        scratch.build(&compiler, "-fsanitize=address", "app");
        let crash = |fault| scratch.run_faulty("app", fault, "color=always").crash("log");

        let unmapped = crash("unmapped");
        assert_eq!(
            (unmapped.fault, unmapped.access, unmapped.address),
            (Fault::BadAddress, Some(Access::Read), Some(0x7000))
        );
        assert_eq!((&functions(&unmapped.stack)[..2], &unmapped.gaps[..]), (&["peek", "main"][..], &[][..]));
        assert_at(&unmapped.stack, "peek");
        if cfg!(target_arch = "x86_64") {
            assert_eq!(crash("non-canonical").address, None);
        }

        let cases = [
            ("overflow", Fault::OutOfBounds, Some(9), Some("memcpy")),
            ("negative", Fault::BadSize, Some(-7i64 as u64), Some("memmove")),
            ("format", Fault::BadAddress, None, Some("printf")),
            ("huge", Fault::BadSize, Some(7 << 60), Some("malloc")),
            ("product", Fault::BadSize, None, Some("calloc")),
            ("twice", Fault::BadFree, None, Some("free")),
            ("stale", Fault::Stale, Some(1), None),
        ];
        for (name, fault, size, interceptor) in cases {
            let crash = crash(name);
            let main = functions(&crash.stack).iter().position(|&function| function == "main").unwrap();
            assert!(crash.stack[..main].iter().all(|frame| frame.is_sanitizer), "{crash:#?}");
            let callee = functions(&crash.stack[..main]).pop();
            assert_eq!((crash.fault, crash.size, callee), (fault, size, interceptor), "{compiler} {name}");
            assert_at(&crash.stack, name);
            if name == "stale" {
                assert_at(&crash.freed_by, "release");
                assert_at(&crash.allocated_by, "allocate");
            } else if name == "product" {
                assert_eq!(crash.operands, [7 << 60, 7]);
            }
        }

        let jump = crash("jump");
        assert_eq!((jump.fault, jump.address), (Fault::WildJump, Some(0x7000)));
        assert_only_problem(&scratch.run_faulty("app", "leak", "").read("log"), "holds no crash report");
    }
}

#[test]
fn undefined_behavior_sanitizer() {
    for compiler in compilers() {
        let scratch = Scratch::new();
        scratch.build(&compiler, "-fsanitize=signed-integer-overflow,shift,bounds", "app");
        for (options, function) in [("color=always", "?"), ("print_stacktrace=1", "main"), (RAW, "main")] {
            let crashes = scratch.run_faulty("app", "undefined", options).crashes("log");
            let [add, shift, index] = &crashes[..] else { panic!("{crashes:#?}") };
            assert!(add.operands.contains(&7) && add.operands.contains(&i32::MAX.into()), "{add:?}");
            assert_eq!((shift.fault, &shift.operands[..]), (Fault::Arithmetic, &[70][..]));
            assert_eq!((index.fault, &index.operands[..]), (Fault::BadIndex, &[4][..]));
            for (crash, comment) in [(add, "add"), (shift, "shift"), (index, "index")] {
                assert_at(&crash.stack, comment);
                assert_eq!(functions(&crash.stack)[0], function, "{compiler} {options}");
                assert!(crash.stack[0].column.is_some());
            }
        }
    }
}

#[test]
fn raw_frames_are_symbolized_with_the_projects_binary() {
    for compiler in compilers() {
        for flags in ["-fsanitize=address", "-fsanitize=address -no-pie -gz"] {
            let scratch = Scratch::new();
            scratch.write(".gitignore", "build\n").write("app", "#!/bin/sh\n").build(
                &compiler,
                flags,
                "build/.libs/app",
            );
            let crash = scratch.run_faulty("build/.libs/app", "unmapped", RAW).crash("log");
            assert_eq!(functions(&crash.stack)[..2], ["peek", "main"], "{compiler} {flags}");
            assert_at(&crash.stack, "peek");
            assert_at(&crash.stack[1..], "unmapped");

            let crash = scratch.run_faulty("build/.libs/app", "twice", RAW).crash("log");
            assert!(crash.stack[0].is_sanitizer, "{crash:#?}");
            assert_at(&crash.stack, "twice");
            assert_at(&crash.freed_by, "release");
        }
    }
}

#[test]
fn a_binary_outside_the_project_is_used_only_when_given() {
    let (project, outside) = (Scratch::new(), Scratch::new());
    outside.build("gcc", "-fsanitize=address", "bin/app").run_faulty("bin/app", "stale", RAW);
    symlink(outside.path("bin/app"), project.path("app")).unwrap();
    let crash = |binaries: &[PathBuf]| {
        let paths = Paths { binaries: binaries.into(), ..Paths::named([outside.path("log")]) };
        read(project.0.path(), &paths, &Default::default()).crashes.remove(0)
    };

    assert_eq!(crash(&[]).stack[0].function, None);
    assert_gap(&crash(&[]), "Frames in app are not symbolized: the binary was not found");
    assert_at(&crash(&[outside.path("bin")]).stack, "stale");
    assert_at(&crash(&[outside.path("bin/app")]).stack, "stale");
}

#[test]
fn the_build_id_decides_between_builds() {
    let [_, clang] = compilers();
    let scratch = Scratch::new();
    scratch.build(&clang, "-fsanitize=address -Wl,--build-id", "a/app").run_faulty("a/app", "stale", RAW);
    fs::rename(scratch.path("a"), scratch.path("b")).unwrap();
    scratch.build(&clang, "-O1 -Wl,--build-id", "a/app");
    let crash = scratch.crash("log");
    assert_at(&crash.stack, "stale");
    assert_eq!(crash.gaps, [""; 0]);

    fs::rename(scratch.path("b/app"), scratch.path("b/renamed")).unwrap();
    assert_eq!(scratch.crash("log").stack[0].function, None);
    assert_gap(&scratch.crash("log"), "another build");
    let paths = Paths { binaries: vec![scratch.path("b/renamed")], ..Paths::named([scratch.path("log")]) };
    let given = read(scratch.0.path(), &paths, &Default::default());
    assert_at(&given.crashes[0].stack, "stale");
}

#[test]
fn without_a_build_id_the_path_decides_or_nothing_does() {
    let scratch = Scratch::new();
    scratch.build("gcc", "-fsanitize=address", "debug/app").build("gcc", "-O2", "release/app");
    let log = fs::read_to_string(scratch.run_faulty("debug/app", "stale", RAW).path("log")).unwrap();
    let log: String =
        log.lines().map(|line| line.split(" (BuildId").next().unwrap().to_owned() + "\n").collect();
    let crash = scratch.write("log", &log).crash("log");
    assert_at(&crash.stack, "stale");
    assert_gap(&crash, "symbolized with debug/app, and the report has no build ID");
    assert_gap(&scratch.write("log", log.replace("/debug/", "/installed/")).crash("log"), "several binaries");
}
