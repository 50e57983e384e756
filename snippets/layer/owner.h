
/* ---- Whose an address is ---- */

/* An ELF program header, and the C library's `dl_phdr_info`. */
struct civguard_segment {
    uint32_t type;
#if __SIZEOF_POINTER__ == 8
    uint32_t flags;
    uintptr_t offset, address, physical, file_size, size, alignment;
#else
    uintptr_t offset, address, physical, file_size, size, flags, alignment;
#endif
};

struct civguard_module {
    uintptr_t base;
    const char *name;
    const struct civguard_segment *segments;
    uint16_t count;
    unsigned long long loads, unloads;
    size_t number;
    uintptr_t thread_data;
};

extern int civguard_iterate(int (*)(struct civguard_module *, size_t, void *), void *) __asm__("dl_iterate_phdr");

CIVGUARD_QUIET int civguard_each_module(int (*visit)(struct civguard_module *, size_t, void *), void *data)
{
    int result;

    civguard_lock_modules();
    result = civguard_iterate(visit, data);
    civguard_unlock_modules();
    return result;
}

enum { CIVGUARD_LOADED = 1, CIVGUARD_THREAD_LOCAL = 7, CIVGUARD_RELOCATED = 0x6474e552, CIVGUARD_EXECUTABLE = 1, CIVGUARD_CHANGEABLE = 2 };

struct civguard_search {
    uintptr_t at, bytes;
    struct civguard_compartment *compartment;
    int is_hosts;
};

CIVGUARD_QUIET const struct civguard_segment *civguard_segment_at(const struct civguard_module *module, uint32_t type, uintptr_t at)
{
    const struct civguard_segment *segment;

    for (segment = module->segments; segment < module->segments + module->count; segment++)
        if (segment->type == type && at - module->base - segment->address < segment->size)
            return segment;
    return 0;
}

CIVGUARD_QUIET int civguard_is_hosts(const struct civguard_module *module)
{
    return !module->name || !*module->name || civguard_segment_at(module, CIVGUARD_LOADED, (uintptr_t)civguard_start);
}

/* Gives the compartment the segments of the library that holds `at`, or the constants of the program. */
CIVGUARD_QUIET int civguard_adopt(struct civguard_module *module, size_t size, void *data)
{
    struct civguard_search *search = (struct civguard_search *)data;
    const struct civguard_segment *segment;

    (void)size;
    if (!civguard_segment_at(module, CIVGUARD_LOADED, search->at) || civguard_is_hosts(module) != search->is_hosts)
        return 0;
    for (segment = module->segments; segment < module->segments + module->count; segment++) {
        uintptr_t start = module->base + segment->address;
        int kind = segment->flags & CIVGUARD_EXECUTABLE && !search->is_hosts ? CIVGUARD_CODE : CIVGUARD_CONSTANT;
        struct civguard_span *known;

        /* Constants that hold addresses are made read-only once they are relocated. */
        if (segment->type == CIVGUARD_LOADED ? segment->flags & CIVGUARD_CHANGEABLE && search->is_hosts
                                             : segment->type != CIVGUARD_RELOCATED || !search->is_hosts)
            continue;
        civguard_lock();
        if (!(known = civguard_exactly(&civguard_all.blocks, start)))
            civguard_add_block(start, segment->size, segment->flags & CIVGUARD_CHANGEABLE && !search->is_hosts ? CIVGUARD_DATA : kind, search->compartment);
        else if (known->owner != search->compartment)
            known->owner = 0;
        civguard_unlock();
    }
    return 1;
}

/* A function that no shared library has is linked into the program, and its constants lie among the host's. */
CIVGUARD_QUIET void civguard_locate(struct civguard_compartment *compartment, const char *function)
{
    struct civguard_search search;
    int saved = errno, is_linked_in;

    search.compartment = compartment, search.is_hosts = 0;
    if (!(search.at = (uintptr_t)civguard_dlsym((void *)-1L, function)))
        search.at = (uintptr_t)civguard_dlsym(0, function);
    civguard_dlerror();
    compartment->is_linked_in |= is_linked_in = !civguard_each_module(civguard_adopt, &search);
    if (is_linked_in || compartment->is_lent_constants) {
        search.at = (uintptr_t)civguard_start, search.is_hosts = 1;
        civguard_each_module(civguard_adopt, &search);
    }
    errno = saved;
}

/* `size` is how much of `module` the C library has filled in. */
CIVGUARD_QUIET size_t civguard_in_thread_data(const struct civguard_module *module, size_t size, uintptr_t at)
{
    const struct civguard_segment *local;

    for (local = module->segments; size >= sizeof *module && module->thread_data && local < module->segments + module->count; local++)
        if (local->type == CIVGUARD_THREAD_LOCAL && at - module->thread_data < local->size)
            return local->size - (at - module->thread_data);
    return 0;
}

