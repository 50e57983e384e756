
/* ---- Stand-ins for the C library's functions ---- */

#define CIVGUARD_BLIND                                                                                     \
    "The boundary layer cannot see what the library allocates. It does not work in a static link, in a " \
    "plugin, or beside another definition of malloc. Before glibc 2.34, link with -ldl."

/* The definition that a stand-in hides. An old dlsym allocates, and bears a failure. */
CIVGUARD_QUIET void *civguard_next(void **known, const char *name)
{
    static __thread int is_looking __attribute__((__tls_model__("initial-exec")));
    void *found = __atomic_load_n(known, __ATOMIC_RELAXED);

    if (found || is_looking)
        return found;
    is_looking = 1;
    if (!civguard_dlsym || !(found = civguard_dlsym((void *)-1L, name)))
        civguard_fail(CIVGUARD_BLIND);
    is_looking = 0;
    __atomic_store_n(known, found, __ATOMIC_RELAXED);
    return found;
}

/* Starts the definition of a stand-in, and `real` is then the function that it hides. */
#define CIVGUARD_STAND_IN(type, name, parameters)                                                  \
    extern type civguard_own_##name parameters __asm__(#name);                                     \
    CIVGUARD_SHARED CIVGUARD_UNSANITIZED type civguard_own_##name parameters                       \
    {                                                                                              \
        static void *known;                                                                        \
        type(*real) parameters = __extension__(type(*) parameters) civguard_next(&known, #name);
#define CIVGUARD_CALLER __builtin_return_address(0)

#ifdef CIVGUARD_SANITIZED
/* A sanitizer would stop checking the heap if malloc were not its own. */
extern int civguard_install_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *))
    __asm__("__sanitizer_install_malloc_and_free_hooks");
extern int civguard_is_allocated(const volatile void *) __asm__("__sanitizer_get_ownership");
extern size_t civguard_allocated_size(const volatile void *) __asm__("__sanitizer_get_allocated_size");

CIVGUARD_QUIET void civguard_on_malloc(const volatile void *start, size_t size)
{
    civguard_note_block(start, size, CIVGUARD_HEAP, 0);
}

CIVGUARD_QUIET void civguard_on_free(const volatile void *start)
{
    void *original = start && civguard_is_allocated(start) ? civguard_forget(start, civguard_allocated_size(start)) : 0;

    if (original)
        __builtin_free(original);
}
#else
/* What the real allocator maps meanwhile is nobody's. */
#define CIVGUARD_ALLOCATOR(name, parameters, arguments, alignment)          \
    CIVGUARD_STAND_IN(void *, name, parameters)                             \
        size_t room;                                                        \
        void *block = civguard_unpark(size, alignment, &room, CIVGUARD_CALLER); \
                                                                            \
        civguard_own.is_allocating++;                                       \
        block = block || !real ? block : real arguments;                    \
        civguard_own.is_allocating--;                                       \
        civguard_note_block(block, size, CIVGUARD_HEAP, CIVGUARD_CALLER);   \
        return block;                                                       \
    }

CIVGUARD_ALLOCATOR(malloc, (size_t size), (room), 1)
CIVGUARD_ALLOCATOR(aligned_alloc, (size_t alignment, size_t size), (alignment, room), alignment)
CIVGUARD_ALLOCATOR(memalign, (size_t alignment, size_t size), (alignment, room), alignment)
CIVGUARD_ALLOCATOR(valloc, (size_t size), (room), (size_t)1 << 16)

CIVGUARD_STAND_IN(void *, calloc, (size_t count, size_t size))
    size_t room;
    void *block = civguard_unpark(size = __builtin_mul_overflow(count, size, &room) ? (size_t)-1 : room, 1, &room, CIVGUARD_CALLER);

    civguard_own.is_allocating++;
    block = block ? __builtin_memset(block, 0, size) : real ? real(1, room) : 0;
    civguard_own.is_allocating--;
    civguard_note_block(block, size, CIVGUARD_HEAP, CIVGUARD_CALLER);
    return block;
}

CIVGUARD_STAND_IN(int, posix_memalign, (void **block, size_t alignment, size_t size))
    size_t room;
    void *parked = civguard_unpark(size, alignment, &room, CIVGUARD_CALLER);
    int error;

    civguard_own.is_allocating++;
    error = parked ? (*block = parked, 0) : real(block, alignment, room);
    civguard_own.is_allocating--;
    civguard_note_block(error ? 0 : *block, size, CIVGUARD_HEAP, CIVGUARD_CALLER);
    return error;
}

