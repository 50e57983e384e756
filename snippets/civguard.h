/*
 * civguard.h: checks for values that come from another compartment.
 * SPDX-License-Identifier: 0BSD
 *
 * Permission to use, copy, modify, and/or distribute this software for any
 * purpose with or without fee is hereby granted.
 *
 * THE SOFTWARE IS PROVIDED "AS IS" AND THE AUTHOR DISCLAIMS ALL WARRANTIES
 * WITH REGARD TO THIS SOFTWARE INCLUDING ALL IMPLIED WARRANTIES OF
 * MERCHANTABILITY AND FITNESS. IN NO EVENT SHALL THE AUTHOR BE LIABLE FOR
 * ANY SPECIAL, DIRECT, INDIRECT, OR CONSEQUENTIAL DAMAGES OR ANY DAMAGES
 * WHATSOEVER RESULTING FROM LOSS OF USE, DATA OR PROFITS, WHETHER IN AN
 * ACTION OF CONTRACT, NEGLIGENCE OR OTHER TORTIOUS ACTION, ARISING OUT OF
 * OR IN CONNECTION WITH THE USE OR PERFORMANCE OF THIS SOFTWARE.
 *
 * Each check returns non-zero for "safe", evaluates each argument once, keeps
 * errno and is thread-safe. None needs a flag or a library of its own.
 *
 * The `_mapped` and `_writable` checks and verify_format need POSIX. They ask
 * the kernel whether an access would fault right now, so they stop crashes
 * only: your own secrets are mapped too, and pass. The `_owned` checks, near
 * the end, refuse those. They and is_in_domain need no C library.
 */
#ifndef CIVGUARD_H
#define CIVGUARD_H

#ifndef CIVGUARD_STRING_MAX
#define CIVGUARD_STRING_MAX 0x40000000 /* bytes, with the NUL */
#endif
#ifndef CIVGUARD_VECTOR_MAX
#define CIVGUARD_VECTOR_MAX 0x1000000 /* slots, with the NULL */
#endif

/* `size` bytes can be read, or written. NULL and a negative size never pass.
 * With a size of 0, every other pointer does. Outside Linux, a test for
 * writing passes only where CIVGUARD_SINGLE_THREADED is defined. */
#define is_pointer_mapped(ptr, size) is_array_mapped(ptr, size, 1)
#define is_pointer_writable(ptr, size) is_array_writable(ptr, size, 1)

/* The same, for `count` elements. */
#define is_array_mapped(ptr, count, element_size) \
    civguard_array(CIVGUARD_ADDRESS(ptr), CIVGUARD_WIDE(count), CIVGUARD_WIDE(element_size), 0)
#define is_array_writable(ptr, count, element_size) \
    civguard_array(CIVGUARD_ADDRESS(ptr), CIVGUARD_WIDE(count), CIVGUARD_WIDE(element_size), CIVGUARD_WRITING)

/* Readable up to and including a NUL, which lies within `max` bytes. */
#define is_string_mapped(s, max) civguard_string(CIVGUARD_ADDRESS(s), CIVGUARD_WIDE(max), 0)

/* For text that is only shown, mapped_string_or(s, fallback) gives `s` if it is
 * such a string, and else `fallback`. It is a function, and is defined below. */

/* Readable up to a NUL or for `n` bytes, as strncmp and "%.*s" need. */
#define is_prefix_mapped(s, n) civguard_string(CIVGUARD_ADDRESS(s), CIVGUARD_WIDE(n), 1)

/* Pointers that are readable up to and including a NULL, which lies within
 * `max` slots, like argv. The others also check the string in each slot, and
 * the last that each slot can be written. */
#define is_vector_mapped(v, max) civguard_vector(CIVGUARD_ADDRESS(v), CIVGUARD_WIDE(max), 0, 0)
#define is_string_vector_mapped(v, max) civguard_vector(CIVGUARD_ADDRESS(v), CIVGUARD_WIDE(max), 1, 0)
#define is_string_vector_writable(v, max) civguard_vector(CIVGUARD_ADDRESS(v), CIVGUARD_WIDE(max), 1, CIVGUARD_WRITING)

