
/* ---- Calls and callbacks ---- */

/* Does nothing. It is a function so that a verification can see each refusal. */
CIVGUARD_OUTLINED int civguard_refused(const char *message)
{
    __asm__ __volatile__("" : : "r"(message));
    return 0;
}

/* Stops the program, or only says why a call is about to fail. */
#define civguard_stop(message) (civguard_refused(message), civguard_fail(message))
#define civguard_report(message) (civguard_refused(message), civguard_print(message))
#define CIVGUARD_FORGED "A library has changed a stream of the program's in a way that stdio never does."

CIVGUARD_QUIET void civguard_print(const char *message)
{
    int saved = errno;

    civguard_syscall(SYS_write, 2L, message, __builtin_strlen(message));
    civguard_syscall(SYS_write, 2L, "\n", 1L);
    errno = saved;
}

/* The first statement of a wrapper. */
#define civguard_begin(call, compartment, function)                          \
    do {                                                                     \
        static int civguard_is_located;                                      \
                                                                             \
        civguard_prepare(call, compartment, function, &civguard_is_located); \
    } while (0)

CIVGUARD_QUIET void civguard_prepare(struct civguard_call *call, struct civguard_compartment *compartment, const char *function, int *is_located)
{
    if (!__atomic_load_n(is_located, __ATOMIC_ACQUIRE)) {
        civguard_start();
        civguard_locate(compartment, function);
        __atomic_store_n(is_located, 1, __ATOMIC_RELEASE);
    }
    call->compartment = compartment;
    call->saved_count = call->loan_count = 0;
}

/* Control passes to the library. A call that is still open here was left by a longjmp, unless it lies further up. */
CIVGUARD_UNSANITIZED CIVGUARD_OUTLINED void civguard_enter(struct civguard_call *call)
{
    call->stack = (uintptr_t)__builtin_dwarf_cfa();
    call->outer = civguard_own.inside && civguard_own.inside != call && civguard_own.inside->stack > call->stack ? civguard_own.inside : 0;
    civguard_exchange(0);
    civguard_save_streams(call);
    civguard_own.inside = call;
}

#define civguard_leave(call) (civguard_return(call) || civguard_stop(CIVGUARD_FORGED))

CIVGUARD_QUIET int civguard_return(struct civguard_call *call)
{
    civguard_own.inside = call->outer;
    civguard_seal_loans(call);
    civguard_exchange(1);
    return civguard_has_sound_streams(call);
}

/* The first line of a callback. When the host calls the function itself, it does nothing. */
#define CIVGUARD_CALLBACK(name)                                                             \
    struct civguard_callback civguard_callback __attribute__((__cleanup__(civguard_resume))); \
    __attribute__((__unused__)) int civguard_checked = __extension__({                      \
        CIVGUARD_CHECK_##name;                                                              \
        0;                                                                                  \
    })

/* Whether it is the compartment that calls. Control then passes to the host. */
#define civguard_is_called_by(compartment, function)                                                     \
    (civguard_suspend(&civguard_callback, compartment, (uintptr_t)(function), (uintptr_t)__builtin_dwarf_cfa(), \
                      __builtin_return_address(0))                                                       \
     && (!civguard_callback.call || civguard_has_sound_streams(civguard_callback.call) || civguard_stop(CIVGUARD_FORGED)))

CIVGUARD_QUIET int civguard_suspend(struct civguard_callback *callback, struct civguard_compartment *compartment, uintptr_t function,
                                    uintptr_t stack, const void *caller)
{
    struct civguard_call *call = civguard_own.inside;
    struct civguard_saved *saved;

    callback->call = call = call && call->stack >= stack ? call : 0;
    callback->is_crossing = call || civguard_tracked(compartment, caller, 'x');
    if (!callback->is_crossing)
        return 0;
    callback->function = function, callback->stack = stack;
    callback->outer = civguard_own.callback && civguard_own.callback != callback && civguard_own.callback->stack > stack ? civguard_own.callback : 0;
    callback->lender = call || !callback->outer ? call : callback->outer->lender;
    civguard_release(stack);
    civguard_own.callback = callback, civguard_own.inside = 0;
    for (saved = call ? call->saved : 0; call && saved < call->saved + call->saved_count; saved++)
        civguard_move(saved->found, saved->start, saved->size);
    return !call || call->compartment == compartment;
}

