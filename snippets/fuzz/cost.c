/* Notices a guard whose cost grows with the square of the data: at each step through a buffer it checks all the rest. */
#include "shim.h"

#define WATCHED 64
/* So many checks in a row that start further on and end alike are no accident. */
#define MOST_REPEATS 3
/* A buffer that is used up in large pieces may be checked before each, since that takes only a probe for each page. */
#define SMALL_STEP 8

static struct scan {
    word guard, start, end, repeats;
} last_scans[WATCHED];

/* `call` is of an oracle that has passed its value. Each count or size takes two registers. */
void note_scan(const struct call *call, struct place from)
{
    word start = call->registers[0], end = start, count = call->registers[1];
    int is_string = call->hook->id == id_of("civguard_string") || call->hook->id == id_of("civguard_owned_string") ||
                    call->hook->id == id_of("civguard_owned_copy");
    if (is_string)
        while (end - start < count && load(end, 1))
            end++;
    else if (call->hook->id == id_of("civguard_array") || call->hook->id == id_of("civguard_owned_array"))
        end += count * call->registers[3];
    struct scan *last = &last_scans[from.offset % WATCHED];
    int is_repeat = last->guard == from.offset && last->end == end && last->start < start && start < end &&
                    (is_string || start - last->start <= SMALL_STEP);
    *last = (struct scan){from.offset, start, end, is_repeat ? last->repeats + 1 : 0};
    if (last->repeats == MOST_REPEATS)
        state->tally.rescanner = (struct frame){from.module, from.offset};
}
