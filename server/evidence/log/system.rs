//! What the C library's frames tell of a thread: that it waits, that it sends a signal, or that it handles one.

use crate::finding::Frame;
use crate::paths::base_name;

const LIBRARIES: [&str; 7] =
    ["libc.so", "libc-", "libpthread", "ld-musl", "libsystem_", "linux-vdso", "[vdso"];

/// The functions in which a thread sleeps in the kernel, as `plain_name` spells them.
const WAITS: &str = "accept accept4 clock_nanosleep do_futex_wait do_sigwait epoll_pwait epoll_pwait2 epoll_wait \
    futex_abstimed_wait futex_abstimed_wait_cancelable futex_abstimed_wait_common futex_reltimed_wait_cancelable \
    futex_wait futex_wait_cancelable futex_wait_ex io_getevents ioctl kevent kevent_id lll_lock_wait \
    lll_lock_wait_private mach_msg2_trap mach_msg_trap msgrcv nanosleep new_sem_wait_slow pause poll ppoll pselect \
    pselect6 psynch_cvwait psynch_mutexwait pthread_clockjoin_ex pthread_cond_timedwait pthread_cond_wait \
    pthread_join pthread_timedjoin_ex read recv recvfrom recvmsg rt_sigsuspend rt_sigtimedwait select sem_wait \
    semaphore_wait_trap semwait_signal sigsuspend sigtimedwait sigwait sigwaitinfo sleep start_wqthread syscall \
    syscall_cancel syscall_cancel_arch syscall_cp_asm ulock_wait ulock_wait2 usleep wait wait4 waitid waitpid \
    workq_kernreturn";

const SENDS: &str = "abort gsignal kill pthread_kill pthread_kill_implementation pthread_kill_internal raise \
    restore_sigs tgkill tkill";

/// The code to which a signal handler returns. Without debug information, the C library's can get the name
/// of the function before it.
const TRAMPOLINES: &str = "restore_rt restore sigtramp kernel_rt_sigreturn kernel_sigreturn vdso_rt_sigreturn \
    kernel_sigtramp_rt default_rt_sa_restorer default_sa_restorer sigtramp_siginfo_2";
const BEFORE_TRAMPOLINES: &str = "killpg sigaction funlockfile L_unlock_13";

/// The functions that call the program back, through frames that may have no name either.
const CALLS_BACK: &str = "qsort qsort_r exit cxa_finalize start_main pthread_once tsearch tfind twalk tdestroy \
    ftw nftw scandir glob fork dl_iterate_phdr dl_catch_exception argp_parse clone clone3";

/// The frame that gdb shows as `<signal handler called>`.
pub fn trampoline() -> Frame {
    Frame { function: Some("__restore_rt".into()), ..Frame::default() }
}

/// The name without what the C library adds for its own use: `__GI___libc_read` is `read`.
fn plain_name(frame: &Frame) -> Option<&str> {
    let mut name = frame.function.as_deref()?.split('$').next()?.trim_start_matches('_');
    for prefix in ["GI_", "libc_"] {
        name = name.strip_prefix(prefix).unwrap_or(name).trim_start_matches('_');
    }
    Some(["_nocancel", "_time64", "64"].iter().fold(name, |name, it| name.strip_suffix(it).unwrap_or(name)))
}

fn is_among(frame: &Frame, names: &str) -> bool {
    plain_name(frame).is_some_and(|name| names.split(' ').any(|it| it == name))
}

pub fn is_library(frame: &Frame) -> bool {
    let is_own = |file: &str| file.contains("sysdeps/") || file.contains("/glibc-");
    frame.module.as_deref().is_some_and(|it| LIBRARIES.iter().any(|name| base_name(it).starts_with(name)))
        || frame.file.as_deref().is_some_and(is_own)
}

/// The frames from the first that has a name of its own.
fn named(stack: &[Frame]) -> &[Frame] {
    let is_entry =
        |it: &&Frame| (it.function.is_none() && is_library(it)) || is_among(it, "kernel_vsyscall do_syscall");
    &stack[stack.iter().take_while(is_entry).count()..]
}

pub fn is_waiting(stack: &[Frame]) -> bool {
    named(stack).first().is_some_and(|top| is_among(top, WAITS)) && !is_sending(stack)
}

/// Whether the thread is sending a signal, so that no instruction of its own has faulted.
pub fn is_sending(stack: &[Frame]) -> bool {
    named(stack).iter().find(|it| !is_among(it, "syscall")).is_some_and(|top| is_among(top, SENDS))
}

pub fn is_aborting(stack: &[Frame]) -> bool {
    named(stack).iter().take_while(|it| is_among(it, SENDS)).any(|it| is_among(it, "abort"))
}

pub fn is_trampoline(frame: &Frame) -> bool {
    // `restore` is also a name that a program can have.
    (is_among(frame, TRAMPOLINES) && frame.function.as_ref().is_some_and(|it| it.starts_with('_')))
        || (frame.function.is_none() && frame.file.as_ref().is_some_and(|it| it.ends_with("sigaction.c")))
}

/// Whether the frame at `at` is a trampoline that has no symbol, as in most distributions' C library.
///
/// Such a frame is the library's, and seems to have called the program. So do those of `qsort` and `exit`, and
/// the one that calls `main`. But a trampoline's address is a function's start, which is aligned, where
/// theirs follow a call. And the program has come into those by an exported function, which has a name.
pub fn is_nameless_trampoline(stack: &[Frame], at: usize) -> bool {
    let (frame, below) = (&stack[at], &stack[at + 1..]);
    let Some(callee) = at.checked_sub(1).map(|above| &stack[above]) else { return false };
    let (library, program) = below.split_at(below.iter().take_while(|it| is_library(it)).count());
    let is_in_program = match program {
        [] => false,
        [first, rest @ ..] => first.function.as_ref().map_or(!rest.is_empty(), |name| name != "_start"),
    };
    // Sanitizers and Valgrind take one from each return address.
    let is_aligned = frame.pc.or(frame.offset).is_some_and(|pc| matches!(pc % 16, 0 | 15));
    let is_vdso = frame.module.as_ref().is_some_and(|it| it.contains("vdso"));
    is_library(frame)
        && (frame.function.is_none() || is_among(frame, BEFORE_TRAMPOLINES))
        && (is_aligned || is_vdso)
        && !is_library(callee)
        && !is_among(callee, SENDS)
        && callee.function.as_deref() != Some("main")
        && is_in_program
        && !library.iter().any(|it| is_among(it, CALLS_BACK))
        && (library.is_empty() || is_sending(stack))
}
