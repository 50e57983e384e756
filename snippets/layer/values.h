
/* ---- Checks of what arrives ----
 *
 * Each returns non-zero for a value that keeps its contract. Those that take a
 * variable's address put the host's copy there.
 */

enum {
    CIVGUARD_OR_NULL = 1,
    CIVGUARD_WRITABLE = 2,
    /* The host frees it. */
    CIVGUARD_FREED = 4,
    /* The host gets no copy. */
    CIVGUARD_IN_PLACE = 8,
    /* It is a `void *`, and can be a context of the host's. */
    CIVGUARD_OR_CONTEXT = 16,
    /* It is the result of a call, and its copy follows later changes. */
    CIVGUARD_RETURNED = 32,
    /* A vector has an even number of strings. */
    CIVGUARD_PAIRED = 64
};

/* A compartment, and how the checks name it. */
struct civguard_side {
    struct civguard_compartment *compartment;
    struct civguard_owner owner;
    int mode;
};

#define civguard_mode(side, flags) ((side)->mode | ((flags) & CIVGUARD_IN_PLACE ? CIVGUARD_SEEN : 0))

CIVGUARD_QUIET uintptr_t civguard_load(const volatile void *variable)
{
    uintptr_t value;

    civguard_copy(&value, (uintptr_t)variable, sizeof value);
    return value;
}

/* The variable has the value that it had before the call. */
#define civguard_is_unchanged(call, variable) civguard_is_same(civguard_before(call, &(variable)), &(variable), sizeof(variable))
/* That value. */
#define civguard_old(call, variable) (*(const __typeof__(variable) *)civguard_before(call, &(variable)))

/* For a guard in a callback: the pointer that the host had in a field before the call, which no other thread can change. */
#define CIVGUARD_BEFORE(field) civguard_pointer_before(&(field))

CIVGUARD_QUIET void *civguard_pointer_before(const volatile void *field)
{
    const void *before = civguard_own.callback ? civguard_before(civguard_own.callback->lender, field) : 0;

    return (void *)civguard_load(before ? before : field);
}

CIVGUARD_QUIET int civguard_is_same(const void *before, const volatile void *variable, size_t size)
{
    while (before && size > 0 && ((civguard_bytes)before)[size - 1] == ((civguard_bytes)variable)[size - 1])
        size--;
    return size == 0;
}

/* `taker` is the callback that it must have been given for, or 0. */
CIVGUARD_QUIET int civguard_is_context(const struct civguard_side *side, const volatile void *pointer, uintptr_t taker, int flags)
{
    if (!pointer && (flags & CIVGUARD_OR_NULL || !taker))
        return flags & CIVGUARD_OR_NULL;
    return civguard_was_given(side->compartment, (uintptr_t)pointer, 0, CIVGUARD_AS_CONTEXT, taker);
}

CIVGUARD_QUIET int civguard_is_given(const struct civguard_side *side, const volatile void *pointer, size_t size, int flags)
{
    return pointer ? civguard_was_given(side->compartment, (uintptr_t)pointer, size, CIVGUARD_AS_OBJECT, 0) : flags & CIVGUARD_OR_NULL;
}

/* For integers of any mix of width and signedness. A product of a negative or a huge one is huge. */
#define civguard_is_at_most(a, b) civguard_at_most(CIVGUARD_NUMBER(a), CIVGUARD_NUMBER(b))
#define civguard_times(a, b) civguard_product(CIVGUARD_WIDE(a), CIVGUARD_WIDE(b))

CIVGUARD_QUIET size_t civguard_product(civguard_wide a, civguard_wide b)
{
    size_t product;

    return __builtin_mul_overflow(a, b, &product) ? (size_t)-1 : product;
}

#define civguard_is_array(side, pointer, count, size, flags) civguard_has_room(side, pointer, CIVGUARD_WIDE(count), size, flags)

CIVGUARD_QUIET int civguard_has_room(const struct civguard_side *side, const volatile void *pointer, civguard_wide count, size_t size, int flags)
{
    uintptr_t at = (uintptr_t)pointer;

    if (!at)
        return flags & CIVGUARD_OR_NULL || count == 0;
    if (flags & CIVGUARD_FREED && !civguard_owned(at, 'f', &side->owner))
        return 0;
    return civguard_owned_array(at, count, size, flags & CIVGUARD_WRITABLE ? 'w' : 'r', side->owner)
        || (flags & CIVGUARD_OR_CONTEXT && count == 1 && civguard_is_context(side, pointer, 0, 0));
}

