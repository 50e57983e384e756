//! Seeded properties of the parsers.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::archives::tar;
use super::*;
use crate::evidence::lines::Lines;
use crate::evidence::log::Log;

/// What the parsers look for, and what is likeliest to upset them.
const PIECES: &str = "\n|\n|\r| |\t|(|)|<|>|{|}|[|]|, |:|'|/|\\|é|\x1b[|0|7|-|0x|0xffffffffffffffff|18446744073709551615|\
    #0 0x1 |#18446744073709551615 0x1 |in |f|a.c:1:2|+0x1)|(BuildId: |ERROR: AddressSanitizer: |SEGV |stack-overflow |\
    calloc parameters overflow|x-param-overlap: ranges [|on address |pc |sp |SUMMARY: AddressSanitizer: |\
    SUMMARY: UndefinedBehaviorSanitizer: |: runtime error: |overflowed to |freed by thread |\nf(0x1 [size: 0x9]) @ 0x1\n|\
    \n~> detected cb call g() @ 0x1\n|\n~> change ret from 1 to |\n~> change arg #| from | to |\n~> write 0 -> 1 at shared buffer |\
    \n0-ffffffffffffffff r 5 /a|\nf f 1 int ";

fn soup() -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES.split('|').collect::<Vec<_>>()), 0..80)
        .prop_map(|pieces| pieces.concat())
}

fn parse(log: &[u8]) -> Vec<Crash> {
    let mut parsed = Log::default();
    parsed.read(Lines::new(log)).unwrap();
    parsed.crashes.into_iter().map(|(_, crash)| crash).collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_crash_folder_of_any_text_is_one_crash(log in soup(), other in soup()) {
        let scratch = Scratch::new();
        scratch.write("crash0/run1/app.log", log);
        for file in ["run1/input.log", "run1/mappings.txt", "crash_info.txt", "crash_trace.txt", "instrumented_functions.txt"] {
            scratch.write(&format!("crash0/{file}"), &other);
        }
        prop_assert_eq!(scratch.read("crash0").crashes.len(), 1);
    }

    #[test]
    fn no_text_hides_the_report_after_it(text in soup(), bytes in any::<Vec<u8>>()) {
        let log = [text.as_bytes(), b"\n", &bytes, b"\n", segv(1).as_bytes()].concat();
        prop_assert_eq!(parse(&log).pop(), parse(segv(1).as_bytes()).pop());
    }

    #[test]
    fn a_log_cut_anywhere_keeps_its_earlier_reports(name in select(vec!["gcc.log", "clang.log"]), at: Index) {
        let log = fixture(name).into_bytes();
        let mut kept = parse(&log[..at.index(log.len())]);
        kept.pop();
        prop_assert!(parse(&log).starts_with(&kept));
    }

    #[test]
    fn a_frame_is_read_as_it_was_printed(
        function in "x[a-z_0-9]{0,8}",
        file in r"(/[a-zé(][a-z #+()]{0,6}){1,3}\.c",
        line in 1u32..,
        column in prop::option::of(1u32..),
    ) {
        let place = format!("{file}:{line}{}", column.map(|column| format!(":{column}")).unwrap_or_default());
        let log = segv(1).replace("show /build/demo/show.c:12", &format!("{function} {place}"));
        let top = parse(log.as_bytes()).remove(0).stack.remove(0);
        prop_assert_eq!((top.function, top.file, top.line, top.column), (Some(function), Some(file), Some(line), column));
    }

    #[test]
    fn a_damaged_archive_gives_a_crash_or_a_problem(changes in prop::collection::vec(any::<(Index, u8)>(), 1..6)) {
        let mut archive = tar(&[("bugs/crash0/run1/app.log", ::tar::EntryType::Regular, segv(1).as_bytes())]);
        for (at, byte) in changes {
            *at.get_mut(&mut archive) = byte;
        }
        let reports = Scratch::new().write("archive", archive).read("archive");
        prop_assert!(!reports.crashes.is_empty() || !reports.problems.is_empty());
    }
}
