//! ConfFuzz folders, whole and with parts missing.

use super::*;
use crate::evidence::limits::EVENTS_PER_RUN;
use crate::finding::{Access, Alteration, Argument, Capability, Crossing, Fault, Target};

const HEADING: &str = "# format:\n#   [function name](arguments) @ [call site]\n#   ~> [action taken]\n\n";
const CALL: &str = "pic_name(0x600 {pic*} [size: 0x20], 0x2 [size: 0]) @ 0x0000555555555301\n";
const RESULT: &str = "~> change ret from 0x700 to 0x10\n";
const PROTOTYPES: &str = "pic_name pic_name 2 char* pic* int\n\
                          pic_walk pic_walk 1 int *\n\
                          pic_each pic_each 1 unknown_or_void *\n";
const MAPPINGS: &str = "\
555555554000-555555555000 r--p 00000000 08:01 11      /opt/my demo/viewer
555555555000-555555556000 r-xp 00001000 08:01 11      /opt/my demo/viewer
555555556000-555555557000 rw-p 00000000 00:00 0       [heap]
7f0000000000-7f0000003000 r--p 00000000 08:01 11      /opt/my demo/viewer
";

impl Scratch {
    fn run(&self, folder: &str, log: &str, input: &str) -> &Self {
        self.write(&format!("{folder}/app.log"), log);
        self.write(&format!("{folder}/input.log"), format!("{HEADING}{input}"));
        self.write(&format!("{folder}/mappings.txt"), MAPPINGS)
    }
}

/// `out/` with a crash of each kind.
pub fn campaign() -> Scratch {
    let scratch = Scratch::new();
    let input = |count| format!("{CALL}{RESULT}").repeat(count);
    scratch
        .write("out/instrumented_functions.txt", PROTOTYPES)
        .write("out/session_info.txt", "Fuzzing seed: 1\n");
    scratch.run("out/bugs/crash0/minimal", &segv(0x10), &input(1)).run(
        "out/bugs/crash0/run1",
        &segv(0x99),
        &input(1),
    );
    scratch.write(
        "out/bugs/crash0/crash_info.txt",
        "fault_location /opt/viewer\ncap_null_deref\ncap_read_arbitrary\n",
    );
    for run in 1..=12 {
        scratch.run(&format!("out/bugs/crash2/run{run}"), &segv(run), &input(14 - run as usize));
    }
    scratch.write("out/bugs/crash10/crash_info.txt", "cap_write\nnon_reproducible\n");
    scratch.write(
        "out/bugs/crash10/crash_trace.txt",
        "    #1 0xaddr in show /a/show.c:12\n    #2 0xaddr  (/lib/libc.so.6+0xaddr)\n",
    );
    scratch.write("out/bugs/crash11/crash_info.txt", "cap_null_deref\n");
    fs::create_dir(scratch.path("out/bugs/crash12")).unwrap();
    scratch.run("out/bugs-non-ASan/crash3/run4", "Aborted\n", &input(1));
    scratch.run("out/false-positives/crash1/run2", &segv(0x20), &input(1));
    scratch
}

#[test]
fn each_crash_folder_is_one_crash_whatever_it_lacks() {
    let crashes = campaign().crashes("");
    let expected = [
        "bugs-non-ASan/crash3",
        "bugs/crash0",
        "bugs/crash2",
        "bugs/crash10",
        "bugs/crash11",
        "bugs/crash12",
        "false-positives/crash1",
    ];
    assert_eq!(origins(&crashes), expected.map(|folder| format!("out/{folder}")));
    let [silent, _, _, traced, bare, empty, own] = &crashes[..] else { unreachable!() };
    assert_gap(silent, "no sanitizer report");
    assert_eq!(silent.crossings.len(), 1);
    assert_eq!((functions(&traced.stack), traced.access), (vec!["show", "?"], Some(Access::Write)));
    assert_eq!((traced.stack[1].pc, traced.stack[1].offset), (None, None));
    assert_gap(traced, "crash_trace.txt");
    assert_gap(traced, "could not reproduce");
    assert_eq!(bare.fault, Fault::BadAddress);
    assert_gap(bare, "No stack");
    assert_gap(empty, "No run");
    assert!(own.filed_as_self_inflicted && !bare.filed_as_self_inflicted);
}

#[test]
fn a_whole_crash() {
    let crash = campaign().crash("out/bugs/crash0");
    assert_eq!((crash.address, crash.gaps), (Some(0x10), vec![]));
    assert_eq!(crash.capabilities, [Capability::ArbitraryRead, Capability::Null]);
    let top = &crash.stack[0];
    assert_eq!(
        (top.line, top.module.as_deref(), top.offset),
        (Some(12), Some("/opt/my demo/viewer"), Some(0x1200))
    );
    let argument =
        |value, name: &str, pointee_size| Argument { value, type_name: Some(name.into()), pointee_size };
    let result = Alteration {
        target: Target::Result,
        type_name: Some("char*".into()),
        old: 0x700,
        new: 0x10,
        order: 0,
    };
    let crossing = Crossing {
        function: "pic_name".into(),
        is_callback: false,
        arguments: vec![argument(0x600, "pic*", 0x20), argument(2, "int", 0)],
        return_address: Some(0x5555_5555_5301),
        alterations: vec![result],
    };
    assert_eq!(crash.crossings, [crossing]);
}

#[test]
fn a_run_folder_can_be_given_alone() {
    let crash = campaign().crash("out/false-positives/crash1/run2");
    assert_eq!(
        (crash.origin.as_str(), crash.filed_as_self_inflicted),
        ("out/false-positives/crash1/run2", true)
    );
    assert_eq!(crash.crossings[0].alterations[0].type_name.as_deref(), Some("char*"));
}

