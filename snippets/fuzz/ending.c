/* Records the stack of a crash, and tells a program that gives up on purpose from one that crashes. */
#include "shim.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <unwind.h>

/* The sanitizer has loaded the unwinder, so no other process has to. */
EXPORTED __typeof__(_Unwind_Backtrace) _Unwind_Backtrace __attribute__((weak));
EXPORTED __typeof__(_Unwind_GetIPInfo) _Unwind_GetIPInfo __attribute__((weak));

/* The report is written, or not wanted. What is left of the workload would only wait for this process. */
void end_workload(void)
{
    state->tally.has_crashed = 1;
    kill(0, SIGKILL);
}

/* `first` is the address of the innermost frame that counts, until that has been seen. */
static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *first)
{
    int is_exact;
    word address = _Unwind_GetIPInfo(context, &is_exact);
    if (*(word *)first && *(word *)first != address)
        return _URC_NO_REASON;
    *(word *)first = 0;
    struct place place = place_of(address - !is_exact);
    word index = NEXT(state->tally.frames);
    if (index >= MOST_FRAMES)
        return _URC_END_OF_STACK;
    state->stack[index] = (struct frame){place.module, place.offset};
    return _URC_NO_REASON;
}

/* A broken stack faults again, and what has been unwound by then stays. */
void note_crash(word fault)
{
    static int was_here;
    if (!state->tally.frames && !NEXT(was_here) && _Unwind_Backtrace && _Unwind_GetIPInfo)
        _Unwind_Backtrace(note_frame, &fault);
    if (state->is_brief && state->tally.frames)
        end_workload();
}

/* Only a sanitizer that is a shared library calls this. */
EXPORTED void __asan_on_error(void)
{
    if (state)
        note_crash((word)__builtin_return_address(0));
}

static void note_exit(int status, void *unused)
{
    (void)unused;
    state->tally.has_failed |= status != 0;
}

void await_crashes(void)
{
    on_exit(note_exit, NULL);
    __sanitizer_set_death_callback(end_workload);
}

static void note_abort(void)
{
    if (state) {
        state->tally.has_aborted = 1;
        _exit(128 + SIGABRT);
    }
}

EXPORTED void abort(void)
{
    note_abort();
    ((void (*)(void))dlsym(RTLD_NEXT, "abort"))();
    __builtin_unreachable();
}

EXPORTED void __assert_fail(const char *claim, const char *file, unsigned line, const char *function)
{
    if (state)
        dprintf(2, "%s:%u: %s: Assertion `%s' failed.\n", file, line, function, claim);
    note_abort();
    ((__typeof__(__assert_fail) *)dlsym(RTLD_NEXT, "__assert_fail"))(claim, file, line, function);
}