CIVGUARD_QUIET void civguard_resume(struct civguard_callback *callback)
{
    if (!callback->is_crossing)
        return;
    civguard_release(callback->stack);
    if (callback->call) {
        civguard_update_saved(callback->call);
        civguard_save_streams(callback->call);
    }
    civguard_own.callback = callback->outer, civguard_own.inside = callback->call;
}

/* After a longjmp the host has control, whatever calls it has left. */
CIVGUARD_QUIET int civguard_landed(int result)
{
    if (result)
        civguard_own.inside = 0, civguard_own.callback = 0;
    return result;
}

#if defined(setjmp) && defined(__GLIBC__)
#define _setjmp(place) civguard_landed(_setjmp(place))
#define __sigsetjmp(place, mask) civguard_landed(__sigsetjmp(place, mask))
#elif defined(setjmp)
#undef setjmp
#define setjmp(place) civguard_landed(setjmp(place))
#define sigsetjmp(place, mask) civguard_landed(sigsetjmp(place, mask))
#endif

/* A variadic function's wrapper is a macro. These evaluate up to 12 further arguments while the host still has control,
 * give those that are pointers as contexts, and pass them on. */
#define CIVGUARD_PICK(_, a, b, c, d, e, f, g, h, i, j, k, l, count, ...) count
#define CIVGUARD_JOIN(a, b) CIVGUARD_JOINED(a, b)
#define CIVGUARD_JOINED(a, b) a##b
#define CIVGUARD_EACH(with, ...) \
    CIVGUARD_JOIN(CIVGUARD_EACH_, CIVGUARD_PICK(_, ##__VA_ARGS__, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0))(with, ##__VA_ARGS__)
#define CIVGUARD_EACH_0(with)
#define CIVGUARD_EACH_1(with, x) with(civguard_more_1, x)
#define CIVGUARD_EACH_2(with, x, ...) with(civguard_more_2, x) CIVGUARD_EACH_1(with, __VA_ARGS__)
#define CIVGUARD_EACH_3(with, x, ...) with(civguard_more_3, x) CIVGUARD_EACH_2(with, __VA_ARGS__)
#define CIVGUARD_EACH_4(with, x, ...) with(civguard_more_4, x) CIVGUARD_EACH_3(with, __VA_ARGS__)
#define CIVGUARD_EACH_5(with, x, ...) with(civguard_more_5, x) CIVGUARD_EACH_4(with, __VA_ARGS__)
#define CIVGUARD_EACH_6(with, x, ...) with(civguard_more_6, x) CIVGUARD_EACH_5(with, __VA_ARGS__)
#define CIVGUARD_EACH_7(with, x, ...) with(civguard_more_7, x) CIVGUARD_EACH_6(with, __VA_ARGS__)
#define CIVGUARD_EACH_8(with, x, ...) with(civguard_more_8, x) CIVGUARD_EACH_7(with, __VA_ARGS__)
#define CIVGUARD_EACH_9(with, x, ...) with(civguard_more_9, x) CIVGUARD_EACH_8(with, __VA_ARGS__)
#define CIVGUARD_EACH_10(with, x, ...) with(civguard_more_10, x) CIVGUARD_EACH_9(with, __VA_ARGS__)
#define CIVGUARD_EACH_11(with, x, ...) with(civguard_more_11, x) CIVGUARD_EACH_10(with, __VA_ARGS__)
#define CIVGUARD_EACH_12(with, x, ...) with(civguard_more_12, x) CIVGUARD_EACH_11(with, __VA_ARGS__)
#define CIVGUARD_EVALUATE(name, x) __typeof__(1 ? (x) : 0) name = (x);
#define CIVGUARD_GIVE(name, x) civguard_give_variable(&civguard_call, &name, __builtin_classify_type(name));
#define CIVGUARD_PASS(name, x) , name

CIVGUARD_QUIET void civguard_give_variable(struct civguard_call *call, void *variable, int kind)
{
    const void *pointer;

    if (kind != __builtin_classify_type(variable))
        return;
    civguard_restore(variable);
    __builtin_memcpy(&pointer, variable, sizeof pointer);
    if (pointer)
        civguard_give(call, pointer, 0, CIVGUARD_AS_CONTEXT | CIVGUARD_TO_ANY, 0);
}
