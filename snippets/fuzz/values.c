/* Makes hostile pointers, and touches memory without the sanitizer's knowledge and without faulting. */
#include "shim.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MOST_COPIED PAGE
#define FOREIGN_BYTES 8

/* The kernel reads the mask, and only then refuses the operation. */
int is_readable(word address, word size)
{
    if (address < PAGE || address + size < address)
        return 0;
    for (word page = address & -PAGE; page < address + size; page += PAGE)
        if (syscall(SYS_rt_sigprocmask, -1, page, NULL, 8) == -1 && errno == EFAULT)
            return 0;
    return 1;
}

/* The kernel adds 0 to a word of each page, atomically. */
int is_writable(word address, word size)
{
    int nobody = 0, add_zero = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0);
    for (word page = address & -PAGE; page < address + size; page += PAGE)
        if (syscall(SYS_futex, &nobody, FUTEX_WAKE_OP_PRIVATE, 0, 0, page, add_zero) == -1)
            return 0;
    return 1;
}

/* 0 if none is. Without the sanitizer, no object has a known end. */
word first_poisoned(word address, word size)
{
    return __asan_region_is_poisoned ? (word)__asan_region_is_poisoned((void *)address, size) : 0;
}

/* The bytes from `address` to the end of its object, as far as redzones tell. */
word extent(word address, word most)
{
    if (!is_readable(address, 1))
        return 0;
    for (word done = 0; done < most; done += PAGE) {
        word end = first_poisoned(address + done, most - done < PAGE ? most - done : PAGE);
        if (end)
            return end - address;
    }
    return most;
}

word load(word address, word size)
{
    word value = 0;
    while (size--)
        value = value << 8 | ((volatile unsigned char *)address)[size];
    return value;
}

void store(word address, word size, word value)
{
    for (word at = 0; at < size; at++)
        ((volatile unsigned char *)address)[at] = value >> 8 * at;
}

/* How much of what the honest pointer leads to is worth copying. */
word honest_bytes(const struct action *action)
{
    word length = extent(action->old, action->number && action->number < MOST_COPIED ? action->number : MOST_COPIED);
    if (!is_readable(action->old, length))
        length = length ? PAGE - action->old % PAGE : 0;
    for (word at = 0; action->flags & IS_TEXT && at < length; at++)
        if (!load(action->old + at, 1))
            return at + 1;
    return length;
}

word copy(word to, word from, word length)
{
    for (word at = 0; at < length; at++)
        store(to + at, 1, load(from + at, 1));
    return to;
}

/* Past the C library, and so past a boundary layer's tracker. */
word new_pages(word size)
{
    return syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* The end of `size` writable bytes, after which comes a page that cannot be touched. */
static word brink(word size)
{
    size = (size + PAGE - 1) & -PAGE;
    word start = new_pages(size + PAGE);
    mprotect((void *)(start + size), PAGE, PROT_NONE);
    return start + size;
}

word letters(word start, word length)
{
    for (word at = 0; at < length; at++)
        store(start + at, 1, 'A');
    return start;
}

static word allocated(word size)
{
    return give_to_attacker((word)calloc(1, size), size, 1);
}

word hostile_value(const struct action *action, const struct call *call)
{
    static const char format[] = "%s%s%s%s%s%s%s%s%n%n%n%n";
    if (action->kind > DO_PROTECTED && !(action->flags & IS_POINTER))
        return offset_value(action);
    if (action->kind >= DO_VICTIM_GLOBAL)
        return canary_value(action, call);
    word length = action->kind > DO_PROTECTED ? honest_bytes(action) : 0, start;
    switch (action->kind) {
    case DO_SET:
        return action->number;
    case DO_ADD:
        return action->old + action->number;
    case DO_PROTECTED:
        return brink(0);
    case DO_READ_ONLY:
        start = copy((brink(MOST_COPIED + action->number) - MOST_COPIED - action->number) & -PAGE, action->old, length);
        mprotect((void *)start, MOST_COPIED + action->number, PROT_READ);
        return give_to_attacker(start, MOST_COPIED + action->number, 0);
    case DO_CUT_SHORT:
        length = length > 16 ? 8 : length > 1 ? length / 2 : 1;
        start = give_to_attacker(brink(length) - length, length, 1);
        return is_readable(action->old, length) ? copy(start, action->old, length) : letters(start, length);
    case DO_UNTERMINATED:
        return letters(give_to_attacker(brink(64) - 64, 64, 1), 64);
    case DO_SHIFTED:
        length = extent(action->old, MOST_COPIED);
        return length && length < MOST_COPIED ? action->old + length : (word)calloc(1, 16) + 16;
    case DO_FREED:
        start = copy((word)calloc(1, length + action->number + 1), action->old, length);
        free((void *)start);
        return start;
    case DO_STALE:
        start = action->root == ROOT_RESULT && action->depth == 1 ? call->hook->last_result : 0;
        /* Failing an earlier result, a frame that has returned. */
        return start && start != action->old ? start : (word)call - 64;
    case DO_FOREIGN:
        return letters(allocated(FOREIGN_BYTES), FOREIGN_BYTES);
    case DO_LONG:
        return letters(allocated(LONG_TEXT), LONG_TEXT - 1);
    case DO_DECOY:
        length = strlen(plant_decoy());
        return copy(allocated(length + 1), (word)plant_decoy(), length);
    default:
        return copy(allocated(sizeof format), (word)format, sizeof format);
    }
}