/* Any library can read the others' constants and thread-local variables, and the buffers that the C library's functions return. */
CIVGUARD_QUIET int civguard_find_public(struct civguard_module *module, size_t size, void *data)
{
    struct civguard_search *search = (struct civguard_search *)data;
    const struct civguard_segment *segment = civguard_segment_at(module, CIVGUARD_LOADED, search->at);

    if (!civguard_is_hosts(module) && (search->bytes = civguard_in_thread_data(module, size, search->at)))
        return 1;
    if (!segment)
        return 0;
    if (civguard_is_hosts(module))
        return 1;
    if (segment->flags & CIVGUARD_CHANGEABLE && !__builtin_strstr(module->name, "/libc.so"))
        segment = civguard_segment_at(module, CIVGUARD_RELOCATED, search->at);
    search->bytes = segment ? module->base + segment->address + segment->size - search->at : 0;
    return 1;
}

/* The bytes from `at` to the end of `text`, if `at` lies in it. */
CIVGUARD_QUIET size_t civguard_within(const char *text, uintptr_t at)
{
    size_t size = text && at >= (uintptr_t)text ? __builtin_strlen(text) + 1 : 0;

    return at - (uintptr_t)text < size ? size - (at - (uintptr_t)text) : 0;
}

/* Under AddressSanitizer, the gaps that it puts between a library's variables are no part of the library. */
CIVGUARD_QUIET size_t civguard_without_gaps(uintptr_t at, size_t bytes)
{
    uintptr_t gap;

    if (!civguard_poisoned || bytes == 0)
        return bytes;
    bytes = bytes < CIVGUARD_PAGE ? bytes : CIVGUARD_PAGE;
    return (gap = (uintptr_t)civguard_poisoned(at, bytes)) ? gap - at : bytes;
}

/* What a library could get from the C library itself: constants, the environment and the messages of errors. */
CIVGUARD_QUIET size_t civguard_public(uintptr_t at)
{
    struct civguard_search search;
    char **variable;
    int saved = errno, error;

    search.at = at, search.bytes = 0;
    if (civguard_each_module(civguard_find_public, &search))
        return civguard_without_gaps(at, search.bytes);
    for (variable = civguard_environ; variable && *variable && !search.bytes; variable++)
        search.bytes = civguard_within(*variable, at);
    for (error = 0; error <= EHWPOISON && !search.bytes; error++)
        if (error != 41 && error != 58) /* these have no name, and their messages are allocated anew */
            search.bytes = civguard_within(civguard_strerror(error), at);
    errno = saved;
    return search.bytes;
}

/* The library's frames that are live around a callback. */
CIVGUARD_QUIET size_t civguard_in_frames(const struct civguard_compartment *compartment, uintptr_t at)
{
    const struct civguard_callback *callback = civguard_own.callback;
    void *stack = civguard_fake_stack && callback ? civguard_fake_stack() : 0, *start, *end = 0;
    uintptr_t real = stack ? (uintptr_t)civguard_fake_frame(stack, at, &start, &end) : 0, place = real ? real : at;

    /* After a longjmp that the layer has not seen, the chain leads to frames that are gone. */
    for (; callback && callback->stack > civguard_stack_pointer(); callback = callback->outer) {
        const struct civguard_call *call = callback->call;

        if (call && call->compartment == compartment && place + (real ? 256 : 0) >= callback->stack && place < call->stack)
            return civguard_without_gaps(at, real ? (uintptr_t)end - at : call->stack - at);
    }
    return 0;
}

CIVGUARD_QUIET uintptr_t civguard_digest(uintptr_t start, size_t size)
{
    uintptr_t digest = 1;

    for (size = size < 256 ? size : 256; size > 0; size--)
        digest = digest * 0x01000193 ^ *(civguard_bytes)start++;
    return digest;
}

/* What lay in a frame of this thread's is gone once the stack has shrunk past it. */
CIVGUARD_QUIET int civguard_is_gone(const struct civguard_span *span)
{
    const struct civguard_callback *callback = civguard_own.callback;

    if (span->thread != &civguard_own)
        return 0;
    if (callback && callback->call && span->start >= callback->stack && span->start < callback->call->stack)
        return 1;
    return span->start < civguard_stack_pointer();
}

/* The size of the string at `start`, which may be none. */
CIVGUARD_QUIET size_t civguard_string_size(uintptr_t start, size_t most)
{
    uintptr_t at = start;

    for (; at - start < most; at++) {
        if ((at == start || at % CIVGUARD_PAGE == 0) && !civguard_page(at, 0))
            break;
        if (!*(civguard_bytes)at)
            return at - start + 1;
    }
    return at - start;
}