/* The first byte can be read. This cannot tell code from data. */
#define is_code_mapped(function_pointer) is_pointer_mapped(function_pointer, 1)

/* min <= value <= max, for integers of any mix of width and signedness. */
#define is_in_domain(value, min, max) \
    civguard_in_domain(CIVGUARD_NUMBER(value), CIVGUARD_NUMBER(min), CIVGUARD_NUMBER(max))

/* The handle looks like one of its kind. */
#define verify_format(handle, kind) civguard_handle(CIVGUARD_ADDRESS(handle), kind)
#define CIVGUARD_STREAM 1     /* a FILE * */
#define CIVGUARD_DESCRIPTOR 2 /* an open file descriptor */
#define CIVGUARD_OPAQUE 3     /* a mapped pointer, aligned like an int */

/* A field that was shared still has the value that was saved before. */
#define is_unchanged(field, saved) civguard_same((field) == (saved))

/* A `static struct civguard_ledger` lists the pointers that the other side has
 * been given. The first macro adds one and returns it. The others check that
 * one is listed, and the last also strikes it out. */
#define civguard_hand_out(ptr, ledger) civguard_add(ledger, ptr)
#define was_handed_out(ptr, ledger) civguard_look_up(ledger, CIVGUARD_ADDRESS(ptr), 0)
#define civguard_take_back(ptr, ledger) civguard_look_up(ledger, CIVGUARD_ADDRESS(ptr), 1)

/* ---- The rest is private. ---- */

#include <stddef.h>
#include <stdint.h>

#if !defined(__STDC_HOSTED__) || __STDC_HOSTED__
#define CIVGUARD_HOSTED
#include <errno.h>
#include <stdio.h>
#endif

/* Pointers travel as integers, so that a compiler assumes nothing of them.
 * Integers travel in the widest type, where a negative size is a huge one. */
#ifdef __SIZEOF_INT128__
typedef __uint128_t civguard_wide;
#else
typedef uintmax_t civguard_wide;
#endif
typedef const volatile unsigned char *civguard_bytes;

#ifdef __cplusplus
#define CIVGUARD_CAST(type, x) (type((x)))
#else /* the comma is for -Wbad-function-cast */
#define CIVGUARD_CAST(type, x) ((type)((void)0, (x)))
#endif
#define CIVGUARD_ADDRESS(x) CIVGUARD_CAST(uintptr_t, x)
#define CIVGUARD_WIDE(x) CIVGUARD_CAST(civguard_wide, (x) | 0)

/* Two arguments: the bits of x, and whether its type is signed. */
#define CIVGUARD_NUMBER(x) CIVGUARD_WIDE(x), ((0 ? (x) | 1 : 0) - 1 < 1)

#ifdef __GNUC__
#define CIVGUARD_FUNCTION static __inline__ __attribute__((__unused__))
#else
#define CIVGUARD_FUNCTION static
#endif

/* A check gives the same answer with and without a sanitizer. */
#if defined(__clang__)
#define CIVGUARD_UNSANITIZED __attribute__((__no_sanitize__("address", "memory", "thread")))
#elif defined(__GNUC__) && __GNUC__ >= 5
#define CIVGUARD_UNSANITIZED __attribute__((__no_sanitize_address__, __no_sanitize_thread__))
#else
#define CIVGUARD_UNSANITIZED
#endif

/* memcpy, out of the sanitizers' sight. */
CIVGUARD_UNSANITIZED CIVGUARD_FUNCTION void civguard_copy(void *to, uintptr_t from, size_t size)
{
    typedef unsigned char *civguard_target;

    while (size-- > 0)
        CIVGUARD_CAST(civguard_target, to)[size] = CIVGUARD_CAST(civguard_bytes, from)[size];
}

