
/* ---- What the host hands over ---- */

/* The kinds of a pointer that was given. They add up. */
enum { CIVGUARD_AS_CONTEXT = 1, CIVGUARD_AS_OBJECT = 2, CIVGUARD_AS_STREAM = 4, CIVGUARD_TO_ANY = 8 };

/* A thread's stack is taken to reach so far above the frame that is running. */
#define CIVGUARD_STACK_BYTES (1ul << 20)

CIVGUARD_QUIET const void *civguard_thread_of(uintptr_t at)
{
    return at - civguard_stack_pointer() < CIVGUARD_STACK_BYTES ? &civguard_own : 0;
}

/* `taker` is a callback that the pointer is meant for, or 0. */
CIVGUARD_QUIET void civguard_give(struct civguard_call *call, const volatile void *pointer, size_t size, int kind, uintptr_t taker)
{
    uintptr_t at = (uintptr_t)pointer;
    struct civguard_span *gift;
    int slot = 0;

    civguard_lock();
    if (!(gift = civguard_exactly(&civguard_all.gifts, at)))
        gift = civguard_insert(&civguard_all.gifts, at, size, 0, call->compartment);
    gift->owner = gift->owner == call->compartment ? gift->owner : 0;
    gift->size = size > gift->size ? size : gift->size;
    gift->kind |= kind;
    gift->thread = civguard_thread_of(at);
    while (taker && slot < CIVGUARD_MOST_TAKERS && gift->takers[slot] && gift->takers[slot] != taker)
        slot++;
    if (taker && slot < CIVGUARD_MOST_TAKERS)
        gift->takers[slot] = taker;
    else if (taker)
        gift->kind |= CIVGUARD_TO_ANY;
    civguard_unlock();
}

CIVGUARD_QUIET int civguard_was_given(const struct civguard_compartment *compartment, uintptr_t at, size_t size, int kind, uintptr_t taker)
{
    const struct civguard_span *gift;
    int slot, is_given;

    civguard_lock();
    gift = civguard_exactly(&civguard_all.gifts, at);
    is_given = gift && gift->kind & kind && gift->size >= size && (!gift->owner || gift->owner == compartment) && !civguard_is_gone(gift);
    if (is_given && taker && !(gift->kind & CIVGUARD_TO_ANY))
        for (slot = is_given = 0; slot < CIVGUARD_MOST_TAKERS; slot++)
            is_given |= gift->takers[slot] == taker;
    civguard_unlock();
    return is_given;
}

extern int civguard_unwind(int (*)(void *, void *), void *) __asm__("_Unwind_Backtrace");
extern uintptr_t civguard_frame_start(void *) __asm__("_Unwind_GetCFA");
extern uintptr_t civguard_frame_code(void *) __asm__("_Unwind_GetIP");

struct civguard_frame_search {
    uintptr_t at, start, return_slot, return_address;
};

/* Stops at the caller of the function whose frame holds `at`. */
CIVGUARD_QUIET int civguard_visit_frame(void *frame, void *data)
{
    struct civguard_frame_search *search = (struct civguard_frame_search *)data;
    uintptr_t start = civguard_frame_start(frame), slot;

    if (start <= search->at)
        return search->start = start, 0;
    search->return_address = civguard_frame_code(frame);
    for (slot = start - sizeof slot; search->start && slot >= search->start && !search->return_slot; slot -= sizeof slot)
        search->return_slot = *(const volatile uintptr_t *)slot == search->return_address ? slot : 0;
    return 1;
}

/* Notes which frame holds a loan. The unwinder takes locks of its own. */
CIVGUARD_OUTLINED void civguard_find_frame(uintptr_t at)
{
    struct civguard_frame_search search = {0, 0, 0, 0};
    struct civguard_span *loan;

    search.at = at;
    civguard_lock_modules();
    civguard_unwind(civguard_visit_frame, &search);
    civguard_unlock_modules();
    civguard_lock();
    if ((loan = civguard_exactly(&civguard_all.loans, at)))
        loan->return_slot = search.return_slot, loan->return_address = search.return_address;
    civguard_unlock();
}

/* It adds to a kind of loan. The host does not change that memory afterwards, so other bytes there are another variable's. */
enum { CIVGUARD_FIXED = 0x100 };

