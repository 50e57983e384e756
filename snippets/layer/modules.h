/*
 * The checks around each call of the module @NAME@, and at each of the program's
 * functions that it calls. They are made from the contracts in this file's
 * header, which includes it, so no build needs to list it.
 *
 * A call of the module is a visit. It starts with a copy of each struct that is
 * lent. Whenever the module gives up control, by returning or by calling the
 * program, those structs are compared with their copies. What the program
 * itself has changed is copied anew before the module goes on.
 */
/* clang-format off */
#ifndef CIVGUARD_INCLUDED
typedef int civguard_is_included_by_its_header;
#elif !defined(CIVGUARD_MODULE_LAYER)
#define CIVGUARD_MODULE_LAYER
#pragma GCC system_header

#if !defined(__linux__) || !defined(__GNUC__) || !defined(__ATOMIC_RELAXED)
#error "The boundary layer needs Linux, and gcc or clang. -DCIVGUARD_UNCHECKED builds without its checks."
#endif

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CIVGUARD_IS_WATCHED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || __has_feature(memory_sanitizer)
#define CIVGUARD_IS_WATCHED 1
#endif
#endif
#ifndef CIVGUARD_IS_WATCHED
#define CIVGUARD_IS_WATCHED 0
#endif

#define CIVGUARD_ONCE __attribute__((__weak__, __used__, __visibility__("default")))
#define CIVGUARD_APART CIVGUARD_UNSANITIZED static __attribute__((__noinline__, __unused__))
#define CIVGUARD_SMALL CIVGUARD_UNSANITIZED CIVGUARD_FUNCTION

/* ---- What the contracts say ---- */

enum { CIVGUARD_UNCHANGED, CIVGUARD_LITERAL, CIVGUARD_LITERAL_OR_NULL };

struct civguard_field {
    size_t offset, size;
    /* `leads_to` is the kind of the struct that it points to, if that is lent too. Kinds count from 1. */
    int rule, leads_to;
    const char *message;
};

struct civguard_struct {
    /* In the order of their offsets. */
    const struct civguard_field *fields;
    size_t count;
};

struct civguard_loans {
    const struct civguard_struct *structs;
    /* Patterns for the module's binary, up to a NULL. */
    const char *const *libraries;
};

extern const struct civguard_loans civguard_loans_of_@NAME@ __attribute__((__visibility__("default")));

/* ---- Whose a page is ---- */

enum { CIVGUARD_ELSEWHERE = 1, CIVGUARD_IN_PROGRAM, CIVGUARD_IN_MODULE };
#define CIVGUARD_KNOWN_PAGES 1024

/* Each entry of `places` is a page's address plus its place, and each of `mapped` a page's address. */
CIVGUARD_ONCE struct civguard_pages {
    uintptr_t places[CIVGUARD_KNOWN_PAGES], mapped[CIVGUARD_KNOWN_PAGES];
} civguard_pages_1;

/* An ELF program header, and the start of the C library's `dl_phdr_info`, which it hides in strict modes. */
struct civguard_part {
    uint32_t type;
#if __SIZEOF_POINTER__ == 8
    uint32_t flags;
    uintptr_t offset, address, physical, file_size, size, alignment;
#else
    uintptr_t offset, address, physical, file_size, size, flags, alignment;
#endif
};

struct civguard_binary {
    uintptr_t base;
    const char *name;
    const struct civguard_part *parts;
    uint16_t count;
};

struct civguard_query {
    uintptr_t at;
    const char *const *libraries;
    int is_first;
};

extern int civguard_each_binary(int (*)(struct civguard_binary *, size_t, void *), void *) __asm__("dl_iterate_phdr");
extern int civguard_match(const char *, const char *, int) __asm__("fnmatch");

