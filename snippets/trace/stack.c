/* Is preloaded into a build with -finstrument-functions and frame pointers, and keeps each thread's stack. */
#define _GNU_SOURCE
#include "stack.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

static __thread __attribute__((tls_model("initial-exec"))) struct stack stack;
static __thread __attribute__((tls_model("initial-exec"))) word serial;

/* Drops the calls that a longjmp has left. An inlined function has its host's frame and caller. */
static void unwind(word frame, word caller)
{
    while (stack.depth) {
        const struct activation *top = &stack.calls[stack.depth - 1];
        if (top->frame > frame || (top->frame == frame && top->caller == caller))
            return;
        stack.depth--;
    }
}

void __cyg_profile_func_enter(void *function, void *caller)
{
    word frame = *(word *)__builtin_frame_address(0);
    if (!serial++) {
        /* In a replay, this starts the fuzzer's shim. */
        ((void (*)(void *, void *))dlsym(RTLD_NEXT, __func__))(function, caller);
        syscall(SYS_gettid, ANNOUNCEMENT, &stack);
    }
    unwind(frame, (word)caller);
    if (stack.depth < MOST_DEPTH)
        stack.calls[stack.depth++] = (struct activation){(word)function, (word)caller, frame, serial};
}

void __cyg_profile_func_exit(void *function, void *caller)
{
    word frame = *(word *)__builtin_frame_address(0);
    unwind(frame, (word)caller);
    if (stack.depth && stack.calls[stack.depth - 1].frame == frame &&
        stack.calls[stack.depth - 1].function == (word)function)
        stack.depth--;
}