/* A loan lasts until its memory is freed, or its frame ends. */
CIVGUARD_QUIET void civguard_lend(struct civguard_call *call, const volatile void *pointer, size_t size, int kind)
{
    uintptr_t at = (uintptr_t)pointer;
    const void *thread = civguard_thread_of(at);
    struct civguard_span *loan;
    int is_in_new_frame, is_fixed = kind & CIVGUARD_FIXED;

    kind &= ~CIVGUARD_FIXED;
    /* A negative length says that it is a string. */
    if (size == (size_t)-1 && kind == CIVGUARD_LENT_READABLE)
        size = 0, kind = CIVGUARD_LENT_STRING;
    if (thread && kind == CIVGUARD_LENT_STRING)
        size = civguard_string_size(at, CIVGUARD_STACK_BYTES);
    if (!at || (!size && kind != CIVGUARD_LENT_STRING) || size > ~at / 2)
        return;
    civguard_lock();
    if (!(loan = civguard_exactly(&civguard_all.loans, at))) {
        civguard_clear(&civguard_all.loans, at, size);
        loan = civguard_insert(&civguard_all.loans, at, size, kind, call->compartment);
    }
    loan->return_slot = is_fixed || loan->thread != thread ? 0 : loan->return_slot;
    is_in_new_frame = thread && !is_fixed && !civguard_has_frame(loan);
    if (thread || size >= loan->size)
        loan->size = size, loan->kind = kind, loan->owner = call->compartment;
    if ((loan->thread = thread)) {
        loan->digest = civguard_digest(at, size);
        loan->call = kind == CIVGUARD_LENT_WRITABLE && call->loan_count < CIVGUARD_MOST_LOANS ? call : 0;
        if (loan->call)
            call->loans[call->loan_count++] = at;
    }
    civguard_unlock();
    if (is_in_new_frame)
        civguard_find_frame(at);
}

CIVGUARD_QUIET void civguard_lend_object(struct civguard_call *call, const volatile void *pointer, size_t size, int kind)
{
    if (pointer) {
        civguard_give(call, pointer, size, CIVGUARD_AS_OBJECT, 0);
        civguard_lend(call, pointer, size, kind);
    }
}

/* Notes what the library has left in the buffers that it was lent on the stack. */
CIVGUARD_QUIET void civguard_seal_loans(struct civguard_call *call)
{
    struct civguard_span *loan;

    while (call->loan_count > 0) {
        civguard_lock();
        if ((loan = civguard_exactly(&civguard_all.loans, call->loans[--call->loan_count])) && loan->call == call)
            loan->call = 0, loan->digest = civguard_digest(loan->start, loan->size);
        civguard_unlock();
    }
}

/* A vector of `count` strings. With a negative count, it ends at its NULL. */
CIVGUARD_QUIET void civguard_lend_strings(struct civguard_call *call, const volatile void *vector, long count)
{
    const char *const *strings = (const char *const *)vector;
    long index;

    for (index = 0; strings && (count < 0 ? strings[index] != 0 : index < count); index++)
        civguard_lend(call, strings[index], 0, CIVGUARD_LENT_STRING);
    civguard_lend(call, vector, (size_t)(index + (count < 0)) * sizeof *strings, CIVGUARD_LENT_READABLE);
}

CIVGUARD_QUIET void civguard_move(void *to, uintptr_t from, size_t size)
{
#ifdef CIVGUARD_SANITIZED
    civguard_copy(to, from, size);
#else
    __builtin_memmove(to, (const void *)from, size);
#endif
}

#define CIVGUARD_ROOM(name, size) unsigned char name[2 * (size)] __attribute__((__aligned__(16)))

/* `copies` is declared with CIVGUARD_ROOM. */
CIVGUARD_QUIET void civguard_save(struct civguard_call *call, const volatile void *pointer, size_t size, unsigned char *copies)
{
    struct civguard_saved *saved = &call->saved[call->saved_count];

    if (!pointer || call->saved_count == CIVGUARD_MOST_SAVED)
        return;
    saved->start = (uintptr_t)pointer, saved->size = size, saved->before = copies, saved->found = copies + size;
    civguard_move(copies, saved->start, size);
    call->saved_count++;
}

/* Where the bytes are that lay at `at` before the call. NULL if they were not saved. */
CIVGUARD_QUIET const void *civguard_before(const struct civguard_call *call, const volatile void *pointer)
{
    uintptr_t at = (uintptr_t)pointer;
    unsigned index;

    for (index = 0; call && index < call->saved_count; index++)
        if (at - call->saved[index].start < call->saved[index].size)
            return call->saved[index].before + (at - call->saved[index].start);
    return 0;
}

/* What a callback writes is the host's own value from then on. */
CIVGUARD_QUIET void civguard_update_saved(struct civguard_call *call)
{
    struct civguard_saved *saved;
    size_t at, step, byte;

    for (saved = call->saved; saved < call->saved + call->saved_count; saved++) {
        for (at = 0; at < saved->size; at += step) {
            step = saved->size - at < sizeof at ? saved->size - at : sizeof at;
            for (byte = 0; byte < step && saved->found[at + byte] == ((civguard_bytes)saved->start)[at + byte];)
                byte++;
            if (byte < step)
                civguard_move(saved->before + at, saved->start + at, step);
        }
    }
}