/* The first binary is the program. Of the module, only the code and the constants count. */
CIVGUARD_APART int civguard_search_binary(struct civguard_binary *binary, size_t size, void *data)
{
    struct civguard_query *query = (struct civguard_query *)data;
    const struct civguard_part *part;
    const char *const *pattern, *slash;
    int is_program = query->is_first;

    (void)size;
    query->is_first = 0;
    for (part = binary->parts; part < binary->parts + binary->count; part++) {
        if (part->type != 1 /* PT_LOAD */ || query->at - binary->base - part->address >= part->size)
            continue;
        if (is_program)
            return CIVGUARD_IN_PROGRAM;
        slash = __builtin_strrchr(binary->name, '/');
        for (pattern = query->libraries; *pattern && !(part->flags & 2 /* PF_W */); pattern++)
            if (!civguard_match(*pattern, slash ? slash + 1 : binary->name, 0))
                return CIVGUARD_IN_MODULE;
        return CIVGUARD_ELSEWHERE;
    }
    return 0;
}

/* 0 if no binary holds it. */
CIVGUARD_SMALL int civguard_place_of(const struct civguard_loans *loans, uintptr_t at)
{
    uintptr_t *known = &civguard_pages_1.places[at / CIVGUARD_PAGE % CIVGUARD_KNOWN_PAGES], page = at - at % CIVGUARD_PAGE;
    uintptr_t place = __atomic_load_n(known, __ATOMIC_RELAXED) ^ page;
    struct civguard_query query;

    if (place - 1 < CIVGUARD_IN_MODULE)
        return (int)place;
    query.at = at, query.libraries = loans->libraries, query.is_first = 1;
    place = (uintptr_t)civguard_each_binary(civguard_search_binary, &query);
    /* A sanitizer has its own dlclose, so nothing would tell that a binary is gone. */
    if (place && !CIVGUARD_IS_WATCHED)
        __atomic_store_n(known, page + place, __ATOMIC_RELAXED);
    return (int)place;
}

extern int civguard_is_gap(uintptr_t) __asm__("__asan_address_is_poisoned") __attribute__((__weak__, __visibility__("default")));

/* A string among the module's constants, which it cannot change afterwards. The gaps that AddressSanitizer puts
 * between those are no part of the module. */
CIVGUARD_APART int civguard_is_literal(const struct civguard_loans *loans, const volatile void *text)
{
    uintptr_t at = (uintptr_t)text;

    while (civguard_place_of(loans, at) == CIVGUARD_IN_MODULE)
        do
            if (!*(civguard_bytes)at)
                return !(CIVGUARD_IS_WATCHED && civguard_is_gap && (civguard_is_gap((uintptr_t)text) || civguard_is_gap(at)));
        while (++at % CIVGUARD_PAGE);
    return 0;
}

/* The program may keep a pointer that it no longer follows, or has never set. */
CIVGUARD_SMALL int civguard_is_there(uintptr_t at)
{
    uintptr_t *known = &civguard_pages_1.mapped[at / CIVGUARD_PAGE % CIVGUARD_KNOWN_PAGES], page = at - at % CIVGUARD_PAGE;

    if (page && __atomic_load_n(known, __ATOMIC_RELAXED) == page)
        return 1;
    if (!civguard_page(at, 0))
        return 0;
    __atomic_store_n(known, page, __ATOMIC_RELAXED);
    return 1;
}

/* ---- Visits ---- */

#define CIVGUARD_MOST_ARGUMENTS 8
#define CIVGUARD_MOST_POINTERS 4

/* One struct that is lent. A copy of its first `size` bytes follows it. */
struct civguard_lent {
    uintptr_t at;
    size_t size;
    /* A bit for the kind of each struct on the way here, and for its own. */
    uint64_t way;
    int kind, pointers;
};

struct civguard_visit {
    /* NULL if the call is not one of the module. */
    const struct civguard_loans *loans;
    /* The visit that this call has paused. */
    struct civguard_visit *outer;
    /* The module's frames lie below this address. */
    uintptr_t stack;
    uintptr_t arguments[CIVGUARD_MOST_ARGUMENTS];
    int kinds[CIVGUARD_MOST_ARGUMENTS], argument_count;
    /* The `struct civguard_lent`s, those behind the fewest pointers first. */
    char *copies;
    size_t used, room;
};

/* The visit that this thread is in, while the module has control. */
CIVGUARD_ONCE __thread struct civguard_visit *civguard_visit_1 __attribute__((__tls_model__("initial-exec")));

