
/* ---- Blocks that the host has seen ----
 *
 * A library can free a block that the host still points into. If the host then
 * got that memory from malloc, the pointer would lead to its own data. So such a
 * block is parked when it is freed, and only a library gets it again.
 * A sanitizer keeps freed blocks aside itself, and reports their use.
 */
#ifndef CIVGUARD_SANITIZED
extern size_t civguard_allocated_size(const void *) __asm__("malloc_usable_size");

#define CIVGUARD_LARGE (32 * CIVGUARD_PAGE)

/* Whether `memory` is the start of a block that must not go back to malloc. The lock is held. */
CIVGUARD_QUIET int civguard_is_kept(const void *memory)
{
    const struct civguard_span *block = civguard_exactly(&civguard_all.blocks, (uintptr_t)memory);

    return block && ((block->kind == CIVGUARD_HEAP && block->is_seen) || block->kind == CIVGUARD_PARKED);
}

/* Takes the place of free for such a block, and bears a second free of it. */
CIVGUARD_QUIET int civguard_park(void *memory)
{
    uintptr_t start = (uintptr_t)memory, page = start + -start % CIVGUARD_PAGE;
    struct civguard_span *block;
    size_t size;
    unsigned power;
    int is_kept, saved = errno;

    civguard_lock();
    if ((is_kept = civguard_is_kept(memory)) && (block = civguard_exactly(&civguard_all.blocks, start))->kind == CIVGUARD_HEAP) {
        size = civguard_allocated_size(memory), power = civguard_size_class(size);
        civguard_all.parked_classes |= (size_t)1 << power | (size_t)1 << civguard_size_class(block->size);
        power -= size < (size_t)1 << power;
        civguard_forget(memory, size);
        block = civguard_insert(&civguard_all.blocks, start, size, CIVGUARD_PARKED, 0);
        block->next = civguard_all.parked[power], civguard_all.parked[power] = block;
        if (size >= CIVGUARD_LARGE) /* MADV_DONTNEED */
            civguard_syscall(SYS_madvise, page, (start + size - page) / CIVGUARD_PAGE * CIVGUARD_PAGE, 4L);
    }
    civguard_unlock();
    errno = saved;
    return is_kept;
}

/* Once a class has had a parked block, a library's new ones are rounded up, so that they can later serve any request of it. */
CIVGUARD_QUIET size_t civguard_room(size_t size)
{
    unsigned power = civguard_size_class(size);

    return civguard_all.parked_classes >> power & 1 && size < (size_t)1 << power ? (size_t)1 << power : size;
}

/* A parked block for a library that asks for `size` bytes. Else NULL, and `room` is how much to allocate. */
CIVGUARD_QUIET void *civguard_unpark(size_t size, size_t alignment, size_t *room, const void *caller)
{
    struct civguard_span *block, **link;
    unsigned power;
    void *memory = 0;

    *room = size;
    if (civguard_own.is_allocating || !__atomic_load_n(&civguard_all.parked_classes, __ATOMIC_RELAXED))
        return 0;
    civguard_lock();
    if (size <= (size_t)1 << (power = civguard_size_class(size)) && (civguard_own.inside || civguard_code_at(caller))) {
        *room = civguard_room(size);
        for (link = &civguard_all.parked[power]; (block = *link) && block->start & (alignment - 1);)
            link = &block->next;
        if (block) {
            *link = block->next, memory = (void *)block->start;
            civguard_remove(&civguard_all.blocks, block);
        }
    }
    civguard_unlock();
    return memory;
}
#endif