CIVGUARD_QUIET int civguard_is_code(const struct civguard_side *side, uintptr_t at, int flags)
{
    return at ? civguard_owned(at, 'x', &side->owner) != 0 : flags & CIVGUARD_OR_NULL;
}

/* A cursor has moved on by no more than its count has gone down. */
#define civguard_has_advanced(call, next, left)                                                                     \
    ((civguard_is_unchanged(call, next) && civguard_is_unchanged(call, left))                                       \
     || (civguard_is_at_most(0, left) && civguard_is_at_most(left, civguard_old(call, left))                        \
         && ((uintptr_t)(next) - (uintptr_t)civguard_old(call, next)) / sizeof(*(next)) <= (uintptr_t)(civguard_old(call, left) - (left))))

/* Returns what the host gets for the string at `at`, or 0 to refuse it. */
CIVGUARD_QUIET uintptr_t civguard_accept_string(const struct civguard_side *side, uintptr_t at, int flags)
{
    size_t length = 0, run, part;
    uintptr_t copy;

    if (!(flags & (CIVGUARD_FREED | CIVGUARD_IN_PLACE | CIVGUARD_RETURNED)) && (copy = civguard_copy_again(side->compartment, at)))
        return copy;
    do {
        if (!(run = civguard_measure_own(side->compartment, at + length, 'r', civguard_mode(side, flags))))
            return flags & CIVGUARD_OR_CONTEXT && civguard_is_context(side, (const void *)at, 0, 0) ? at : 0;
        length += part = civguard_scan(at + length, run);
    } while (part == run);
    if (flags & CIVGUARD_FREED && !(flags & CIVGUARD_IN_PLACE))
        return civguard_copy_to_free(side->compartment, at, length);
    if (flags & CIVGUARD_FREED && !civguard_owned(at, 'f', &side->owner))
        return 0;
    copy = flags & CIVGUARD_IN_PLACE ? at : civguard_copy_text(side->compartment, at, length, flags & CIVGUARD_WRITABLE);
    if (copy == at && flags & CIVGUARD_WRITABLE && flags & CIVGUARD_IN_PLACE && !civguard_has_room(side, (const void *)at, length + 1, 1, CIVGUARD_WRITABLE))
        return 0;
    if (copy && copy != at && flags & CIVGUARD_RETURNED) {
        civguard_follow(at, length, flags & CIVGUARD_WRITABLE);
        if (!(flags & CIVGUARD_WRITABLE))
            civguard_copy_rest(side->compartment, at + length);
    }
    return copy;
}

CIVGUARD_QUIET int civguard_take_string(const struct civguard_side *side, const volatile void *variable, int flags)
{
    uintptr_t at = civguard_load(variable), copy = at ? civguard_accept_string(side, at, flags) : 0;

    if (copy && copy != at)
        __builtin_memcpy((void *)variable, &copy, sizeof copy);
    return copy || (!at && flags & CIVGUARD_OR_NULL);
}

/* Strings up to a NULL. */
CIVGUARD_QUIET int civguard_take_strings(const struct civguard_side *side, const volatile void *variable, int flags)
{
    uintptr_t at = civguard_load(variable), *copy, string;
    size_t count = 0, index, room = 0, run;

    if (!at)
        return flags & CIVGUARD_OR_NULL;
    for (;; count++, room -= sizeof at) {
        while (room < sizeof at && (run = civguard_measure_own(side->compartment, at + count * sizeof at + room, 'r', civguard_mode(side, flags))))
            room += run;
        if (room < sizeof at)
            return 0;
        if (!civguard_load((const uintptr_t *)at + count))
            break;
    }
    if (flags & CIVGUARD_PAIRED && count % 2)
        return 0;
    civguard_lock();
    copy = (uintptr_t *)(flags & CIVGUARD_IN_PLACE ? at : civguard_place_copy(side->compartment, at, (count + 1) * sizeof at, CIVGUARD_VECTOR_COPY, 1));
    civguard_unlock();
    for (index = 0; copy && index < count; index++) {
        string = civguard_load((const uintptr_t *)at + index);
        if (!string || !(string = civguard_accept_string(side, string, flags & (CIVGUARD_WRITABLE | CIVGUARD_IN_PLACE))))
            return 0;
        /* The host's own vector is left as it is. */
        if ((uintptr_t)copy != at)
            copy[index] = string;
    }
    if (copy && (uintptr_t)copy != at) {
        copy[count] = 0;
        __builtin_memcpy((void *)variable, &copy, sizeof copy);
    }
    return copy != 0;
}

#ifdef __cplusplus
}
#endif

#endif