#define CIVGUARD_SIZE_WITH(size) (sizeof(struct civguard_lent) + ((size) + 7) / 8 * 8)
#define CIVGUARD_EACH_LENT(lent, visit)                                                                      \
    for (lent = (struct civguard_lent *)(visit)->copies; (char *)lent != (visit)->copies + (visit)->used; \
         lent = (struct civguard_lent *)((char *)lent + CIVGUARD_SIZE_WITH(lent->size)))
#define CIVGUARD_EACH_FIELD(field, visit, kind)                  \
    for (field = (visit)->loans->structs[(kind) - 1].fields; \
         field < (visit)->loans->structs[(kind) - 1].fields + (visit)->loans->structs[(kind) - 1].count; field++)

/* A sanitizer must not see these two, since a struct may have been freed. */
CIVGUARD_SMALL int civguard_differs(const void *copy, uintptr_t at, size_t size)
{
    if (!CIVGUARD_IS_WATCHED)
        return __builtin_memcmp(copy, (const void *)at, size) != 0;
    while (size > 0 && ((civguard_bytes)copy)[size - 1] == ((civguard_bytes)at)[size - 1])
        size--;
    return size > 0;
}

CIVGUARD_SMALL void civguard_fetch(void *copy, uintptr_t at, size_t size)
{
    if (CIVGUARD_IS_WATCHED)
        civguard_copy(copy, at, size);
    else
        __builtin_memcpy(copy, (const void *)at, size);
}

CIVGUARD_SMALL int civguard_has_changed(const struct civguard_lent *lent, const struct civguard_field *field)
{
    const char *copy = (const char *)(lent + 1) + field->offset;

    /* With a constant size, the comparison is one instruction. */
    return field->size == sizeof(void *) ? civguard_differs(copy, lent->at + field->offset, sizeof(void *))
                                         : civguard_differs(copy, lent->at + field->offset, field->size);
}

/* `way` and `pointers` are those of the struct that points to it. */
CIVGUARD_SMALL void civguard_add_lent(struct civguard_visit *visit, uintptr_t at, int kind, uint64_t way, int pointers)
{
    const struct civguard_struct *own = &visit->loans->structs[kind - 1];
    size_t size = own->fields[own->count - 1].offset + own->fields[own->count - 1].size, need = visit->used + CIVGUARD_SIZE_WITH(size);
    struct civguard_lent *lent;

    /* A second struct of one kind on a way, such as the next in a list, may be another thread's. */
    if (!at || way >> (kind - 1) & 1)
        return;
    CIVGUARD_EACH_LENT(lent, visit)
        if (lent->at == at && lent->kind == kind)
            return;
    if (!civguard_is_there(at) || !civguard_is_there(at + size - 1))
        return;
    if (need > visit->room && !(visit->copies = (char *)__builtin_realloc(visit->copies, visit->room = need + 2 * CIVGUARD_PAGE)))
        civguard_fail("The boundary layer is out of memory.");
    lent = (struct civguard_lent *)(visit->copies + visit->used);
    lent->at = at, lent->size = size, lent->kind = kind;
    lent->way = way | (uint64_t)1 << (kind - 1), lent->pointers = pointers + 1;
    civguard_fetch(lent + 1, at, size);
    visit->used = need;
}

/* Copies the structs that the arguments lead to. */
CIVGUARD_APART void civguard_copy_lent(struct civguard_visit *visit)
{
    const struct civguard_field *field;
    struct civguard_lent lent;
    uintptr_t pointer;
    size_t next;
    int index, saved = errno;

    visit->used = 0;
    for (index = 0; index < visit->argument_count; index++)
        civguard_add_lent(visit, visit->arguments[index], visit->kinds[index], 0, 0);
    for (next = 0; next < visit->used; next += CIVGUARD_SIZE_WITH(lent.size)) {
        lent = *(struct civguard_lent *)(visit->copies + next);
        if (lent.pointers == CIVGUARD_MOST_POINTERS)
            break;
        CIVGUARD_EACH_FIELD(field, visit, lent.kind) {
            if (!field->leads_to)
                continue;
            civguard_fetch(&pointer, (uintptr_t)visit->copies + next + sizeof lent + field->offset, sizeof pointer);
            civguard_add_lent(visit, pointer, field->leads_to, lent.way, lent.pointers);
        }
    }
    errno = saved;
}