#[test]
fn other_logs_with_conffuzzs_names_stay_plain_logs() {
    let scratch = Scratch::new();
    scratch
        .write("ci/run1/app.log", segv(1))
        .write("ci/run1/input.log", "hello\n")
        .write("ci/run2/app.log", segv(2));
    assert_eq!(origins(&scratch.crashes("ci")), ["ci/run1/app.log", "ci/run2/app.log"]);
}

#[test]
fn the_run_that_best_isolates_the_cause_is_chosen() {
    let input = |calls, results| CALL.repeat(calls) + &RESULT.repeat(results);
    let scratch = Scratch::new();
    let chosen = || scratch.crash("crash0").address;
    scratch.run("crash0/minimal", "", &input(1, 1)).run("crash0/run1", &segv(1), &input(1, 0));
    assert_eq!(chosen(), Some(1), "a report beats none");
    scratch.run("crash0/run2", segv(2).split("SUMMARY").next().unwrap(), &input(1, 1));
    assert_eq!(chosen(), Some(2), "an alteration beats none");
    scratch.run("crash0/run3", &segv(3), &input(1, 4));
    assert_eq!(chosen(), Some(3), "a whole report beats a cut one");
    scratch.run("crash0/run4", &segv(4), &input(9, 3));
    assert_eq!(chosen(), Some(4), "fewer alterations beat fewer calls");
    scratch.run("crash0/run5", &segv(5).replace("0x000000000005 ", ""), &input(1, 2));
    assert_eq!(chosen(), Some(4), "an address is worth an alteration");
    assert_gap(&scratch.crash("crash0"), "(run4) is not minimized: any of its 3");
}

/// Each crossing's name, with the `new` of each of its alterations.
fn attributed(input: &str) -> String {
    let scratch = Scratch::new();
    scratch.write("instrumented_functions.txt", PROTOTYPES).run("bugs/crash0/minimal", &segv(1), input);
    let describe = |crossing: &Crossing| {
        let values: Vec<_> = crossing.alterations.iter().map(|alteration| alteration.new).collect();
        format!("{}{}{values:?}", if crossing.is_callback { "callback " } else { "" }, crossing.function)
    };
    scratch.crash("").crossings.iter().map(describe).collect::<Vec<_>>().join(" ")
}

#[test]
fn alterations_around_a_callback_go_to_the_right_call() {
    let walk =
        "pic_walk(0x900 [size: 0x8]) @ 0x1\n~> instrumenting 0x0000000000000900 (on_row, 0x1 arg(s))\n";
    let callback = "~> detected cb call on_row(0x800 {row*} [size: 0x8]) @ 0x2\n";
    let argument = "~> change arg #0x1 {row*} from 0x800 to 0x1\n";
    let result = "~> change ret {int} from 0 to 0x2\n";
    let writes =
        "~> write {row*} 0 -> 0x3 at shared buffer 0x804\n~> write 0 -> 0x4 at shared buffer 0x904\n";
    assert_eq!(
        attributed(&[walk, callback, argument, writes, result].concat()),
        "pic_walk[4, 2] callback on_row[1, 3]"
    );
    // The callback calls back into the library, and the type tells whose result it is.
    assert_eq!(
        attributed(&[walk, callback, CALL, result].concat()),
        "pic_walk[2] callback on_row[] pic_name[]"
    );
    assert_eq!(
        attributed(&[walk, callback, CALL, RESULT, result].concat()),
        "pic_walk[2] callback on_row[] pic_name[16]"
    );
    // A function that returns nothing has no result to alter.
    assert_eq!(
        attributed(&["pic_each(0 [size: 0]) @ 0x1\n", callback, result].concat()),
        "pic_each[] callback on_row[2]"
    );
    // A fuzzer that alters the arguments plays the caller.
    assert_eq!(attributed(&[walk, argument, callback, result].concat()), "pic_walk[1] callback on_row[2]");
}

#[test]
fn targets_types_and_order() {
    let input = "pic_new() @ 0x1\n\
                 other(0x5 {unknown} [size: 0], 0 {\u{1}\u{fffd}} [size: 0]) @ 0x1\n\
                 ~> change arg #0x2 {size_t} from 0 to 0xfffffffffffffffc\n\
                 ~> failure to write 0x7 bytes at address 0x0000000000000010\n\
                 ~> write {unknown} 0x1 -> 0x200 at shared buffer 0x00007fffffffd310\n";
    let crash = Scratch::new().run("run1", &segv(1), input).crash("run1");
    let [first, second] = &crash.crossings[..] else { panic!("{crash:?}") };
    assert_eq!(first.arguments, []);
    assert_eq!(second.arguments, [Argument { value: 5, ..Argument::default() }, Argument::default()]);
    let expected = [
        Alteration {
            target: Target::Argument(1),
            type_name: Some("size_t".into()),
            old: 0,
            new: -4i64 as u64,
            order: 0,
        },
        Alteration {
            target: Target::Memory(0x7fff_ffff_d310),
            type_name: None,
            old: 1,
            new: 0x200,
            order: 1,
        },
    ];
    assert_eq!(second.alterations, expected);
}

#[test]
fn of_a_very_long_run_the_end_is_kept() {
    let input = "f() @ 0x1\n".repeat(EVENTS_PER_RUN) + CALL + RESULT;
    let crash = Scratch::new().run("run1", &segv(1), &input).crash("run1");
    assert_eq!(
        (crash.crossings.len(), crash.crossings.last().unwrap().alterations.len()),
        (EVENTS_PER_RUN - 1, 1)
    );
    assert_gap(&crash, "limit of 200000");
}
