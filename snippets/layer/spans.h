
/* ---- Sets of address ranges ---- */

enum {
    CIVGUARD_HEAP,
    /* A block that has been freed, and that only a library can get again. */
    CIVGUARD_PARKED,
    CIVGUARD_MAPPING,
    CIVGUARD_DATA,
    CIVGUARD_CONSTANT,
    CIVGUARD_CODE,
    /* A string of the C library's that has been copied. */
    CIVGUARD_PUBLIC,
    /* What the host has lent. A string is measured only when it comes back. */
    CIVGUARD_LENT_READABLE,
    CIVGUARD_LENT_WRITABLE,
    CIVGUARD_LENT_STRING,
    /* Copies for the host. Vectors are kept apart, so that no text can overwrite a pointer. */
    CIVGUARD_TEXT_COPY,
    CIVGUARD_VECTOR_COPY
};

#define CIVGUARD_MOST_TAKERS 4
#define CIVGUARD_SIZE_CLASSES (8 * sizeof(size_t))

struct civguard_compartment {
    /* It is lent tables that point to the program's constants. */
    int is_lent_constants;
    /* No shared library has its functions. */
    int is_linked_in;
};

/* One range, and a node of a treap. */
struct civguard_span {
    struct civguard_span *below, *above;
    uintptr_t start, size;
    int kind;
    /* The host is to free this copy. */
    int is_hosts;
    /* A check has given the host a pointer into this block. */
    int is_seen;
    /* NULL is any compartment. */
    const struct civguard_compartment *owner;
    /* A block's copies of each kind, and a copy's block. */
    struct civguard_span *copies[2], *original;
    /* The next in a list of spare nodes, or of copies. */
    struct civguard_span *next;
    /* For what lies on a stack: its thread. A loan there also has its call, and after that a digest of its bytes.
     * A copy for a callback has that one's stack in place of a digest. */
    const void *thread, *call;
    uintptr_t digest;
    /* For a loan on a stack: where its frame keeps its return address, and what that is. */
    uintptr_t return_slot, return_address;
    /* The callbacks that a context was given for. */
    uintptr_t takers[CIVGUARD_MOST_TAKERS];
};

#define CIVGUARD_CACHED 8

struct civguard_set {
    /* `cached` are the spans that were found lately, by their page. */
    struct civguard_span *root, *cached[CIVGUARD_CACHED];
};

struct civguard_state {
    int lock, module_lock, is_started;
    /* The libraries' memory, the host's loans, the pointers that it has given, and its copies. */
    struct civguard_set blocks, loans, gifts, copies;
    struct civguard_span *spare_nodes, *spare_copies[2][CIVGUARD_SIZE_CLASSES];
    /* The blocks that are parked, and the classes of which any have been. */
    struct civguard_span *parked[CIVGUARD_SIZE_CLASSES];
    size_t parked_classes;
};

struct civguard_call;
struct civguard_callback;

#define CIVGUARD_MOST_STREAMS 4
#define CIVGUARD_MOST_RECENT 4

/* A short string that was returned lately, as it was when its copy last agreed with it. */
struct civguard_recent {
    uintptr_t at, length, digest;
    int is_written;
};

struct civguard_thread {
    /* The call that the thread is in, while the library has control. */
    struct civguard_call *inside;
    /* The innermost callback that is running. */
    struct civguard_callback *callback;
    int locks, module_locks, is_allocating;
    /* The copies that last for one callback, the innermost first. */
    struct civguard_span *temporaries;
    uintptr_t streams[CIVGUARD_MOST_STREAMS];
    struct civguard_recent recent[CIVGUARD_MOST_RECENT];
    unsigned recent_count;
};

CIVGUARD_SHARED struct civguard_state civguard_state_1;
CIVGUARD_SHARED __thread struct civguard_thread civguard_thread_1 __attribute__((__tls_model__("initial-exec")));
extern char civguard_is_alone CIVGUARD_OPTIONAL("__libc_single_threaded");

#define civguard_all civguard_state_1
#define civguard_own civguard_thread_1

/* A thread can take a lock again, as a signal's handler may. `depth` is the thread's own. */
CIVGUARD_QUIET void civguard_acquire(int *lock, int *depth)
{
    if ((*depth)++ || (&civguard_is_alone && civguard_is_alone))
        return;
    while (__atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE))
        civguard_syscall(SYS_sched_yield);
}