CIVGUARD_FUNCTION int civguard_at_most(civguard_wide a, int a_signed, civguard_wide b, int b_signed)
{
    int a_negative = a_signed && a > ~a, b_negative = b_signed && b > ~b;

    return a_negative == b_negative ? a <= b : a_negative;
}

CIVGUARD_FUNCTION int civguard_in_domain(civguard_wide value, int value_signed, civguard_wide low,
                                         int low_signed, civguard_wide high, int high_signed)
{
    return civguard_at_most(low, low_signed, value, value_signed)
        && civguard_at_most(value, value_signed, high, high_signed);
}

/* A function, so that a verification can see it fail. */
CIVGUARD_FUNCTION int civguard_same(int is_same)
{
    return is_same;
}

#if defined(CIVGUARD_HOSTED) && !defined(_WIN32)
#define CIVGUARD_PAGE 4096u /* every real page size is a multiple */

#if defined(__linux__) && defined(__ATOMIC_RELAXED)
#include <sys/syscall.h>
/* syscall(2) by another name, since libc hides it in strict modes. Unlike
 * write(2), it is not intercepted by sanitizers. */
extern long civguard_syscall(long, ...) __asm__("syscall");
#define CIVGUARD_PIPE(ends) civguard_syscall(SYS_pipe2, ends, 0L)
#define CIVGUARD_MOVE(call, fd, at) civguard_syscall(SYS_##call, (fd) + 0L, at, 1L)
#define CIVGUARD_CLOSE(fd) civguard_syscall(SYS_close, (fd) + 0L)
#ifdef SYS_fcntl64
#define CIVGUARD_GETFD(fd) civguard_syscall(SYS_fcntl64, fd, 1L)
#else
#define CIVGUARD_GETFD(fd) civguard_syscall(SYS_fcntl, fd, 1L)
#endif
#if defined(SYS_futex) && !defined(CIVGUARD_PORTABLE)
#define CIVGUARD_FAST
#endif
#else
#include <fcntl.h>
#include <unistd.h>
typedef void *civguard_buffer;
#define CIVGUARD_PIPE(ends) pipe(ends)
#define CIVGUARD_MOVE(call, fd, at) call(fd, CIVGUARD_CAST(civguard_buffer, at), 1)
#define CIVGUARD_CLOSE(fd) close(fd)
#define CIVGUARD_GETFD(fd) fcntl(CIVGUARD_CAST(int, fd), F_GETFD)
#endif

#if defined(CIVGUARD_FAST) || defined(CIVGUARD_SINGLE_THREADED)
#define CIVGUARD_SEES_WRITES 1
#define CIVGUARD_WRITING 1
#else
#define CIVGUARD_SEES_WRITES 0
#define CIVGUARD_WRITING civguard_cannot_tell()
#ifdef __GNUC__
__attribute__((__deprecated__("this check always refuses here, unless CIVGUARD_SINGLE_THREADED is defined")))
#endif
CIVGUARD_FUNCTION int civguard_cannot_tell(void)
{
    return 1;
}
#endif

#ifdef CIVGUARD_FAST
/* Has the kernel touch the word around `at` and change nothing.
 * Returns 1 if it could, 0 if it faulted, and -1 for any other answer. */
CIVGUARD_FUNCTION int civguard_touch(uintptr_t at, int writing)
{
    int nobody = 0;

    if (writing) {
        /* FUTEX_WAKE_OP_PRIVATE adds 0 atomically. It would wake a waiter only
         * if the word held -2047, and waiters must expect that. */
        if (civguard_syscall(SYS_futex, &nobody, 133L, 0L, 0L, at - at % 4, 0x10000801L) >= 0)
            return 1;
    } else if (civguard_syscall(SYS_rt_sigprocmask, -1L, at - at % 8, 0L, 8L) >= 0) {
        return -1;
    } else if (errno == EINVAL) {
        return 1; /* it read the mask before it refused the invalid `how` */
    }
    return errno == EFAULT ? 0 : -1;
}

