/* Stops a process that opens, runs or connects to the decoy string, before it does. Nothing would crash, yet the
   attacker has chosen the path, the command or the host. */
#include "shim.h"

#include <dlfcn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define FAMILY_LOCAL 1
#define FAMILY_INET 2
#define FAMILY_INET6 10

/* The wrappers take no type from the C library's headers, and pass on the words that any of these can have. */
typedef word any_function(word, word, word, word, word, word);

/* A replay names a decoy of its own, and wants to see what comes of it. */
const char *plant_decoy(void)
{
    const char *own = getenv("CIVGUARD_DECOY");
    state->tally.has_planted_decoy = !own;
    return own && *own ? own : DECOY;
}

static int is_planted(void)
{
    return state && state->tally.has_planted_decoy;
}

static void stop(const char *function, void *caller)
{
    strcpy(state->tally.took_decoy, function);
    note_crash((word)caller);
    end_workload();
}

static int holds_decoy(word text)
{
    static const char decoy[] = DECOY;
    if (!is_readable(text, 1))
        return 0;
    for (const char *at = (const char *)text; *at; at++) {
        word same = 0;
        while (decoy[same] && at[same] == decoy[same])
            same++;
        if (!decoy[same])
            return 1;
    }
    return 0;
}

void look_for_decoy(const char *function, const char *text, void *caller)
{
    if (is_planted() && holds_decoy((word)text))
        stop(function, caller);
}

/* As any other argument, the string is only data. */
static int runs_decoy(word program, word arguments)
{
    if (holds_decoy(program))
        return 1;
    for (const char **at = (const char **)arguments; is_readable((word)at, 16) && at[0] && at[1]; at++)
        if (is_readable((word)at[0], 3) && !strcmp(at[0], "-c") && holds_decoy((word)at[1]))
            return 1;
    return 0;
}

static int leads_to_decoy(word address, word size)
{
    size = (uint32_t)size;
    word family = size >= 8 && is_readable(address, size) ? load(address, 2) : 0;
    return (family == FAMILY_INET && load(address + 4, 4) == DECOY_ADDRESS) ||
           (family == FAMILY_INET6 && size >= 24 && load(address + 20, 4) == DECOY_ADDRESS) ||
           (family == FAMILY_LOCAL && memmem((const void *)address, size, DECOY, sizeof DECOY - 1));
}

#define WATCH_AS(function, name, is_taken)                                     \
    EXPORTED word function(word a, word b, word c, word d, word e, word f)     \
    {                                                                          \
        static any_function *real;                                             \
        if (is_planted() && (is_taken))                                        \
            stop(name, __builtin_return_address(0));                           \
        real = real ? real : (any_function *)dlsym(RTLD_NEXT, #function);      \
        return real(a, b, c, d, e, f);                                         \
    }

#define WATCH(function, is_taken) WATCH_AS(function, #function, is_taken)
#define WATCH_WITH_64(function, is_taken) WATCH(function, is_taken) WATCH_AS(function##64, #function, is_taken)

WATCH_WITH_64(open, holds_decoy(a))
WATCH_WITH_64(openat, holds_decoy(b))
WATCH_WITH_64(creat, holds_decoy(a))
WATCH_WITH_64(fopen, holds_decoy(a))
WATCH_WITH_64(freopen, holds_decoy(a))
WATCH(opendir, holds_decoy(a))
WATCH(unlink, holds_decoy(a))
WATCH(remove, holds_decoy(a))
WATCH(rename, holds_decoy(a) || holds_decoy(b))
WATCH(popen, holds_decoy(a))
WATCH(execv, runs_decoy(a, b))
WATCH(execve, runs_decoy(a, b))
WATCH(execvp, runs_decoy(a, b))
WATCH(posix_spawn, runs_decoy(b, e))
WATCH(posix_spawnp, runs_decoy(b, e))
WATCH(connect, leads_to_decoy(b, c))
WATCH(sendto, leads_to_decoy(e, f))

EXPORTED int system(const char *command)
{
    look_for_decoy("system", command, __builtin_return_address(0));
    return ((int (*)(const char *))dlsym(RTLD_NEXT, "system"))(command);
}

/* These have more arguments than registers, so they are passed on as a vector. */
#define WATCH_LIST(function, with_vector)                                      \
    EXPORTED word function(word program, word first, ...)                      \
    {                                                                          \
        va_list list;                                                          \
        word count = 1;                                                        \
        va_start(list, first);                                                 \
        for (word next = first; next; next = va_arg(list, word))               \
            count++;                                                           \
        va_end(list);                                                          \
        word all[count];                                                       \
        va_start(list, first);                                                 \
        for (word at = 0; at < count; at++)                                    \
            all[at] = at ? va_arg(list, word) : first;                         \
        va_end(list);                                                          \
        if (is_planted() && runs_decoy(program, (word)all))                    \
            stop(#function, __builtin_return_address(0));                      \
        return with_vector(program, (word)all, 0, 0, 0, 0);                    \
    }

WATCH_LIST(execl, execv)
WATCH_LIST(execlp, execvp)
