/* The buffers that the shim makes stand for the attacker's own memory, though the project's isolation knows nothing
   of them. So the shim answers for them, or a check of ownership would refuse them all and hide what they do. */
#include "shim.h"

#define MOST_BUFFERS 64

static struct buffer {
    word start, size;
    int can_write;
} buffers[MOST_BUFFERS];
static word count;

word give_to_attacker(word start, word size, int can_write)
{
    buffers[NEXT(count) % MOST_BUFFERS] = (struct buffer){start, size, can_write};
    return start;
}

/* `call` is of civguard.h's primitive. Returns 0 for an address that the project has to answer for. */
int answer_for_attacker(struct call *call)
{
    word at = call->registers[0], access = (unsigned char)call->registers[1];
    for (const struct buffer *it = buffers; it < buffers + MOST_BUFFERS; it++) {
        if (at - it->start < it->size) {
            int is_allowed = access == 'r' || (access == 'w' && it->can_write);
            call->registers[ROOT_RESULT] = is_allowed ? it->start + it->size - at : 0;
            return 1;
        }
    }
    return 0;
}
