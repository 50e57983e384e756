/* The functions that a thread is in, as stack.c keeps them and tracer.c reads them. */
#include <stdint.h>

typedef uint64_t word;

/* As the first argument of gettid, it says that the second is the address of the thread's stack. */
#define ANNOUNCEMENT 0x6369766775617264
/* What deeper calls do is put down to the last of these. */
#define MOST_DEPTH 192

struct stack {
    word depth;
    struct activation {
        /* `serial` tells one call of a function from the next. */
        word function, caller, frame, serial;
    } calls[MOST_DEPTH];
};
