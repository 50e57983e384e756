// Checks as maintainers write them, and their near misses. tests/e2e/analysis/cases.rs explains the marks.

//= a macro for the smaller of two numbers
#include <string.h>
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MIN_ONCE(a, b) ({ __auto_type a_ = (a); __auto_type b_ = (b); a_ > b_ ? b_ : a_; })
#define MIN_TYPED(a, b) ({ __typeof__(a) a_ = (a); __typeof__(b) b_ = (b); a_ > b_ ? b_ : a_; })
size_t lib_size(void);
static char cells[30];
void plain(void) { size_t size = lib_size(); memset(cells, 0, MIN(size, sizeof cells)); }
void once(void) { memset(cells, 0, MIN_ONCE(lib_size(), sizeof cells)); }
void in_a_loop(void) {
    size_t size = lib_size();
    for (size_t at = 0; at < MIN_TYPED(size, sizeof cells); at++) cells[at] = 0;
}

//= the smaller of two numbers can be too large, or negative
#include <string.h>
#define MIN(a, b) ((a) < (b) ? (a) : (b))
int lib_size(void);
static char cells[30];
void too_large(void) {
    unsigned size = lib_size();
    size = MIN(size, 32);
    memset(cells, 0, size);
//                   ^^^^ gap=loose-bound
}
void negative(void) {
    int size = lib_size();
    size = MIN(size, 30);
    memset(cells, 0, size);
//                   ^^^^ gap=lower-bound
}

//= a range test by hand
#include <stdint.h>
#include <string.h>
uint32_t lib_word(void);
static char flash[8192];
void by_subtraction(void) {
    uint32_t start = lib_word(), bytes = lib_word();
    if (start > sizeof flash || bytes > sizeof flash - start) return;
    memset(flash + start, 0xff, bytes);
}
void by_a_wider_sum(void) {
    uint32_t start = lib_word(), bytes = lib_word();
    if ((uint64_t)start + bytes <= sizeof flash) memset(flash + start, 0xff, bytes);
}
#define ENDS_IN(array, p, n) ((uintptr_t)(p) + (n) <= (uintptr_t)(array) + sizeof(array))
void by_addresses(void) {
    char *page = flash + lib_word();
    uint32_t bytes = lib_word();
    if (ENDS_IN(flash, page, bytes)) memset(page, 0xff, bytes);
}

//= a range test by hand that wraps
#include <stdint.h>
#include <string.h>
uint32_t lib_word(void);
static char flash[8192];
void by_subtraction(void) {
    uint32_t start = lib_word();
    if (sizeof flash - start >= 16) memset(flash + start, 0xff, 16);
//                                                 ^^^^^ scalar
}
void by_a_narrow_sum(void) {
    uint32_t start = lib_word();
    if (start + 16 <= sizeof flash) memset(flash + start, 0xff, 16);
//                                                 ^^^^^ gap=overflow
}

//= a verdict that is compared with a constant
#include <stddef.h>
enum { FALSE, TRUE };
int in_guest(const void *at, size_t size);
short *lib_port(void);
void is_true(void) { short *port = lib_port(); if (in_guest(port, sizeof *port) == TRUE) *port = 80; }
void not_false(void) { short *port = lib_port(); if (FALSE != in_guest(port, sizeof *port)) *port = 80; }
void leaves(void) { short *port = lib_port(); if (in_guest(port, sizeof *port) != TRUE) return; *port = 80; }
void is_false(void) { short *port = lib_port(); if (in_guest(port, sizeof *port) == FALSE) *port = 80; }
//                                                                                          ^^^^ pointer
void never(void) { short *port = lib_port(); if (in_guest(port, sizeof *port) < FALSE) return; *port = 80; }
//                                                                                              ^^^^ pointer
//- civguard.toml
[[compartment]]
name = "lib"
model = "sandbox"
interface = ["lib_*"]
[[fix.validator]]
function = "in_guest"
checks = "pointer"
arguments = ["{value}", "{size}"]

//= a status variable that holds one verdict after another
#include <stddef.h>
int in_guest(const void *at, size_t size), take_lock(void);
short *lib_port(void);
int each_tested(void) {
    short *port = lib_port();
    int status = in_guest(port, sizeof *port);
    if (status == 0) return -1;
    status = take_lock();
    if (status == 0) return -2;
    return *port;
}
int chained(void) {
    short *port = lib_port();
    int status = take_lock();
    if (status) status = in_guest(port, sizeof *port);
    return status ? *port : -1;
}
int overwritten(void) {
    short *port = lib_port();
    int status = in_guest(port, sizeof *port);
    status = take_lock();
    return status ? *port : -1;
//                   ^^^^ pointer
}
//- civguard.toml
[[compartment]]
name = "lib"
model = "sandbox"
interface = ["lib_*"]
[[fix.validator]]
function = "in_guest"
checks = "pointer"
arguments = ["{value}", "{size}"]

//= a failure that only sets an error code
#include <errno.h>
unsigned lib_unit(void);
static int units[5];
int tested(void) {
    unsigned unit = lib_unit();
    int error = 0;
    if (unit > 4) error = EINVAL;
    return error ? -error : units[unit];
}
int cleared(int is_forced) {
    unsigned unit = lib_unit();
    int error = 0;
    if (unit > 4) error = EINVAL;
    if (is_forced) error = 0;
    return error ? -error : units[unit];
//                                ^^^^ scalar
}

//= a helper checks the fields of a private struct
struct move { unsigned from, to; };
void lib_choose(struct move *move);
static char board[64];
static int is_legal(const struct move *move) { return move->from < 64 && move->to < 64; }
static int starts_well(const struct move *move) { return move->from < 64; }
void both(void) {
    struct move move;
    lib_choose(&move);
    if (is_legal(&move)) board[move.to] = board[move.from];
}
void one(void) {
    struct move move;
    lib_choose(&move);
    if (starts_well(&move)) board[move.to] = board[move.from];
//                                ^^^^^^^ structured
}

//= a macro that leaves
#define ENSURE(test) do { if (!(test)) goto out; } while (0)
#define unlikely(test) __builtin_expect(!!(test), 0)
int lib_unit(void);
static int units[5];
void ensured(void) {
    int unit = lib_unit();
    ENSURE(unit >= 0);
    ENSURE(unit < 5);
    units[unit] = 1;
out:;
}
void hinted(void) {
    int unit = lib_unit();
    if (unlikely(unit < 0 || unit > 4)) return;
    units[unit] = 1;
}
void too_late(void) {
    int unit = lib_unit();
    ENSURE(unit >= 0 && unit < 5);
out:
    units[unit] = 1;
//        ^^^^ gap=ignored-check
}
