//! The signals that are crashes, and the way through a handler to the code that a signal interrupted.

use super::{Told, system};
use crate::finding::{Crash, Fault, Frame};

/// The numbers are Linux's.
const FATAL: [(&str, u64, Fault); 6] = [
    ("SIGILL", 4, Fault::Other),
    ("SIGTRAP", 5, Fault::Other),
    ("SIGABRT", 6, Fault::Other),
    ("SIGBUS", 7, Fault::BadAddress),
    ("SIGFPE", 8, Fault::Arithmetic),
    ("SIGSEGV", 11, Fault::BadAddress),
];
/// Mach's exceptions, and the signals that they become.
pub const EXCEPTIONS: [(&str, &str); 4] = [
    ("EXC_BAD_ACCESS", "SIGSEGV"),
    ("EXC_ARITHMETIC", "SIGFPE"),
    ("EXC_BAD_INSTRUCTION", "SIGILL"),
    ("EXC_BREAKPOINT", "SIGTRAP"),
];
/// SIGBUS on macOS and the BSDs, and SIGUSR1 on Linux.
const AMBIGUOUS: u64 = 10;

/// `None` for a signal that is no crash.
pub fn crash(name: &str) -> Option<Crash> {
    let &(name, _, fault) = FATAL.iter().find(|it| it.0 == name)?;
    Some(Crash { fault, error: Some(name.into()), ..Crash::default() })
}

/// The number that a function's first argument holds, if that can be a signal's.
pub fn argument(arguments: &str) -> Option<u64> {
    let found = pattern!(r"^(\w+)=(?:\w+@entry=)?(\w+)[,)]").captures(arguments)?;
    // A handler that ends in a call can leave that function's frame in place of its own.
    let is_other = matches!(&found[1], "status" | "code" | "rc" | "ret" | "fd" | "level");
    crate::evidence::lines::number(&found[2])
        .filter(|&it| (1..=64).contains(&it) && it != AMBIGUOUS && !is_other)
}

/// The outermost trampoline whose signal can be a crash, with the signal's number if the handler shows it.
/// `arguments` has what `argument` gave for each frame, and can be empty.
pub fn fatal_trampoline(stack: &[Frame], arguments: &[Option<u64>]) -> Option<(usize, Option<u64>)> {
    let is_trampoline =
        |&at: &usize| system::is_trampoline(&stack[at]) || system::is_nameless_trampoline(stack, at);
    let number = |at: usize| *arguments.get(at.checked_sub(1)?)?;
    let all = (0..stack.len().saturating_sub(1)).rev().filter(is_trampoline);
    all.map(|at| (at, number(at))).find(|&(at, number)| {
        let below = &stack[at + 1..];
        // A thread that waits does not fault, so a timer or another process has sent its signal.
        let is_from_outside =
            system::is_waiting(below) || (system::is_sending(below) && !system::is_aborting(below));
        !is_from_outside && number.is_none_or(|number| FATAL.iter().any(|it| it.1 == number))
    })
}

/// For a report of a signal. Where the stack runs through a handler of crashes, the crash is what that handler
/// interrupted, and all that the report says of the later signal is dropped.
pub fn look_through(mut crash: Crash, arguments: &[Option<u64>]) -> Told {
    let found = fatal_trampoline(&crash.stack, arguments);
    if let Some((at, number)) = found {
        let is_sent_again = system::is_sending(&crash.stack) && !system::is_aborting(&crash.stack);
        let handler = crash.stack.drain(..=at).nth_back(1).and_then(|frame| frame.function);
        let first = FATAL.iter().find(|it| Some(it.1) == number).map(|it| it.0);
        let first = first.or(system::is_aborting(&crash.stack).then_some("SIGABRT")).and_then(self::crash);
        if first.is_some() || !is_sent_again {
            let first = first.unwrap_or_default();
            (crash.fault, crash.error) = (first.fault, first.error);
        }
        (crash.address, crash.access) = (None, None);
        let handler =
            handler.map_or("a signal handler".into(), |name| format!("the signal handler `{name}`"));
        crash
            .gaps
            .push(format!("The report is from {handler}, so the crash is the code that it interrupted."));
    }
    // What a harmless signal interrupted has not called the handler that crashed.
    if let Some(at) = crash.stack.iter().position(system::is_trampoline).filter(|&at| at > 0) {
        crash.stack.truncate(at);
    }
    let is_nowhere = |top: &Frame| top.function.is_none() && top.module.is_none() && top.file.is_none();
    if crash.fault == Fault::BadAddress && crash.stack.first().is_some_and(is_nowhere) {
        (crash.fault, crash.address) = (Fault::WildJump, crash.stack.remove(0).pc);
    }
    if found.is_some() { Told::Again(crash) } else { Told::Crash(crash) }
}
