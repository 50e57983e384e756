
/* ---- The host's copies of strings and vectors ----
 *
 * A library can move a string's end after it was checked, so the host gets a
 * copy. Each block has one copy, in which a string lies at the same offset. It
 * therefore lasts as long as the original, one address always gives the same
 * copy, and distances between pointers hold. A copy's last bytes are zeros.
 */

#define CIVGUARD_PADDING (2 * sizeof(void *))
#define CIVGUARD_SHORT 256

/* How many of `most` bytes come before a NUL. */
CIVGUARD_QUIET size_t civguard_scan(uintptr_t at, size_t most)
{
#ifdef CIVGUARD_SANITIZED
    size_t length = 0;

    while (length < most && ((civguard_bytes)at)[length])
        length++;
    return length;
#else
    const char *end = (const char *)__builtin_memchr((const void *)at, 0, most);

    return end ? (uintptr_t)end - at : most;
#endif
}

/* The lock is held. */
CIVGUARD_QUIET struct civguard_span *civguard_new_copy(size_t size, int kind)
{
    unsigned power = civguard_size_class(size + CIVGUARD_PADDING);
    struct civguard_span **list = &civguard_all.spare_copies[kind - CIVGUARD_TEXT_COPY][power], *copy = *list;
    int saved = errno;
    void *memory;

    if (copy) {
        *list = copy->next;
        return copy;
    }
    civguard_own.is_allocating++;
    memory = __builtin_calloc(1, (size_t)1 << power);
    civguard_own.is_allocating--;
    if (!memory)
        civguard_fail("The boundary layer is out of memory.");
    if (civguard_ignore_leak)
        civguard_ignore_leak(memory);
    errno = saved;
    return civguard_insert(&civguard_all.copies, (uintptr_t)memory, (size_t)1 << power, kind, 0);
}

/* Where the host's copy of so many bytes goes. That is `at` itself for its own memory, and for a constant text unless
 * that `is_written`. The lock is held. */
CIVGUARD_QUIET uintptr_t civguard_place_copy(const struct civguard_compartment *compartment, uintptr_t at, size_t size,
                                             int kind, int is_written)
{
    struct civguard_span *block = civguard_around(&civguard_all.blocks, at), *copy, **known;
    int may_stay = !is_written && kind == CIVGUARD_TEXT_COPY;
    size_t step = kind == CIVGUARD_VECTOR_COPY ? sizeof at : 1;

    if (!block || (block->kind == CIVGUARD_PUBLIC && size > block->size - (at - block->start))) {
        if (civguard_own.callback && civguard_in_frames(compartment, at)) {
            copy = civguard_new_copy(size, kind);
            copy->thread = &civguard_own, copy->digest = civguard_own.callback->stack;
            copy->next = civguard_own.temporaries;
            return (civguard_own.temporaries = copy)->start;
        }
        if (civguard_around(&civguard_all.copies, at) || civguard_in_loans(compartment, at, 'r'))
            return at;
        civguard_add_block(at, size, CIVGUARD_PUBLIC, 0);
        block = civguard_exactly(&civguard_all.blocks, at);
    }
    if (may_stay && (block->kind == CIVGUARD_CONSTANT || block->kind == CIVGUARD_CODE))
        return at;
    if (size > block->size - (at - block->start))
        return 0;
    if (!*(known = &block->copies[kind - CIVGUARD_TEXT_COPY]))
        (*known = civguard_new_copy(block->size + step, kind))->original = block;
    return (*known)->start + (at - block->start + step - 1) / step * step;
}

/* Gives up the copies that were made for the callback at `stack`, and for any that a longjmp has left. */
CIVGUARD_QUIET void civguard_release(uintptr_t stack)
{
    struct civguard_span *copy;

    while ((copy = civguard_own.temporaries) && copy->digest <= stack) {
        civguard_lock();
        civguard_own.temporaries = copy->next;
        civguard_spare(copy);
        civguard_unlock();
    }
}

/* The host's copy of `size` bytes at `at`. 0 if they span several blocks. */
CIVGUARD_QUIET uintptr_t civguard_copy_bytes(const struct civguard_compartment *compartment, uintptr_t at, size_t size, int is_written)
{
    uintptr_t copy;

    civguard_lock();
    if ((copy = civguard_place_copy(compartment, at, size, CIVGUARD_TEXT_COPY, is_written)) && copy != at)
        civguard_move((void *)copy, at, size);
    civguard_unlock();
    return copy;
}

/* The same for `length` characters, which get their NUL whatever the library has put there meanwhile. */
CIVGUARD_QUIET uintptr_t civguard_copy_text(const struct civguard_compartment *compartment, uintptr_t at, size_t length, int is_written)
{
    uintptr_t copy = civguard_copy_bytes(compartment, at, length + 1, is_written);

    if (copy && copy != at)
        ((char *)copy)[length] = 0;
    return copy;
}

