/* Stops a process that opens or runs the decoy string. Nothing would crash, yet the attacker has chosen the path. */
#include "shim.h"

#include <dlfcn.h>
#include <string.h>

/* The wrappers take no type from the C library's headers, and pass on the words that any of these can have. */
typedef word any_function(word, word, word, word, word, word);

static void look_for_decoy(const char *function, word path, void *caller)
{
    static const char decoy[] = DECOY;
    if (!state || !state->tally.has_planted_decoy || !is_readable(path, 1))
        return;
    for (const char *text = (const char *)path; *text; text++) {
        word same = 0;
        while (decoy[same] && text[same] == decoy[same])
            same++;
        if (!decoy[same]) {
            strcpy((char *)&state->tally.took_decoy, function);
            note_crash((word)caller);
            end_workload();
        }
    }
}

#define WATCH(function, name, path)                                            \
    EXPORTED word function(word a, word b, word c, word d, word e, word f)     \
    {                                                                          \
        static any_function *real;                                             \
        look_for_decoy(name, path, __builtin_return_address(0));               \
        real = real ? real : (any_function *)dlsym(RTLD_NEXT, #function);      \
        return real(a, b, c, d, e, f);                                         \
    }

#define WATCH_WITH_64(function, path) WATCH(function, #function, path) WATCH(function##64, #function, path)

/* A name has at most seven letters. */
WATCH_WITH_64(open, a)
WATCH_WITH_64(openat, b)
WATCH_WITH_64(fopen, a)
WATCH(unlink, "unlink", a)
WATCH(system, "system", a)
WATCH(popen, "popen", a)
WATCH(execv, "execv", a)
WATCH(execve, "execve", a)
WATCH(execvp, "execvp", a)