CIVGUARD_STAND_IN(void, free, (void *block))
    int is_tracked = block && !civguard_own.is_allocating;
    void *original;

    if (is_tracked && civguard_park(block))
        return;
    original = is_tracked ? civguard_forget(block, civguard_allocated_size(block)) : 0;
    civguard_own.is_allocating++;
    if (real)
        real(block);
    civguard_own.is_allocating--;
    if (original)
        civguard_own_free(original);
}

/* The lock keeps another thread from getting the old address before it is forgotten. */
CIVGUARD_STAND_IN(void *, realloc, (void *old, size_t size))
    size_t old_size = old ? civguard_allocated_size(old) : 0, room = size;
    struct civguard_span *own;
    void *block, *original = 0;
    int is_kept;

    if (civguard_own.is_allocating)
        return real(old, size);
    civguard_lock();
    own = civguard_exactly(&civguard_all.blocks, (uintptr_t)old);
    if ((is_kept = civguard_is_kept(old)) && own->kind == CIVGUARD_HEAP && size && size <= old_size) {
        civguard_drop_copies(own);
        own->size = size;
        return civguard_unlock(), old;
    }
    /* A block that stays within its class stays where it is. */
    if (!old || (size && (is_kept || civguard_size_class(size) != civguard_size_class(own ? own->size : old_size) || size > old_size)))
        block = civguard_unpark(size, 1, &room, CIVGUARD_CALLER);
    else
        block = 0, room = own && size ? civguard_room(size) : size;
    if (block || is_kept) {
        civguard_own.is_allocating++;
        block = block || !size ? block : real(0, room);
        civguard_own.is_allocating--;
        if (block && old)
            __builtin_memmove(block, old, size < old_size ? size : old_size);
        original = block != old && (block || !size) ? old : 0;
    } else {
        civguard_own.is_allocating++;
        block = real(old, room);
        civguard_own.is_allocating--;
        original = old && (block || !size) ? civguard_forget(old, old_size) : 0;
    }
    civguard_unlock();
    civguard_note_block(block, size, CIVGUARD_HEAP, CIVGUARD_CALLER);
    if (original)
        civguard_own_free(original);
    return block;
}
#endif

CIVGUARD_QUIET void civguard_note_unmapped(const void *start, size_t size)
{
    if (civguard_own.is_allocating)
        return;
    size = (size + CIVGUARD_PAGE - 1) / CIVGUARD_PAGE * CIVGUARD_PAGE;
    civguard_lock();
    civguard_cut((uintptr_t)start, size);
    civguard_clear(&civguard_all.loans, (uintptr_t)start, size);
    civguard_clear(&civguard_all.gifts, (uintptr_t)start, size);
    civguard_unlock();
}

CIVGUARD_QUIET void *civguard_note_mapped(void *start, size_t size, const void *caller)
{
    if (start != (void *)-1L && civguard_all.is_started) {
        civguard_note_unmapped(start, size);
        civguard_note_block(start, (size + CIVGUARD_PAGE - 1) / CIVGUARD_PAGE * CIVGUARD_PAGE, CIVGUARD_MAPPING, caller);
    }
    return start;
}

CIVGUARD_STAND_IN(void *, mmap, (void *at, size_t size, int access, int flags, int file, long offset))
    return civguard_note_mapped(real(at, size, access, flags, file, offset), size, CIVGUARD_CALLER);
}

CIVGUARD_STAND_IN(void *, mmap64, (void *at, size_t size, int access, int flags, int file, int64_t offset))
    return civguard_note_mapped(real(at, size, access, flags, file, offset), size, CIVGUARD_CALLER);
}

CIVGUARD_STAND_IN(void *, mremap, (void *old, size_t old_size, size_t size, int flags, ...))
    __builtin_va_list rest;
    void *start;

    __builtin_va_start(rest, flags);
    civguard_lock();
    start = real(old, old_size, size, flags, flags & 2 ? __builtin_va_arg(rest, void *) : 0);
    if (start != (void *)-1L)
        civguard_note_unmapped(old, old_size);
    civguard_unlock();
    __builtin_va_end(rest);
    return civguard_note_mapped(start, size, CIVGUARD_CALLER);
}