/* A short way for most strings: those in a heap block that has a copy already. 0 for any other. */
CIVGUARD_QUIET uintptr_t civguard_copy_again(const struct civguard_compartment *compartment, uintptr_t at)
{
    const struct civguard_span *block;
    uintptr_t copy = 0;
    size_t room, length;

    civguard_lock();
    block = civguard_around(&civguard_all.blocks, at);
    if (block && block->kind == CIVGUARD_HEAP && block->owner == compartment && block->copies[0]) {
        room = block->size - (at - block->start);
        if ((length = civguard_scan(at, room)) < room) {
            copy = block->copies[0]->start + (at - block->start);
            civguard_move((void *)copy, at, length);
            ((char *)copy)[length] = 0;
        }
    }
    civguard_unlock();
    return copy;
}

/* A host may read on past a string's NUL, as in a list of names. */
CIVGUARD_QUIET void civguard_copy_rest(const struct civguard_compartment *compartment, uintptr_t end)
{
    const struct civguard_span *block;
    size_t size;

    civguard_lock();
    if ((block = civguard_around(&civguard_all.blocks, end)) && (size = civguard_in_block(block, end, 'r')) > 1)
        civguard_copy_bytes(compartment, end + 1, size <= CIVGUARD_PAGE ? size - 1 : CIVGUARD_PAGE, 1);
    civguard_unlock();
}

/* A copy that the host can free, whatever the original is. It is never used again for another string. */
CIVGUARD_QUIET uintptr_t civguard_copy_to_free(struct civguard_compartment *compartment, uintptr_t at, size_t length)
{
    struct civguard_span *block;
    uintptr_t copy;

    civguard_lock();
    block = civguard_exactly(&civguard_all.blocks, at);
    if (block && block->kind == CIVGUARD_HEAP && !(block->copies[0] && block->copies[0]->is_hosts) && (copy = civguard_copy_text(compartment, at, length, 1))) {
        block->copies[0]->is_hosts = 1;
    } else {
        copy = civguard_new_copy(length + 1, CIVGUARD_TEXT_COPY)->start;
        civguard_move((void *)copy, at, length);
        ((char *)copy)[length] = 0;
    }
    civguard_unlock();
    return copy;
}

/* Either side may go on writing to a string that was returned, as a library does to its last error. */
CIVGUARD_QUIET void civguard_follow(uintptr_t at, size_t length, int is_written)
{
    struct civguard_recent *recent = civguard_own.recent, *end = recent + CIVGUARD_MOST_RECENT;

    while (recent < end && recent->at != at)
        recent++;
    if (recent == end)
        recent = &civguard_own.recent[civguard_own.recent_count++ % CIVGUARD_MOST_RECENT];
    recent->at = length < CIVGUARD_SHORT ? at : 0;
    recent->length = length, recent->digest = civguard_digest(at, length), recent->is_written = is_written;
}

/* Passes on what the side that has had control has changed in those strings. */
CIVGUARD_QUIET void civguard_exchange(int is_hosts_turn)
{
    struct civguard_recent *recent;
    const struct civguard_span *block;
    uintptr_t copy, digest;
    size_t most, length;

    for (recent = civguard_own.recent; recent < civguard_own.recent + CIVGUARD_MOST_RECENT; recent++) {
        if (!recent->at || !(is_hosts_turn || recent->is_written))
            continue;
        civguard_lock();
        block = civguard_around(&civguard_all.blocks, recent->at);
        most = block && block->copies[0] ? civguard_in_block(block, recent->at, is_hosts_turn ? 'r' : 'w') : 0;
        most = most < CIVGUARD_SHORT ? most : CIVGUARD_SHORT;
        if (most <= recent->length) {
            recent->at = 0;
        } else if (!is_hosts_turn) {
            copy = block->copies[0]->start + (recent->at - block->start);
            if ((digest = civguard_digest(copy, recent->length)) != recent->digest)
                civguard_move((void *)recent->at, copy, recent->length), recent->digest = digest;
        } else if (civguard_digest(recent->at, recent->length) != recent->digest || ((civguard_bytes)recent->at)[recent->length]) {
            if ((length = civguard_scan(recent->at, most)) < most && civguard_copy_text(block->owner, recent->at, length, 1))
                recent->length = length, recent->digest = civguard_digest(recent->at, length);
        }
        civguard_unlock();
    }
}

/* Puts the library's own pointer in the place of a copy that the host hands back, unless the host has changed that. */
CIVGUARD_QUIET void civguard_restore(void *variable)
{
    struct civguard_span *copy, *block;
    uintptr_t at, offset;

    __builtin_memcpy(&at, variable, sizeof at);
    if (!__atomic_load_n(&civguard_all.copies.root, __ATOMIC_RELAXED))
        return;
    civguard_lock();
    if ((copy = civguard_around(&civguard_all.copies, at)) && (block = copy->original) && (offset = at - copy->start) < block->size) {
        civguard_bytes own = (civguard_bytes)at, theirs = (civguard_bytes)(block->start + offset);
        size_t most = copy->kind == CIVGUARD_TEXT_COPY ? civguard_in_block(block, block->start + offset, 'r') : 0, same = 0;

        while (same < most && own[same] == theirs[same] && own[same])
            same++;
        if (same == most || own[same] == theirs[same])
            at = block->start + offset, copy->is_hosts = 0;
    }
    civguard_unlock();
    __builtin_memcpy(variable, &at, sizeof at);
}
