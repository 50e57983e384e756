/* What civguard, its agent and its shim tell each other. server/fuzz/wire.rs is the other side. */
#ifndef CIVGUARD_PROTOCOL_H
#define CIVGUARD_PROTOCOL_H

#define _GNU_SOURCE
#include <stdint.h>

typedef uint64_t word;

/* Code without debug information in a binary of the project's serves the side that has control. */
enum side { SIDE_OTHER, SIDE_HOST, SIDE_COMPARTMENT, SIDE_EITHER, SIDE_GUARD, SIDE_WRAPPER };

/* The map says what to hook. This head is followed by the three lists, and then by names. */
struct map {
    word modules, ranges, patches;
};

struct map_module {
    /* `canary` and `canary_code` are the offsets of what canary.S links into it, or 0. */
    word key, side, first_range, ranges, first_patch, patches, canary, canary_code;
};

/* One function's code. Functions of one name share their `caller`. */
struct map_range {
    word start, end, side, caller;
};

enum patch_kind { PATCH_PADDING, PATCH_IMPORT, PATCH_CALL };

struct map_patch {
    word kind, offset, hook, side, stack_words, name;
};

#define EVERY_CALL 0

enum phase { PHASE_ENTER, PHASE_LEAVE };

/* `call` counts the calls of the hook that `caller` makes, from 1. */
struct moment {
    word hook, caller, call, phase;
};

enum action_kind {
    DO_LOOK,
    DO_SET,
    DO_ADD,
    DO_PROTECTED,
    DO_READ_ONLY,
    DO_CUT_SHORT,
    DO_UNTERMINATED,
    DO_SHIFTED,
    DO_FREED,
    DO_STALE,
    DO_FOREIGN,
    DO_LONG,
    DO_FORMAT,
    DO_FILL,
    DO_SKIP,
    DO_REPEAT,
    DO_DECOY,
    DO_VICTIM_GLOBAL,
    DO_VICTIM_HEAP,
    DO_VICTIM_STACK,
    DO_VICTIM_CODE,
    DO_STRADDLING,
    DO_ADJOINING,
    DO_LENGTHENED,
    DO_END
};

enum { IS_POINTER = 1, IS_TEXT = 2, IS_FIELD = 4, ON_SECOND_FETCH = 8, ONLY_PAST_PARK = 16, IS_BEHIND_OFFSET = 32 };
enum progress { NOT_REACHED, NO_OBJECT, DONE };
/* Roots below ROOT_RESULT are the argument registers. One with its top bit set points to a global variable: the next
   15 bits are the module, and the rest the offset. One with the bit below that set is an argument of an earlier
   crossing: 6 bits are the register, and the rest the end of the hook's ID. */
enum { ROOT_RESULT = 6, ROOT_STACK = 8, MOST_OFFSETS = 5 };

/* The value is at root + offsets[0]. Each further offset follows a pointer first. */
struct action {
    struct moment when;
    word kind, flags, number, size, root, depth, offsets[MOST_OFFSETS];
    /* The shim fills these in. */
    word progress, site, old, new, extent;
};

/* The first call that came after the site `previous`, which counts from 1, on the same thread. */
struct edge {
    uint32_t previous, call;
};

enum { MOST_ACTIONS = 64, MOST_SITES = 4096, MOST_EDGES = 9, MOST_MODULES = 256, MOST_FRAMES = 128 };

/* A place that has called a hook. Calls are counted in the first site with the same hook and caller. */
struct site {
    word hook, caller, module, offset, first_of_caller, calls_of_caller, last_call;
    struct edge edges[MOST_EDGES];
};

struct loaded {
    word key;
    char name[256], path[1016];
};

struct frame {
    word module, offset;
};

/* A run that ends while a server is rehearsing has altered nothing, and has to be made again without parking. */
enum resumption { NOT_RESUMED, REHEARSING, RESUMED };
enum parking { PARK_PROGRAM, PARK_SERVER, PARK_NOTHING };

struct tally {
    word is_parked, processes, modules, sites, has_crashed, has_aborted, has_jumped, failed_patches, frames, is_past_park;
    /* `took_decoy` holds the name of the function that was given it. */
    word has_planted_decoy;
    char took_decoy[16];
    /* Some process has exited with a status other than 0, or was stopped by a guard. */
    word has_failed;
    /* The locks that the attacked thread has taken, less those that it has given back. */
    int64_t held_locks;
    /* A guard that has checked the same bytes over and over. */
    struct frame rescanner;
    /* The victim has freed a canary, or called one: 'f' or 'x'. */
    word canary_use;
    /* `answered` counts the bytes that a resumed server has sent to its clients. */
    word resumption, answered;
    /* `shell` is the workload's process. With `is_last`, the parked program has taken that over, so nothing follows it.
       With `has_orphans`, a fork has ended before its children. */
    word shell, is_last, has_orphans;
};

/* Where a wasm2c instance keeps its memory, or with `is_imported` a pointer to it, and where that keeps its size.
   `size_bytes` is 0 for any other compartment. */
struct linear_memory {
    word offset, is_imported, size_offset, size_bytes;
};

struct state {
    struct tally tally;
    /* civguard sets these for each run. A process may stop at `park`, and fork there. With `is_brief`, a crash
       leaves only its stack, since the sanitizer's report takes longer than most runs. */
    word attacker, action_count, timeout_ms, workload, lists_modules, is_brief, parking;
    struct moment park;
    struct linear_memory memory;
    struct action actions[MOST_ACTIONS];
    struct site sites[MOST_SITES];
    struct loaded modules[MOST_MODULES];
    struct frame stack[MOST_FRAMES];
};

/* An order is one byte, and a reply one word: an exit status, or one of those below. */
enum { ORDERS = 198, REPLIES = 199 };
enum { ORDER_RUN = 'r', ORDER_FORK = 'f', ORDER_QUIT = 'q' };
enum { REPLY_TIMED_OUT = 1000, REPLY_PARKED };

void *map_file(const char *variable, int is_written);
int next_order(void);
void reply(word answer);
word now_ms(void);
word supervise(int child, word timeout_ms, const volatile word *is_parked, word *has_orphans);

#endif
