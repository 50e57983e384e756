/*
 * The boundary layer for @NAME@. Include it after the library's own headers.
 *
 * Each line below says what a function or a callback may hand over, and what is
 * lent to it. They were inferred. Correct any that is wrong, and run
 * `civguard layer --apply`: it keeps what stands here, and adds what is missing.
 * `unchecked` switches a check off, and a line that starts with # is a note.
 *
 * ---- Contracts ----
@CONTRACTS@
 */
/* clang-format off */
#if defined(__CIVGUARD__)
/* civguard's own analysis reads the contracts in place of the code. */
#include "civguard.h"
#define CIVGUARD_CALLBACK(name)
#define CIVGUARD_BEFORE(field) civguard_pointer_before()
void *civguard_pointer_before(void);
extern const struct civguard_owner by_@NAME@;
#elif defined(CIVGUARD_UNCHECKED)
#include "civguard.h"
#define CIVGUARD_CALLBACK(name) enum { civguard_unchecked }
#define CIVGUARD_BEFORE(field) (field)
#ifndef by_@NAME@
static const struct civguard_owner civguard_anyone_@NAME@ = {0, 0, (size_t)-1};
#define by_@NAME@ civguard_anyone_@NAME@
#endif
#else
#include "civguard_tracker.h"
#define CIVGUARD_INCLUDED
#include "civguard_@NAME@_layer.c"
#undef CIVGUARD_INCLUDED
#endif