#ifndef CIVGUARD_TRACKER_H
/* Does nothing. It is a function so that a verification can see each refusal. */
CIVGUARD_APART int civguard_refused(const char *message)
{
    __asm__ __volatile__("" : : "r"(message));
    return 0;
}
#endif

CIVGUARD_APART void civguard_layer_refusal(const char *message)
{
    civguard_refused(message);
    civguard_fail(message);
}

/* The module gives up control. Stops the program if it has changed what it must not. */
CIVGUARD_APART struct civguard_visit *civguard_pause(void)
{
    struct civguard_visit *visit = civguard_visit_1;
    const struct civguard_field *field;
    struct civguard_lent *lent;
    const void *text;

    civguard_visit_1 = 0;
    CIVGUARD_EACH_LENT(lent, visit) {
        if (!civguard_differs(lent + 1, lent->at, lent->size))
            continue;
        CIVGUARD_EACH_FIELD(field, visit, lent->kind) {
            if (!civguard_has_changed(lent, field))
                continue;
            if (field->rule == CIVGUARD_UNCHANGED)
                civguard_layer_refusal(field->message);
            civguard_fetch(&text, lent->at + field->offset, sizeof text);
            if (text ? !civguard_is_literal(visit->loans, text) : field->rule != CIVGUARD_LITERAL_OR_NULL)
                civguard_layer_refusal(field->message);
        }
    }
    return visit;
}

/* The module gets control back. A struct is read only while each pointer on the way to it is as it was. */
CIVGUARD_APART void civguard_go_on(struct civguard_visit *visit)
{
    const struct civguard_field *field;
    struct civguard_lent *lent;
    int has_moved = 0;

    CIVGUARD_EACH_LENT(lent, visit) {
        if (!civguard_differs(lent + 1, lent->at, lent->size))
            continue;
        CIVGUARD_EACH_FIELD(field, visit, lent->kind)
            has_moved |= field->leads_to && civguard_has_changed(lent, field);
        if (has_moved)
            break;
        civguard_fetch(lent + 1, lent->at, lent->size);
    }
    if (has_moved)
        civguard_copy_lent(visit);
    civguard_visit_1 = visit;
}

/* Returns whether `function` is the module's. */
CIVGUARD_SMALL int civguard_begin_visit(struct civguard_visit *visit, const struct civguard_loans *loans, uintptr_t function)
{
    visit->outer = civguard_visit_1 ? civguard_pause() : 0;
    visit->loans = civguard_place_of(loans, function) == CIVGUARD_IN_MODULE ? loans : 0;
    visit->argument_count = 0;
    return visit->loans != 0;
}

CIVGUARD_SMALL void civguard_add_argument(struct civguard_visit *visit, int kind, const volatile void *pointer)
{
    if (kind)
        visit->kinds[visit->argument_count] = kind, visit->arguments[visit->argument_count++] = (uintptr_t)pointer;
}

CIVGUARD_APART void civguard_enter_visit(struct civguard_visit *visit)
{
    visit->stack = (uintptr_t)__builtin_dwarf_cfa();
    visit->copies = 0, visit->room = 0;
    civguard_copy_lent(visit);
    civguard_visit_1 = visit;
}

CIVGUARD_SMALL void civguard_end_visit(struct civguard_visit *visit)
{
    if (visit->loans) {
        int saved = errno;

        civguard_visit_1 = visit;
        civguard_pause();
        __builtin_free(visit->copies);
        errno = saved;
    }
    if (visit->outer)
        civguard_go_on(visit->outer);
}

/* ---- Calls that may reach the module ---- */

/* Makes the call `function arguments`. */
#define CIVGUARD_HOOK(function, arguments) __extension__({ CIVGUARD_BEFORE_HOOK(function, arguments) function arguments; })

#define CIVGUARD_BEFORE_HOOK(function, arguments)                                                      \
    struct civguard_visit civguard_visit __attribute__((__cleanup__(civguard_end_visit)));             \
    if (civguard_begin_visit(&civguard_visit, &civguard_loans_of_@NAME@, (uintptr_t)(function))) { \
        CIVGUARD_ADD_ARGUMENTS arguments civguard_enter_visit(&civguard_visit);                        \
    }