/* Emulators and system call filters may answer otherwise, so try it out once. */
CIVGUARD_FUNCTION int civguard_touch_works(int writing)
{
    static const int constant = 1;
    static int verdicts[2];
    int verdict = __atomic_load_n(&verdicts[writing], __ATOMIC_RELAXED);

    if (verdict == 0) {
        uintptr_t good = CIVGUARD_ADDRESS(&verdict), bad = writing ? CIVGUARD_ADDRESS(&constant) : 8;

        verdict = civguard_touch(good, writing) == 1 && civguard_touch(bad, writing) == 0 ? 1 : -1;
        __atomic_store_n(&verdicts[writing], verdict, __ATOMIC_RELAXED);
    }
    return verdict > 0;
}
#endif

/* The portable probe sends the byte into a pipe. Only putting it back shows
 * that it is writable, and that could undo another thread's update, so without
 * CIVGUARD_SINGLE_THREADED it cannot tell, and refuses. */
CIVGUARD_FUNCTION int civguard_send(uintptr_t at, int writing)
{
    int ends[2] = {-1, -1}, ok;

#ifndef CIVGUARD_SINGLE_THREADED
    if (writing)
        return 0;
#endif
    if (CIVGUARD_PIPE(ends) != 0)
        return 0;
    ok = CIVGUARD_MOVE(write, ends[1], at) == 1 && (!writing || CIVGUARD_MOVE(read, ends[0], at) == 1);
    CIVGUARD_CLOSE(ends[0]);
    CIVGUARD_CLOSE(ends[1]);
    return ok;
}

/* Whether the page that holds `at` can be read, or written. */
CIVGUARD_FUNCTION int civguard_page(uintptr_t at, int writing)
{
    int saved = errno, ok = -1;

    if (at < CIVGUARD_PAGE)
        return 0;
#ifdef CIVGUARD_FAST
    if (civguard_touch_works(writing))
        ok = civguard_touch(at, writing);
#endif
    if (ok < 0)
        ok = civguard_send(at, writing);
    errno = saved;
    return ok;
}

CIVGUARD_FUNCTION int civguard_array(uintptr_t at, civguard_wide count, civguard_wide size, int writing)
{
    uintptr_t room = ~at, last;

    if ((count | size) > CIVGUARD_ADDRESS(-1) / 2 || (size > 1 && count > room / size))
        return 0;
    if (count == 0 || size == 0)
        return 1;
    last = at + CIVGUARD_ADDRESS(count * size - 1);
    /* The far end goes first, which refuses a wild size at once. */
    if (at == 0 || last < at || !civguard_page(last, writing))
        return 0;
    for (; at / CIVGUARD_PAGE < last / CIVGUARD_PAGE; at += CIVGUARD_PAGE - at % CIVGUARD_PAGE)
        if (!civguard_page(at, writing))
            return 0;
    return 1;
}

CIVGUARD_UNSANITIZED CIVGUARD_FUNCTION int civguard_string(uintptr_t at, civguard_wide max, int may_be_cut)
{
    if (at == 0)
        return 0;
    while (max > 0) {
        uintptr_t run = CIVGUARD_PAGE - at % CIVGUARD_PAGE;

        if (!civguard_page(at, 0))
            return 0;
        if (run > max)
            run = CIVGUARD_ADDRESS(max);
        for (max -= run; run > 0; run--, at++)
            if (*CIVGUARD_CAST(civguard_bytes, at) == 0)
                return 1;
    }
    return may_be_cut;
}

CIVGUARD_FUNCTION const char *mapped_string_or(const char *s, const char *fallback)
{
    return s && is_string_mapped(s, CIVGUARD_STRING_MAX) ? s : fallback;
}

