/*
 * The boundary layer for the module @NAME@. Include it after all other headers.
 *
 * Each `struct` line below says what the module may do to the fields of a struct
 * that it is lent, and each `callback` line what it may pass to a function of
 * the program's. They were inferred from its source. Correct any that is wrong,
 * and run `civguard layer --apply`: it keeps what stands here, and adds what is
 * missing. `unchecked` switches a check off, and a line that starts with # is a note.
 *
 * ---- Contracts ----
@CONTRACTS@
 */
/* clang-format off */
#include "civguard.h"
#if defined(__CIVGUARD__) || defined(CIVGUARD_UNCHECKED)
/* civguard's own analysis reads the contracts in place of the code. */
#define CIVGUARD_HOOK(function, arguments) function arguments
#ifdef __CIVGUARD__
#define CIVGUARD_IMPORT(name)
#else
#define CIVGUARD_IMPORT(name) enum { civguard_unchecked }
#endif
#else
#define CIVGUARD_INCLUDED
#include "civguard_@NAME@_layer.c"
#undef CIVGUARD_INCLUDED
#endif
