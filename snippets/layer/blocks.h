
/* ---- The libraries' heap blocks and mappings ---- */

#define CIVGUARD_MOST_SAVED 4
#define CIVGUARD_MOST_LOANS 8

/* Memory of the host's that the library can write, as it was before the call and as a callback found it. */
struct civguard_saved {
    uintptr_t start;
    size_t size;
    unsigned char *before, *found;
};

#if defined(__GLIBC__) && !defined(__UCLIBC__)
#define CIVGUARD_KNOWS_STREAMS
struct civguard_stream {
    FILE file;
    uintptr_t methods;
};
#endif

/* One call into a library. It lies on the wrapper's stack. */
struct civguard_call {
    struct civguard_compartment *compartment;
    struct civguard_call *outer;
    /* The library's frames lie below this address. */
    uintptr_t stack;
    unsigned saved_count, loan_count, stream_count;
    struct civguard_saved saved[CIVGUARD_MOST_SAVED];
    uintptr_t loans[CIVGUARD_MOST_LOANS];
#ifdef CIVGUARD_KNOWS_STREAMS
    uintptr_t streams[CIVGUARD_MOST_STREAMS];
    struct civguard_stream stream_states[CIVGUARD_MOST_STREAMS];
#endif
};

/* One call of a callback. The library's frames lie between `stack` and its call's. */
struct civguard_callback {
    /* `lender` is the innermost call that has had a wrapper. One through a pointer of the library's has none. */
    struct civguard_call *call, *lender;
    struct civguard_callback *outer;
    uintptr_t stack, function;
    int is_crossing;
};

CIVGUARD_QUIET unsigned civguard_size_class(size_t size)
{
    unsigned power = 4;

    while (power < CIVGUARD_SIZE_CLASSES - 1 && ((size_t)1 << power) < size)
        power++;
    return power;
}

/* A copy is never freed, only used again for another of its kind. So a host that holds on to one reads nothing of its own. */
CIVGUARD_QUIET void civguard_spare(struct civguard_span *copy)
{
    struct civguard_span **list = &civguard_all.spare_copies[copy->kind - CIVGUARD_TEXT_COPY][civguard_size_class(copy->size)];

    copy->original = 0, copy->thread = 0;
    if (!copy->is_hosts)
        copy->next = *list, *list = copy;
}

CIVGUARD_QUIET void civguard_drop_copies(struct civguard_span *block)
{
    int kind;

    for (kind = 0; kind < 2; block->copies[kind++] = 0)
        if (block->copies[kind])
            civguard_spare(block->copies[kind]);
}

/* Takes a range out of the blocks. A mapping can keep its two ends. */
CIVGUARD_QUIET void civguard_cut(uintptr_t start, uintptr_t size)
{
    uintptr_t end = start + (size ? size : 1);
    struct civguard_span *block;

    while ((block = civguard_floor(&civguard_all.blocks, end - 1)) && (block->start >= start || start - block->start < block->size)) {
        if (block->kind == CIVGUARD_MAPPING && block->start + block->size > end)
            civguard_insert(&civguard_all.blocks, end, block->start + block->size - end, block->kind, block->owner);
        if (block->start >= start)
            civguard_drop_copies(block), civguard_remove(&civguard_all.blocks, block);
        else
            block->size = start - block->start;
    }
}

CIVGUARD_QUIET void civguard_add_block(uintptr_t start, size_t size, int kind, const struct civguard_compartment *owner)
{
    civguard_lock();
    civguard_cut(start, size);
    civguard_insert(&civguard_all.blocks, start, size, kind, owner);
    civguard_unlock();
}

/* The segment of a library's code that holds `at`. The lock is held. */
CIVGUARD_QUIET const struct civguard_span *civguard_code_at(const void *at)
{
    const struct civguard_span *span = civguard_around(&civguard_all.blocks, (uintptr_t)at);

    return span && span->kind == CIVGUARD_CODE ? span : 0;
}

/* New memory is a library's if that has control, if `caller` is its code, or if it is still starting up. */
CIVGUARD_QUIET void civguard_note_block(const volatile void *start, size_t size, int kind, const void *caller)
{
    const struct civguard_span *code;

    if (!start || civguard_own.is_allocating)
        return;
    if (civguard_own.inside || !civguard_all.is_started) {
        civguard_add_block((uintptr_t)start, size, kind, civguard_own.inside ? civguard_own.inside->compartment : 0);
    } else if (caller) {
        civguard_lock();
        if ((code = civguard_code_at(caller)))
            civguard_add_block((uintptr_t)start, size, kind, code->owner);
        civguard_unlock();
    }
}

/* Forgets all about memory that is freed. If that is a copy, returns its block, which is to be freed with it. */
CIVGUARD_QUIET void *civguard_forget(const volatile void *memory, size_t size)
{
    uintptr_t start = (uintptr_t)memory, original = 0;
    struct civguard_span *span, **link;

    civguard_lock();
    civguard_clear(&civguard_all.loans, start, size);
    civguard_clear(&civguard_all.gifts, start, size);
    civguard_cut(start, size);
    if ((span = civguard_exactly(&civguard_all.copies, start))) {
        link = &civguard_all.spare_copies[span->kind - CIVGUARD_TEXT_COPY][civguard_size_class(span->size)];
        if (span->thread)
            link = &((struct civguard_thread *)span->thread)->temporaries;
        if (span->original) {
            span->original->copies[span->kind - CIVGUARD_TEXT_COPY] = 0;
            original = span->original->kind == CIVGUARD_HEAP ? span->original->start : 0;
        }
        while (!span->original && *link && *link != span)
            link = &(*link)->next;
        if (*link == span)
            *link = span->next;
        civguard_remove(&civguard_all.copies, span);
    }
    civguard_unlock();
    return (void *)original;
}