CIVGUARD_FUNCTION int civguard_vector(uintptr_t at, civguard_wide max, int strings, int writing)
{
    uintptr_t slot, known = 0; /* the last address that is known to be readable */

    for (; max > 0; max--, at += sizeof slot) {
        if (known == 0 || at + (sizeof slot - 1) > known) {
            if (!civguard_array(at, sizeof slot, 1, writing))
                return 0;
            known = (at + (sizeof slot - 1)) | (CIVGUARD_PAGE - 1);
        }
        civguard_copy(&slot, at, sizeof slot);
        if (slot == 0)
            return 1;
        if (strings && !is_string_mapped(slot, CIVGUARD_STRING_MAX))
            return 0;
    }
    return 0;
}

#if defined(__GLIBC__) && !defined(__UCLIBC__)
/* A cursor is unset or in the buffer, unless ungetc has opened a second one. */
CIVGUARD_FUNCTION int civguard_cursor(const FILE *stream, const char *cursor)
{
    uintptr_t at = CIVGUARD_ADDRESS(cursor);

    return at == 0
        || (at >= CIVGUARD_ADDRESS(stream->_IO_buf_base) && at <= CIVGUARD_ADDRESS(stream->_IO_buf_end))
        || (stream->_IO_save_base && (civguard_page(at, 0) || civguard_page(at - 1, 0)));
}

CIVGUARD_FUNCTION int civguard_buffers(const FILE *stream)
{
    uintptr_t base = CIVGUARD_ADDRESS(stream->_IO_buf_base);
    uintptr_t size = CIVGUARD_ADDRESS(stream->_IO_buf_end) - base;
    int writing = CIVGUARD_SEES_WRITES && stream->_IO_write_end != stream->_IO_write_base;

    return (size == 0 || civguard_array(base, size, 1, writing))
        && civguard_cursor(stream, stream->_IO_read_base) && civguard_cursor(stream, stream->_IO_write_base)
        && civguard_cursor(stream, stream->_IO_read_ptr) && civguard_cursor(stream, stream->_IO_write_ptr)
        && civguard_cursor(stream, stream->_IO_read_end) && civguard_cursor(stream, stream->_IO_write_end)
        && civguard_cursor(stream, stream->_IO_save_base) && civguard_cursor(stream, stream->_IO_save_end)
        && (!stream->_markers || is_pointer_mapped(stream->_markers, 1))
        && (!stream->_chain || is_pointer_mapped(stream->_chain, sizeof(FILE)));
}

CIVGUARD_FUNCTION int civguard_stream(uintptr_t at)
{
    FILE stream;
    uintptr_t methods; /* glibc keeps this pointer just after the FILE */
    int tries, locked = 0;

    if (at % sizeof methods != 0 || !civguard_array(at, sizeof stream + sizeof methods, 1, CIVGUARD_SEES_WRITES))
        return 0;
    civguard_copy(&methods, at + sizeof stream, sizeof methods);
    /* Another thread may be moving the cursors. Taking a lock that may be forged
     * could hang, so look again, and pass over the cursors while it is held. */
    for (tries = 0; tries < 8; tries++) {
        civguard_copy(&stream, at, sizeof stream);
        if ((stream._flags >> 16 & 0xffff) != 0xfbad || !is_pointer_mapped(methods, sizeof methods))
            return 0;
        if (!(stream._flags & 0x8000)) { /* _IO_USER_LOCK */
            if (!civguard_array(CIVGUARD_ADDRESS(stream._lock), 2 * sizeof(int) + sizeof(void *), 1, CIVGUARD_SEES_WRITES))
                return 0;
            civguard_copy(&locked, CIVGUARD_ADDRESS(stream._lock), sizeof locked);
        }
        if (locked == 1 || locked == 2 || civguard_buffers(&stream))
            return 1;
    }
    return 0;
}
#else /* a FILE is opaque here */
CIVGUARD_FUNCTION int civguard_stream(uintptr_t at)
{
    return at % sizeof(int) == 0 && civguard_array(at, sizeof(int), 1, CIVGUARD_SEES_WRITES);
}
#endif