/* The first argument may be missing, so each is taken as a statement. One that is no lent struct is not evaluated. */
#define CIVGUARD_ADD_ARGUMENTS(...) CIVGUARD_ADD_EIGHT(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0, 0)
#define CIVGUARD_ADD_EIGHT(a, b, c, d, e, f, g, h, ...) \
    CIVGUARD_ADD(a) CIVGUARD_ADD(b) CIVGUARD_ADD(c) CIVGUARD_ADD(d) CIVGUARD_ADD(e) CIVGUARD_ADD(f) CIVGUARD_ADD(g) CIVGUARD_ADD(h)
#define CIVGUARD_VALUE(x) __extension__({ (void)0; x; })
#define CIVGUARD_ADD(x)                                                                                                   \
    {                                                                                                                     \
        typedef __typeof__(CIVGUARD_VALUE(x)) civguard_type;                                                              \
        enum { civguard_kind = CIVGUARD_KIND_OF(civguard_type) };                                                         \
        civguard_add_argument(&civguard_visit, civguard_kind, __builtin_choose_expr(civguard_kind, CIVGUARD_VALUE(x), (void *)0)); \
    }

/* ---- The program's functions that the module calls ---- */

/* The first line of such a function. When the program calls it itself, it does nothing. */
#define CIVGUARD_IMPORT(name)                                                                                      \
    struct civguard_visit *civguard_paused __attribute__((__cleanup__(civguard_end_import), __unused__)) =         \
        !civguard_visit_1 ? 0 : __extension__({                                                                    \
            struct civguard_visit *civguard_own_visit = civguard_pause();                                          \
            if (civguard_is_modules_call(civguard_own_visit, (uintptr_t)__builtin_dwarf_cfa(), (uintptr_t)__builtin_return_address(0))) { \
                CIVGUARD_ARGUMENTS_##name                                                                          \
            }                                                                                                      \
            civguard_own_visit;                                                                                    \
        })

CIVGUARD_SMALL void civguard_end_import(struct civguard_visit **paused)
{
    if (*paused)
        civguard_go_on(*paused);
}

/* A signal's handler, or a function that a library calls back, is the program's own. A tail call returns to the hook. */
CIVGUARD_SMALL int civguard_is_modules_call(const struct civguard_visit *visit, uintptr_t stack, uintptr_t caller)
{
    return stack == visit->stack || civguard_place_of(visit->loans, caller) != CIVGUARD_IN_PROGRAM;
}

/* Whether it is a struct that is lent. Where none of its kind is, there is nothing to hold it against. */
CIVGUARD_APART int civguard_is_lent(const struct civguard_visit *visit, const volatile void *pointer, int kind)
{
    struct civguard_lent *lent;
    int has_kind = 0;

    CIVGUARD_EACH_LENT(lent, visit) {
        if (lent->kind == kind && lent->at == (uintptr_t)pointer)
            return 1;
        has_kind |= lent->kind == kind;
    }
    return !has_kind;
}

#if defined(CIVGUARD_HOME) && !CIVGUARD_IS_WATCHED
extern void *civguard_find_symbol(void *, const char *) __asm__("dlsym");
extern int civguard_close_binary(void *) __asm__("dlclose");

/* Another binary may come to lie where this one was. */
CIVGUARD_ONCE int civguard_close_binary(void *binary)
{
    int (*real)(void *) = __extension__(int (*)(void *)) civguard_find_symbol((void *)-1L, "dlclose");
    int result = real(binary), index;

    for (index = 0; index < CIVGUARD_KNOWN_PAGES; index++) {
        __atomic_store_n(&civguard_pages_1.places[index], 0, __ATOMIC_RELAXED);
        __atomic_store_n(&civguard_pages_1.mapped[index], 0, __ATOMIC_RELAXED);
    }
    return result;
}
#endif

/* ---- What is made from the contracts ---- */

#define CIVGUARD_POINTS_TO(type, target) \
    (__builtin_types_compatible_p(type, target *) || __builtin_types_compatible_p(type, const target *))
#define CIVGUARD_FIELD(type, field, rule, leads_to, message) \
    {__builtin_offsetof(type, field), sizeof(((type *)0)->field), CIVGUARD_##rule, leads_to, message}