CIVGUARD_STAND_IN(int, munmap, (void *start, size_t size))
    civguard_note_unmapped(start, size);
    return real(start, size);
}

/* A translation lies in a catalogue, or in a block that all of the program's catalogues share. */
CIVGUARD_QUIET char *civguard_note_translation(char *text, const char *message, const char *plural)
{
    if (civguard_own.inside && text && text != message && text != plural) {
        civguard_lock();
        if (!civguard_around(&civguard_all.blocks, (uintptr_t)text))
            civguard_add_block((uintptr_t)text, __builtin_strlen(text) + 1, CIVGUARD_CONSTANT, 0);
        civguard_unlock();
    }
    return text;
}

#define CIVGUARD_TRANSLATOR(name, parameters, arguments, plural)           \
    CIVGUARD_STAND_IN(char *, name, parameters)                            \
        return civguard_note_translation(real arguments, message, plural); \
    }

CIVGUARD_TRANSLATOR(gettext, (const char *message), (message), 0)
CIVGUARD_TRANSLATOR(dgettext, (const char *domain, const char *message), (domain, message), 0)
CIVGUARD_TRANSLATOR(dcgettext, (const char *domain, const char *message, int kind), (domain, message, kind), 0)
CIVGUARD_TRANSLATOR(ngettext, (const char *message, const char *plural, unsigned long n), (message, plural, n), plural)
CIVGUARD_TRANSLATOR(dngettext, (const char *domain, const char *message, const char *plural, unsigned long n),
                    (domain, message, plural, n), plural)
CIVGUARD_TRANSLATOR(dcngettext, (const char *domain, const char *message, const char *plural, unsigned long n, int kind),
                    (domain, message, plural, n, kind), plural)

struct civguard_launch {
    void *(*routine)(void *), *argument;
    struct civguard_compartment *compartment;
};

CIVGUARD_OUTLINED uintptr_t civguard_stack_pointer(void)
{
    __asm__ __volatile__("");
    return (uintptr_t)__builtin_dwarf_cfa();
}

/* A thread that a library starts is in one long call of it. */
CIVGUARD_QUIET void *civguard_run_inside(void *memory)
{
    struct civguard_launch launch = *(struct civguard_launch *)memory;
    struct civguard_call call;
    void *result;

    __builtin_memset(&call, 0, sizeof call);
    __builtin_free(memory);
    call.compartment = launch.compartment, call.stack = civguard_stack_pointer();
    civguard_own.inside = &call;
    result = launch.routine(launch.argument);
    civguard_own.inside = 0;
    return result;
}

CIVGUARD_STAND_IN(int, pthread_create, (void *thread, const void *attributes, void *(*routine)(void *), void *argument))
    struct civguard_launch *launch;
    int error;

    if (!civguard_own.inside)
        return real(thread, attributes, routine, argument);
    civguard_own.is_allocating++;
    if ((launch = (struct civguard_launch *)__builtin_malloc(sizeof *launch)))
        launch->routine = routine, launch->argument = argument, launch->compartment = civguard_own.inside->compartment;
    if ((error = launch ? real(thread, attributes, civguard_run_inside, launch) : EAGAIN))
        __builtin_free(launch);
    civguard_own.is_allocating--;
    return error;
}

CIVGUARD_QUIET void civguard_before_fork(void)
{
    civguard_lock_modules();
    civguard_lock();
}

CIVGUARD_QUIET void civguard_after_fork(void)
{
    civguard_unlock();
    civguard_unlock_modules();
}

/* Has the C library allocate as it would for a library, and stops the program unless that was seen. */
CIVGUARD_UNSANITIZED __attribute__((__constructor__(101))) static void civguard_start(void)
{
    char *(*volatile duplicate)(const char *) = civguard_strdup, *text;

    if (civguard_all.is_started)
        return;
#ifdef CIVGUARD_SANITIZED
    civguard_install_hooks(civguard_on_malloc, civguard_on_free);
#endif
    text = duplicate("");
    if (!civguard_exactly(&civguard_all.blocks, (uintptr_t)text))
        civguard_fail(CIVGUARD_BLIND);
    __builtin_free(text);
    civguard_atfork(civguard_before_fork, civguard_after_fork, civguard_after_fork);
    civguard_all.is_started = 1;
}
