//! One crash is often told twice in a log: by a sanitizer and then by the debugger that sees it abort, or at the
//! fault and again when the program's handler gives up. This finds the first telling, so that it counts once.

use super::{runtime, system};
use crate::finding::{Crash, Fault, Frame};

/// Whether `later` only tells `earlier` again. `is_consequence` is set for a report that as a rule follows another.
pub fn is_repeat(earlier: &Crash, later: &Crash, is_consequence: bool) -> bool {
    let is_bare = later.stack.is_empty() || (later.stack.len() == 1 && system::is_sending(&later.stack));
    let is_signal_alone = is_signal(later) || later.error.is_none();
    if is_signal_alone && (is_bare || (runtime::is_reporting(&later.stack) && !is_signal(earlier))) {
        return true;
    }
    // A debugger stops at the fault, and again after `continue`.
    let is_second_stop = is_signal(earlier) && is_signal(later) && earlier.stack.len() == 1;
    let tells_no_more = earlier.fault != Fault::Other || later.fault == Fault::Other || is_signal(earlier);
    (is_consequence || is_second_stop) && tells_no_more && is_same_place(earlier, later)
}

/// Gives `earlier` the backtrace that only the later report has.
pub fn merge(earlier: &mut Crash, later: Crash) {
    if is_signal(earlier) && earlier.stack.len() <= 1 && later.stack.len() > 1 {
        (earlier.stack, earlier.gaps) = (later.stack, later.gaps);
    }
}

/// Whether the report is of a signal, and not of a tool's own check.
pub fn is_signal(crash: &Crash) -> bool {
    crash.error.as_ref().is_some_and(|it| it.starts_with("SIG") || it.starts_with("EXC_"))
}

fn is_same_place(earlier: &Crash, later: &Crash) -> bool {
    if earlier.fault == Fault::WildJump && later.fault == Fault::WildJump {
        return earlier.address == later.address;
    }
    let is_same = |one: &Frame, other: &Frame| {
        // A frame under a handler is taken for a caller's, whose address is moved back by one.
        let is_same_code = one.pc.zip(other.pc).is_some_and(|(one, other)| one.abs_diff(other) <= 1);
        is_same_code || (one.function.is_some() && (&one.function, one.line) == (&other.function, other.line))
    };
    let Some(top) = earlier.stack.iter().find(|it| !it.is_sanitizer) else { return false };
    let is_passed =
        |it: &&Frame| it.is_sanitizer || (runtime::is_reporting(&later.stack) && !is_same(top, it));
    later.stack.iter().find(|it| !is_passed(it)).is_some_and(|it| is_same(top, it))
}