CIVGUARD_FUNCTION int civguard_handle(uintptr_t handle, int kind)
{
    int saved = errno, ok = 0;

    if (kind == CIVGUARD_STREAM)
        ok = civguard_stream(handle);
    else if (kind == CIVGUARD_DESCRIPTOR)
        ok = handle <= 0x7fffffff && CIVGUARD_GETFD(handle) != -1;
    else if (kind == CIVGUARD_OPAQUE)
        ok = handle % sizeof(int) == 0 && is_pointer_mapped(handle, 1);
    errno = saved;
    return ok;
}
#endif /* POSIX */

#ifdef CIVGUARD_HOSTED
/* A hash set with linear probing. 0 marks a free slot. */
struct civguard_ledger {
    uintptr_t *slots;
    size_t size, count;
    long lock;
};

#ifdef __GNUC__
#define CIVGUARD_LOCK(ledger) while (__sync_lock_test_and_set(&(ledger)->lock, 1)) continue
#define CIVGUARD_UNLOCK(ledger) __sync_lock_release(&(ledger)->lock)
#define CIVGUARD_LIBC(function) __builtin_##function
#else /* C89 has no atomics, so the caller has to lock */
#include <stdlib.h>
#define CIVGUARD_LIBC(function) function
#define CIVGUARD_LOCK(ledger) (void)0
#define CIVGUARD_UNLOCK(ledger) (void)0
#endif

/* The slot that holds `at`, or else the free one that it would go in. */
CIVGUARD_FUNCTION uintptr_t *civguard_slot(const struct civguard_ledger *ledger, uintptr_t at)
{
    size_t index = (at ^ at >> 17) * 0x9e3779b1u >> 8;

    while (ledger->slots[index %= ledger->size] != 0 && ledger->slots[index] != at)
        index++;
    return &ledger->slots[index];
}

CIVGUARD_FUNCTION void civguard_grow(struct civguard_ledger *ledger)
{
    typedef uintptr_t *civguard_slots;
    uintptr_t *old = ledger->slots;
    size_t index = ledger->size, size = 2 * index + 61;
    void *larger = CIVGUARD_LIBC(calloc)(size, sizeof *old);

    if (!larger)
        return;
    ledger->slots = CIVGUARD_CAST(civguard_slots, larger);
    ledger->size = size;
    while (index-- > 0)
        if (old[index] != 0)
            *civguard_slot(ledger, old[index]) = old[index];
    CIVGUARD_LIBC(free)(old);
}

/* With no memory left to list it in, the pointer will be refused later. */
CIVGUARD_FUNCTION void *civguard_add(struct civguard_ledger *ledger, void *ptr)
{
    uintptr_t at = CIVGUARD_ADDRESS(ptr);
    int saved = errno;

    CIVGUARD_LOCK(ledger);
    if (2 * ledger->count >= ledger->size)
        civguard_grow(ledger);
    if (at != 0 && ledger->count + 1 < ledger->size && *civguard_slot(ledger, at) == 0) {
        *civguard_slot(ledger, at) = at;
        ledger->count++;
    }
    CIVGUARD_UNLOCK(ledger);
    errno = saved;
    return ptr;
}

CIVGUARD_FUNCTION int civguard_look_up(struct civguard_ledger *ledger, uintptr_t at, int striking)
{
    uintptr_t *slot;
    int found;

    CIVGUARD_LOCK(ledger);
    found = at != 0 && ledger->size > 0 && *civguard_slot(ledger, at) == at;
    if (found && striking) {
        slot = civguard_slot(ledger, at);
        *slot = 0;
        ledger->count--;
        /* What follows may have been put there because this slot was taken. */
        while (*(slot = slot + 1 < ledger->slots + ledger->size ? slot + 1 : ledger->slots) != 0) {
            at = *slot;
            *slot = 0;
            *civguard_slot(ledger, at) = at;
        }
    }
    CIVGUARD_UNLOCK(ledger);
    return found;
}
#endif /* CIVGUARD_HOSTED */