/* Whether the frame that held a loan is still there. The next call from the same place has the same variables. */
CIVGUARD_QUIET int civguard_has_frame(const struct civguard_span *loan)
{
    return loan->return_slot && (loan->thread == &civguard_own || civguard_page(loan->return_slot, 0))
        && *(const volatile uintptr_t *)loan->return_slot == loan->return_address;
}

/* Another function's variable can take the place of one on the stack. So that counts only while its frame is there, or
 * while it holds what the library has seen. */
CIVGUARD_QUIET size_t civguard_in_loans(const struct civguard_compartment *compartment, uintptr_t at, int access)
{
    const struct civguard_span *loan = civguard_floor(&civguard_all.loans, at);
    size_t size;
    int tries, is_kept;

    for (tries = 0; loan && tries < 4; tries++, loan = civguard_floor(&civguard_all.loans, loan->start - 1)) {
        if (loan->owner != compartment || civguard_is_gone(loan) || (access == 'w' && loan->kind != CIVGUARD_LENT_WRITABLE))
            continue;
        is_kept = !loan->thread || loan->call || civguard_has_frame(loan);
        size = is_kept && loan->kind == CIVGUARD_LENT_STRING ? civguard_string_size(loan->start, CIVGUARD_STRING_MAX) : loan->size;
        if (at - loan->start < size && (is_kept || loan->digest == civguard_digest(loan->start, size)))
            return size - (at - loan->start);
    }
    return 0;
}

CIVGUARD_QUIET size_t civguard_in_block(const struct civguard_span *block, uintptr_t at, int access)
{
    size_t bytes = block->size - (at - block->start), page = CIVGUARD_PAGE - at % CIVGUARD_PAGE;

    if (access == 'f' || access == 'x')
        return access == 'x' ? block->kind == CIVGUARD_CODE : block->kind == CIVGUARD_HEAP && at == block->start;
    if (block->kind == CIVGUARD_HEAP || block->kind == CIVGUARD_PARKED || block->kind == CIVGUARD_PUBLIC)
        return block->kind == CIVGUARD_HEAP ? bytes : 0;
    /* The library chooses how its mappings are protected, and a part of its data is read-only. */
    if (block->kind == CIVGUARD_MAPPING || access == 'w')
        bytes = !civguard_page(at, access == 'w') ? 0 : bytes < page ? bytes : page;
    return civguard_without_gaps(at, bytes);
}

CIVGUARD_QUIET int civguard_find_variable(struct civguard_module *module, size_t size, void *data)
{
    struct civguard_search *search = (struct civguard_search *)data;
    const struct civguard_segment *segment = civguard_segment_at(module, CIVGUARD_LOADED, search->at);

    if (civguard_is_hosts(module))
        search->bytes = segment ? module->base + segment->address + segment->size - search->at : civguard_in_thread_data(module, size, search->at);
    return segment || search->bytes;
}

/* The program's own variables, among which those of a library that is linked into it lie. */
CIVGUARD_QUIET size_t civguard_in_program(uintptr_t at, int access)
{
    struct civguard_search search;

    search.at = at, search.bytes = 0;
    civguard_each_module(civguard_find_variable, &search);
    return access == 'r' || (access == 'w' && civguard_page(at, 1)) ? civguard_without_gaps(at, search.bytes) : 0;
}

/* The host gets the memory itself, and no copy. The program's variables pass if the library is linked into it. */
enum { CIVGUARD_SEEN = 1, CIVGUARD_OR_STATIC = 2 };

/* How many bytes from `at` on are the compartment's own or lent to it. */
CIVGUARD_QUIET size_t civguard_measure_own(struct civguard_compartment *compartment, uintptr_t at, int access, int mode)
{
    struct civguard_span *span;
    size_t bytes = 0;

    civguard_lock();
    span = access == 'f' ? civguard_exactly(&civguard_all.blocks, at) : civguard_around(&civguard_all.blocks, at);
    if (span && (!span->owner || span->owner == compartment))
        bytes = civguard_in_block(span, at, access), span->is_seen |= mode & CIVGUARD_SEEN;
    else if (access != 'x' && (span = civguard_around(&civguard_all.copies, at)))
        bytes = access != 'f' ? span->size - (at - span->start) : at == span->start && (!span->original || span->original->kind == CIVGUARD_HEAP);
    if (!bytes && (access == 'r' || access == 'w') && !(bytes = civguard_in_frames(compartment, at)))
        bytes = civguard_in_loans(compartment, at, access);
    civguard_unlock();
    if (!bytes && mode & CIVGUARD_OR_STATIC && compartment->is_linked_in)
        bytes = civguard_in_program(at, access);
    return bytes || access != 'r' ? bytes : civguard_public(at);
}

/* As a `struct civguard_owner` tells. */
CIVGUARD_QUIET size_t civguard_tracked(struct civguard_compartment *compartment, const void *pointer, int access)
{
    return civguard_measure_own(compartment, (uintptr_t)pointer, access, CIVGUARD_SEEN);
}
