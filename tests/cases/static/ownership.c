// What closes a pointer, and what only keeps it from crashing. tests/e2e/analysis/cases.rs explains the marks.

//= a pointer that is only mapped has a gap of its own
#include <stdio.h>
#include <stdlib.h>
#include "civguard.h"
char *lib_text(void); int *lib_cell(void); FILE *lib_log(void); void (*lib_hook(void))(void);
void text(void) { char *s = lib_text(); if (is_string_mapped(s, 99)) puts(s); }
//                                                                        ^ gap=only-mapped impact=~confidentiality
void cell(void) { int *p = lib_cell(); if (is_pointer_writable(p, sizeof *p)) *p = 1; }
//                                                                             ^ gap=only-mapped
void stream(void) { FILE *f = lib_log(); if (verify_format(f, CIVGUARD_STREAM)) fputs("x", f); }
//                                                                                         ^ gap=only-mapped
void code(void) { void (*f)(void) = lib_hook(); if (is_code_mapped(f)) f(); }
//                                                                     ^ gap=only-mapped

//= that is no finding where only availability is protected
//! protect = ['availability']
#include <stdio.h>
#include "civguard.h"
char *lib_text(void);
void text(void) { char *s = lib_text(); if (is_string_mapped(s, 99)) puts(s); }

//= a check that accepts one value closes it with no isolation
#include "civguard.h"
struct tally { int lines; };
static struct tally tally;
static struct civguard_ledger lent;
struct tally *lib_tally(void);
void same(void) { struct tally *p = lib_tally(); if (p == &tally) p->lines++; }
void listed(void) { struct tally *p = lib_tally(); if (p && was_handed_out(p, &lent)) p->lines++; }

//= checks of ownership
//! isolation = 'owned'
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "civguard.h"
size_t owned(const void *at, int access);
static const struct civguard_owner by_lib = {owned, 0, 0}, by_other = {owned, 0, 0};
int *lib_cell(void); char *lib_text(void); FILE *lib_log(void); void (*lib_hook(void))(void);
int get(void) { int *p = lib_cell(); return is_pointer_owned(p, sizeof *p, by_lib) ? *p : 0; }
void set(void) { int *p = lib_cell(); if (is_pointer_owned_writable(p, sizeof *p, by_lib)) *p = 1; }
void code(void) { void (*f)(void) = lib_hook(); if (is_code_owned(f, by_lib)) f(); }
void block(void) { int *p = lib_cell(); if (is_block_owned(p, by_lib)) free(p); }
void copy(void) { char *s = copy_owned_string(lib_text(), 99, by_lib); if (s) puts(s); free(s); }
void unasked(void) { char *s = copy_owned_string(lib_text(), 99, by_lib); puts(s); }
//                                                                             ^ gap=null
void too_long(void) { char to[8], *s = copy_owned_string(lib_text(), 9, by_lib); if (s) strcpy(to, s); }
//                                                                                                 ^ gap=loose-bound
void changed(void) { char *s = lib_text(); if (is_string_owned(s, 99, by_lib) && lib_cell()) puts(s); }
//                                                                                                ^ gap=only-mapped
void kept(void) { char *s = lib_text(); if (is_string_owned(s, 99, by_lib)) putenv(s); }
//                                                                                 ^ gap=only-mapped
void write_to_read(void) { int *p = lib_cell(); if (is_pointer_owned(p, sizeof *p, by_lib)) *p = 1; }
//                                                                                           ^ gap=wrong-check
int too_short(void) { int *p = lib_cell(); return is_pointer_owned(p, 1, by_lib) ? *p : 0; }
//                                                                                  ^ gap=short-check
int others(void) { int *p = lib_cell(); return is_pointer_owned(p, sizeof *p, by_other) ? *p : 0; }
//                                                                                         ^ gap=only-mapped
void no_block(void) { int *p = lib_cell(); if (is_pointer_owned_writable(p, 4, by_lib)) free(p); }
//                                                                                           ^ gap=only-mapped
void stream(void) { FILE *f = lib_log(); if (is_pointer_owned_writable(f, 999, by_lib)) fputs("x", f); }
//                                                                                                 ^ gap=wrong-check
int straddling(void) {
    int *p = lib_cell();
    return is_pointer_owned(p, 4, by_lib) && is_pointer_mapped(p, 8) ? p[1] : 0;
//                                                                     ^ gap=only-mapped
}

//= an isolation in the attacker's own code tells nothing
//! isolation = 'owned'
#include "civguard.h"
size_t owned(const void *at, int access);
static const struct civguard_owner by_lib = {owned, 0, 0};
int *lib_cell(void);
int get(void) { int *p = lib_cell(); return is_pointer_owned(p, sizeof *p, by_lib) ? *p : 0; }
//                                                                                    ^ gap=only-mapped
//- lib.c
#include <stddef.h>
size_t owned(const void *at, int access) { return at && access ? 4096 : 0; }