/* ---- Ownership ----
 *
 * These pass only memory that is the other side's own, or was lent to it. They
 * take the arguments of their `_mapped` twins, and then the owner, which the
 * compartment's own header defines. */
#define is_pointer_owned(ptr, size, owner) is_array_owned(ptr, size, 1, owner)
#define is_pointer_owned_writable(ptr, size, owner) is_array_owned_writable(ptr, size, 1, owner)
#define is_array_owned(ptr, count, element_size, owner) \
    civguard_owned_array(CIVGUARD_ADDRESS(ptr), CIVGUARD_WIDE(count), CIVGUARD_WIDE(element_size), 'r', owner)
#define is_array_owned_writable(ptr, count, element_size, owner) \
    civguard_owned_array(CIVGUARD_ADDRESS(ptr), CIVGUARD_WIDE(count), CIVGUARD_WIDE(element_size), 'w', owner)
#define is_string_owned(s, max, owner) civguard_owned_string(CIVGUARD_ADDRESS(s), CIVGUARD_WIDE(max), 0, owner)
#define is_prefix_owned(s, n, owner) civguard_owned_string(CIVGUARD_ADDRESS(s), CIVGUARD_WIDE(n), 1, owner)
#define is_vector_owned(v, max, owner) civguard_owned_vector(CIVGUARD_ADDRESS(v), CIVGUARD_WIDE(max), 0, 'r', owner)
#define is_string_vector_owned(v, max, owner) \
    civguard_owned_vector(CIVGUARD_ADDRESS(v), CIVGUARD_WIDE(max), 1, 'r', owner)
#define is_string_vector_owned_writable(v, max, owner) \
    civguard_owned_vector(CIVGUARD_ADDRESS(v), CIVGUARD_WIDE(max), 1, 'w', owner)

/* One of the owner's functions, and the start of a block that it may have freed. */
#define is_code_owned(function_pointer, owner) civguard_owned_array(CIVGUARD_ADDRESS(function_pointer), 1, 1, 'x', owner)
#define is_block_owned(ptr, owner) civguard_owned_array(CIVGUARD_ADDRESS(ptr), 1, 1, 'f', owner)

/* An owner that has a thread can move the NUL after a check. This gives a copy
 * from malloc if is_string_owned passes the string, and else NULL. */
#define copy_owned_string(s, max, owner) civguard_owned_copy(CIVGUARD_ADDRESS(s), CIVGUARD_WIDE(max), owner)

/* `bytes` tells how many bytes from `at` on are the owner's for an access: 'r'
 * to read, 'w' to write, 'x' to call or 'f' to free. It may tell of fewer, and
 * is then asked again. Without it, the owner has the `size` bytes at `start`. */
struct civguard_owner {
    size_t (*bytes)(const void *at, int access);
    const void *start;
    size_t size;
};

/* The one primitive. */
CIVGUARD_FUNCTION size_t civguard_owned(uintptr_t at, int mode, const struct civguard_owner *owner)
{
    typedef const void *civguard_pointer;
    uintptr_t offset = at - CIVGUARD_ADDRESS(owner->start);
    size_t size = (mode == 'r' || mode == 'w') && offset < owner->size ? owner->size - offset : 0;

    if (owner->bytes && at != 0) {
#ifdef errno
        int saved = errno;
#endif
        size = owner->bytes(CIVGUARD_CAST(civguard_pointer, at), mode);
#ifdef errno
        errno = saved;
#endif
    }
    return size < ~at ? size : ~at;
}

CIVGUARD_FUNCTION int civguard_owned_array(uintptr_t at, civguard_wide count, civguard_wide size, int mode,
                                           struct civguard_owner owner)
{
    uintptr_t most = CIVGUARD_ADDRESS(-1) / 2, left = CIVGUARD_ADDRESS(count) * CIVGUARD_ADDRESS(size), run;

