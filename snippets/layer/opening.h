/*
 * civguard_tracker.h: what a generated boundary layer is built on. It knows
 * which memory is a library's own, or was lent to it, and checks values against
 * that. `civguard layer` writes it; do not edit it.
 * SPDX-License-Identifier: 0BSD
 *
 * It stops a library that lies. Code in the same address space can still write
 * anywhere, and only an isolation stops that.
 *
 * Any number of files can include it. Its state, and its stand-ins for malloc
 * and a few other functions, are weak symbols, of which the linker keeps one.
 */
#ifndef CIVGUARD_TRACKER_H
#define CIVGUARD_TRACKER_H

#if !defined(__linux__) || !defined(__GNUC__) || !defined(__ATOMIC_RELAXED)
#error "The boundary layer needs Linux, and gcc or clang. -DCIVGUARD_UNCHECKED builds without its checks."
#endif

#include "civguard.h"

/* The project's own warnings are not meant for this code. */
#pragma GCC system_header

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define CIVGUARD_SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || __has_feature(memory_sanitizer)
#define CIVGUARD_SANITIZED
#endif
#endif

#define CIVGUARD_SHARED __attribute__((__weak__, __used__, __visibility__("default")))
#define CIVGUARD_OPTIONAL(name) __asm__(name) __attribute__((__weak__, __visibility__("default")))
#define CIVGUARD_OUTLINED static __attribute__((__noinline__, __unused__))
/* It follows a `static` that is spelled out, for builds that make prototypes of all that they find in `*.c`. */
#define CIVGUARD_INLINE __inline__ __attribute__((__unused__))
#define CIVGUARD_QUIET CIVGUARD_UNSANITIZED CIVGUARD_FUNCTION

#ifdef __cplusplus
extern "C" {
#endif

/* The C library hides most of these in strict modes, so they go by other names. */
extern void *civguard_dlsym(void *, const char *) CIVGUARD_OPTIONAL("dlsym");
extern char *civguard_dlerror(void) CIVGUARD_OPTIONAL("dlerror");
extern int civguard_atfork(void (*)(void), void (*)(void), void (*)(void)) __asm__("pthread_atfork");
extern char *civguard_strdup(const char *) __asm__("strdup");
extern char *civguard_strerror(int) __asm__("strerror");
extern char **civguard_environ __asm__("__environ");
extern void civguard_ignore_leak(const void *) CIVGUARD_OPTIONAL("__lsan_ignore_object");
extern void *civguard_poisoned(uintptr_t, size_t) CIVGUARD_OPTIONAL("__asan_region_is_poisoned");
extern void *civguard_fake_stack(void) CIVGUARD_OPTIONAL("__asan_get_current_fake_stack");
extern void *civguard_fake_frame(void *, uintptr_t, void **, void **) CIVGUARD_OPTIONAL("__asan_addr_is_in_fake_stack");
