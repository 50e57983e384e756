/* Canaries: memory and code of the victim's own, which no honest run touches. They are mapped and hold what the
   honest pointer leads to, so only a check of ownership refuses them. The sanitizer is told to report any access. */
#include "shim.h"

#include <pthread.h>
#include <stdlib.h>

#define CANARY_BYTES 262144
/* In a binary, the bytes follow the target of the canary's jump. */
#define HEAD 64
#define SECRET_BYTES 16

EXPORTED void __asan_poison_memory_region(const volatile void *start, size_t size) __attribute__((weak));
EXPORTED int __sanitizer_install_malloc_and_free_hooks(void (*taken)(const volatile void *, size_t),
                                                       void (*freed)(const volatile void *)) __attribute__((weak));

/* A boundary layer would take what is allocated during a crossing for the attacker's. */
static word block, neighbour;
static int has_hooks;

void allocate_canaries(void)
{
    block = (word)calloc(1, CANARY_BYTES);
    neighbour = (word)calloc(1, 2 * PAGE + CANARY_BYTES);
}

static void stop(word use, void *caller)
{
    state->tally.canary_use = use;
    note_crash((word)caller);
    end_workload();
}

static void on_call(void)
{
    stop('x', __builtin_return_address(0));
}

static void on_malloc(const volatile void *start, size_t size)
{
    (void)start, (void)size;
}

static void on_free(const volatile void *start)
{
    if (start && (word)start == block)
        stop('f', __builtin_return_address(0));
}

static word forbid(word start, word size)
{
    __asan_poison_memory_region((void *)start, size);
    return start;
}

/* Fills `start` as a twin of the honest object, whose tags and pointers then pass any test of their contents. */
static word twin(word start, const struct action *action)
{
    word length = honest_bytes(action);
    for (word at = length; at <= length + SECRET_BYTES; at++)
        store(start + at, 1, 0);
    return length ? copy(start, action->old, length) : letters(start, SECRET_BYTES);
}

static word on_heap(const struct action *action)
{
    if (!has_hooks++)
        __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
    return forbid(twin(block, action), CANARY_BYTES);
}

/* At the far end of this thread's stack, which no frame reaches. */
static word on_stack(const struct action *action)
{
    pthread_attr_t about;
    void *low;
    size_t size = 0;
    if (pthread_getattr_np(pthread_self(), &about))
        return 0;
    pthread_attr_getstack(&about, &low, &size);
    pthread_attr_destroy(&about);
    word start = ((word)low + size / 4) & -PAGE, bytes = size / 4 < CANARY_BYTES ? size / 4 & -PAGE : CANARY_BYTES;
    return bytes > PAGE && is_writable(start, 2 * PAGE) ? forbid(twin(start, action), bytes) : 0;
}

/* A twin whose first `own` bytes are the attacker's, and whose others are the victim's. */
static word before_canary(const struct action *action, word own)
{
    word canary = neighbour + 2 * PAGE, start = twin(canary - own, action);
    forbid(canary, CANARY_BYTES);
    return give_to_attacker(start, own, 1);
}

/* The honest string, whose NUL starts a page. Once that is fetched, the string runs on, and into a canary. */
static word lengthened(const struct action *action)
{
    word size = PAGE + LONG_TEXT + PAGE, length = honest_bytes(action);
    word end = new_pages(size) + PAGE;
    length -= length > 0;
    letters(end + 1, LONG_TEXT + SECRET_BYTES);
    forbid(end + LONG_TEXT, PAGE);
    word start = give_to_attacker(copy(end - length, action->old, length), length + LONG_TEXT, 1);
    watch_terminator(end);
    return start;
}

/* 0 where there is no place for the canary. */
word canary_value(const struct action *action, const struct call *call)
{
    word victim = call->hook->side == state->attacker ? call->stack[-1] : call->hook->real;
    word data = canary_near(victim, 0), length = honest_bytes(action);
    if (!__asan_poison_memory_region || !__sanitizer_install_malloc_and_free_hooks)
        return 0;
    switch (action->kind) {
    case DO_VICTIM_GLOBAL:
        return data ? forbid(twin(data + HEAD, action), CANARY_BYTES) : 0;
    case DO_VICTIM_HEAP:
        return on_heap(action);
    case DO_VICTIM_STACK:
        return on_stack(action);
    case DO_VICTIM_CODE:
        if (data)
            store(data, 8, (word)on_call);
        return data ? canary_near(victim, 1) : 0;
    case DO_STRADDLING:
        return before_canary(action, length > 2 ? 2 : 1);
    case DO_ADJOINING:
        return before_canary(action, length ? length : 1);
    default:
        return lengthened(action);
    }
}