    if ((count | size) > most || (size > 1 && count > most / CIVGUARD_ADDRESS(size)))
        return 0;
    /* Even an empty range has to start in a fixed stretch, or at its end. */
    if (!owner.bytes && at - CIVGUARD_ADDRESS(owner.start) > owner.size)
        return 0;
    for (; left > 0; at += run, left -= run) {
        if ((run = civguard_owned(at, mode, &owner)) == 0)
            return 0;
        run = run < left ? run : left;
    }
    return 1;
}

/* Sets `length` to that of the string, or to `max` if no NUL comes first. */
CIVGUARD_UNSANITIZED CIVGUARD_FUNCTION int civguard_measure(uintptr_t at, civguard_wide max, size_t *length,
                                                            const struct civguard_owner *owner)
{
    size_t run = 0;

    for (*length = 0; *length < max; ++*length, run--) {
        if (run == 0 && (run = civguard_owned(at + *length, 'r', owner)) == 0)
            return 0;
        if (CIVGUARD_CAST(civguard_bytes, at)[*length] == 0)
            break;
    }
    return at != 0;
}

CIVGUARD_FUNCTION int civguard_owned_string(uintptr_t at, civguard_wide max, int may_be_cut,
                                            struct civguard_owner owner)
{
    size_t length;

    return civguard_measure(at, max, &length, &owner) && (may_be_cut || length < max);
}

CIVGUARD_FUNCTION int civguard_owned_vector(uintptr_t at, civguard_wide max, int strings, int mode,
                                            struct civguard_owner owner)
{
    uintptr_t slot;

    for (; max > 0 && civguard_owned_array(at, sizeof slot, 1, mode, owner); max--, at += sizeof slot) {
        civguard_copy(&slot, at, sizeof slot);
        if (slot == 0)
            return 1;
        if (strings && !is_string_owned(slot, CIVGUARD_STRING_MAX, owner))
            return 0;
    }
    return 0;
}

#ifdef CIVGUARD_LIBC
CIVGUARD_FUNCTION char *civguard_owned_copy(uintptr_t at, civguard_wide max, struct civguard_owner owner)
{
    typedef char *civguard_text;
    size_t length;
    int saved = errno;
    void *copy = NULL;

    if (civguard_measure(at, max, &length, &owner) && length < max && (copy = CIVGUARD_LIBC(calloc)(length + 1, 1)))
        civguard_copy(copy, at, length);
    errno = saved;
    return CIVGUARD_CAST(civguard_text, copy);
}
#endif

/* civguard_fail(message) ends the program, for a guard whose function has no
 * way to fail. It prints the message and exits with 70. No stream is flushed
 * and no exit handler runs, since those may trust what was refused. To do
 * something else first, define CIVGUARD_ON_FAILURE(message). Without a C
 * library, it prints nothing and traps. */
#if defined(CIVGUARD_HOSTED) && defined(_WIN32)
#include <stdlib.h>
#endif
#ifdef __GNUC__
__attribute__((__noreturn__))
#endif
CIVGUARD_FUNCTION int civguard_fail(const char *message)
{
#ifdef CIVGUARD_ON_FAILURE
    CIVGUARD_ON_FAILURE(message);
#elif defined(CIVGUARD_MOVE)
    while (*message && CIVGUARD_MOVE(write, 2, CIVGUARD_ADDRESS(message)) == 1)
        message++;
    while (CIVGUARD_MOVE(write, 2, CIVGUARD_ADDRESS("\n")) < 0 && errno == EINTR)
        continue;
#elif defined(CIVGUARD_HOSTED)
    fprintf(stderr, "%s\n", message);
    fflush(stderr);
#endif
    (void)message;
    for (;;)
#if defined(CIVGUARD_MOVE) && defined(__linux__) && defined(__ATOMIC_RELAXED)
        civguard_syscall(SYS_exit_group, 70L);
#elif defined(CIVGUARD_MOVE) || defined(CIVGUARD_HOSTED)
        _exit(70);
#elif defined(__GNUC__)
        __builtin_trap();
#else
        continue;
#endif
}

#endif