CIVGUARD_QUIET void civguard_relinquish(int *lock, int *depth)
{
    if (!--*depth)
        __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

#define civguard_lock() civguard_acquire(&civguard_all.lock, &civguard_own.locks)
#define civguard_unlock() civguard_relinquish(&civguard_all.lock, &civguard_own.locks)

/* The loader's list of modules has a lock that a fork would leave taken. This one is taken before it, and before the other. */
#define civguard_lock_modules() civguard_acquire(&civguard_all.module_lock, &civguard_own.module_locks)
#define civguard_unlock_modules() civguard_relinquish(&civguard_all.module_lock, &civguard_own.module_locks)

/* Nodes come from the kernel, since malloc calls this. */
CIVGUARD_QUIET struct civguard_span *civguard_new_node(void)
{
    struct civguard_span *node = civguard_all.spare_nodes;
    size_t count = 512, word;

    if (!node) {
#ifdef SYS_mmap2
        long memory = civguard_syscall(SYS_mmap2, 0L, count * sizeof *node, 3L, 0x22L, -1L, 0L);
#else
        long memory = civguard_syscall(SYS_mmap, 0L, count * sizeof *node, 3L, 0x22L, -1L, 0L);
#endif
        if (memory == -1)
            civguard_fail("The boundary layer is out of memory.");
        for (node = (struct civguard_span *)memory; --count > 0;)
            node[count - 1].next = &node[count];
    }
    civguard_all.spare_nodes = node->next;
    for (word = 0; word < CIVGUARD_MOST_TAKERS; word++)
        node->takers[word] = 0;
    node->below = node->above = node->copies[0] = node->copies[1] = node->original = node->next = 0;
    node->thread = node->call = 0;
    node->is_hosts = node->is_seen = 0, node->return_slot = 0;
    return node;
}

/* The last span that starts at or before `at`. */
CIVGUARD_QUIET struct civguard_span *civguard_floor(const struct civguard_set *set, uintptr_t at)
{
    struct civguard_span *node = set->root, *found = 0;

    for (; node; node = node->start <= at ? node->above : node->below)
        found = node->start <= at ? node : found;
    return found;
}

CIVGUARD_QUIET struct civguard_span *civguard_around(struct civguard_set *set, uintptr_t at)
{
    struct civguard_span **cached = &set->cached[at / CIVGUARD_PAGE % CIVGUARD_CACHED], *span = *cached;

    if (span && at - span->start < span->size)
        return span;
    span = civguard_floor(set, at);
    return span && at - span->start < span->size ? *cached = span : 0;
}

CIVGUARD_QUIET struct civguard_span *civguard_exactly(const struct civguard_set *set, uintptr_t start)
{
    struct civguard_span *span = civguard_floor(set, start);

    return span && span->start == start ? span : 0;
}

CIVGUARD_QUIET uintptr_t civguard_priority(const struct civguard_span *node)
{
    uintptr_t mixed = node->start * (uintptr_t)0x9e3779b97f4a7c15ull;

    return (mixed ^ mixed >> 4 * sizeof mixed) * (uintptr_t)0x9e3779b97f4a7c15ull;
}

/* No span of the set may have the same start. */
CIVGUARD_QUIET struct civguard_span *civguard_insert(struct civguard_set *set, uintptr_t start, uintptr_t size, int kind,
                                                    const struct civguard_compartment *owner)
{
    struct civguard_span *node = civguard_new_node(), **link = &set->root, **below = &node->below, **above = &node->above;
    struct civguard_span *rest;

    node->start = start, node->size = size, node->kind = kind, node->owner = owner;
    while (*link && civguard_priority(*link) > civguard_priority(node))
        link = (*link)->start < start ? &(*link)->above : &(*link)->below;
    for (rest = *link; rest;) {
        if (rest->start < start)
            *below = rest, below = &rest->above, rest = *below;
        else
            *above = rest, above = &rest->below, rest = *above;
    }
    *below = *above = 0;
    return *link = node;
}

CIVGUARD_QUIET void civguard_remove(struct civguard_set *set, struct civguard_span *node)
{
    struct civguard_span **link = &set->root, *below = node->below, *above = node->above;
    int slot;

    for (slot = 0; slot < CIVGUARD_CACHED; slot++)
        set->cached[slot] = set->cached[slot] == node ? 0 : set->cached[slot];
    while (*link != node)
        link = (*link)->start < node->start ? &(*link)->above : &(*link)->below;
    while (below && above) {
        if (civguard_priority(below) > civguard_priority(above))
            *link = below, link = &below->above, below = *link;
        else
            *link = above, link = &above->below, above = *link;
    }
    *link = below ? below : above;
    node->next = civguard_all.spare_nodes;
    civguard_all.spare_nodes = node;
}

/* Removes the spans that start in a range. */
CIVGUARD_QUIET void civguard_clear(struct civguard_set *set, uintptr_t start, uintptr_t size)
{
    struct civguard_span *span;

    while (size > 0 && (span = civguard_floor(set, start + size - 1)) && span->start >= start)
        civguard_remove(set, span);
}
