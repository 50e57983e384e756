// Numbers at their real widths and signs. tests/e2e/analysis/cases.rs explains the marks.

//= a bound on a narrowed copy says nothing of the original
#include <stdint.h>
int64_t lib_offset(void);
uint32_t lib_code(void);
static short glyphs[96];
int wide(void) {
    int64_t offset = lib_offset();
    int32_t low = offset;
    return low >= 0 && low < 96 ? glyphs[offset] : 0;
//                                       ^^^^^^ scalar
}
int byte(void) {
    uint32_t code = lib_code();
    uint8_t low = code;
    return low < 96 ? glyphs[code] : 0;
//                           ^^^^ scalar
}

//= the narrowed copy itself can be used, and so can an original whose copy is wider
#include <stdint.h>
uint32_t lib_code(void);
static short glyphs[96];
int byte(void) {
    uint8_t low = lib_code();
    return low < 96 ? glyphs[low] : 0;
}
int widened(void) {
    uint32_t code = lib_code();
    uint64_t all = code;
    return all < 96 ? glyphs[code] : 0;
}

//= a narrowed copy of a field
struct event { unsigned long key; };
void lib_poll(struct event *event);
static char pressed[200];
void original(void) {
    struct event event;
    lib_poll(&event);
    unsigned short key = event.key;
    if (key < 200) pressed[event.key] = 1;
//                         ^^^^^^^^^ structured
}
void copy(void) {
    struct event event;
    lib_poll(&event);
    unsigned short key = event.key;
    if (key < 200) pressed[key] = 1;
}

//= an unsigned length that is compared as a signed one
#include <string.h>
unsigned lib_length(void);
static char frame[48];
void cast(void) {
    unsigned length = lib_length();
    if ((int)length <= 48) memset(frame, 0, length);
//                                          ^^^^^^ scalar
}
void copied(void) {
    unsigned length = lib_length();
    int count = length;
    if (count <= 48) memset(frame, 0, length);
//                                    ^^^^^^ scalar
}
void both_sides(void) {
    unsigned length = lib_length();
    int count = length;
    if (count >= 0 && count <= 48) memset(frame, 0, length);
}

//= arithmetic after the bound
int lib_lane(void);
static long lanes[12];
long stepped(void) {
    int lane = lib_lane();
    if (lane < 0 || lane > 11) return 0;
    ++lane;
    return lanes[lane];
//               ^^^^ gap=loose-bound
}
long doubled(void) {
    int lane = lib_lane();
    if (lane < 0 || lane > 6) return 0;
    lane *= 2;
    return lanes[lane];
//               ^^^^ gap=loose-bound
}
long lowered(void) {
    int lane = lib_lane();
    if (lane < 0 || lane > 11) return 0;
    lane -= 3;
    return lanes[lane];
//               ^^^^ scalar
}

//= bounds that allow for the arithmetic after them
int lib_lane(void);
static long lanes[12];
long stepped(void) {
    int lane = lib_lane();
    if (lane < -1 || lane > 10) return 0;
    ++lane;
    return lanes[lane];
}
long doubled(void) {
    int lane = lib_lane();
    if (lane < 0 || lane > 5) return 0;
    lane *= 2;
    return lanes[lane];
}
long lowered(void) {
    int lane = lib_lane();
    if (lane < 3 || lane > 14) return 0;
    lane -= 3;
    return lanes[lane];
}

//= a case admits its own value
int lib_opcode(void);
static int costs[10];
int beyond(void) {
    int opcode = lib_opcode();
    switch (opcode) { case 2: case 10: return costs[opcode]; }
//                                                  ^^^^^^ gap=loose-bound
    return 0;
}
int within(void) {
    int opcode = lib_opcode();
    switch (opcode) { case 2: case 9: return costs[opcode]; }
    return 0;
}

//= divisors
unsigned lib_columns(void);
unsigned quotient(unsigned width) { return width / lib_columns(); }
//                                                 ^^^^^^^^^^^^^ scalar
unsigned only_capped(unsigned width) {
    unsigned columns = lib_columns();
    return columns < 80 ? width % columns : 0;
//                                ^^^^^^^ scalar
}
unsigned lowered(unsigned width) {
    unsigned columns = lib_columns();
    return columns ? width / (columns - 1) : 0;
//                            ^^^^^^^ scalar
}

//= divisors that cannot be 0, and a dividend
unsigned lib_columns(void);
unsigned tested(unsigned width) {
    unsigned columns = lib_columns();
    return columns ? width / columns : 0;
}
unsigned raised(unsigned width) {
    unsigned columns = lib_columns();
    if (columns < 1) columns = 1;
    return width % columns;
}
unsigned halved(void) { return lib_columns() / 2; }

//= shift counts
#include <stdint.h>
int lib_bit(void);
uint32_t bare(void) { return 1u << lib_bit(); }
//                                 ^^^^^^^^^ scalar
uint32_t negative(void) {
    int bit = lib_bit();
    return bit < 32 ? 1u << bit : 0;
//                          ^^^ gap=lower-bound
}
uint64_t narrow_operand(void) {
    int bit = lib_bit();
    return bit >= 0 && bit < 64 ? 1u << bit : 0;
//                                      ^^^ gap=loose-bound
}

//= shift counts within the width of the operand
#include <stdint.h>
int lib_bit(void);
uint32_t masked(uint32_t word) { return word >> (lib_bit() & 31); }
uint64_t wide_operand(void) {
    int bit = lib_bit();
    return bit >= 0 && bit < 64 ? (uint64_t)1 << bit : 0;
}

//= a clamp is as good as its constant
unsigned lib_level(void);
static int gains[6];
int one_past(void) {
    unsigned level = lib_level();
    if (level >= 6) level = 6;
    return gains[level];
//               ^^^^^ gap=loose-bound
}
int chosen(void) {
    unsigned level = lib_level();
    level = level > 5 ? 60 : level;
    return gains[level];
//               ^^^^^ gap=loose-bound
}
int last(void) {
    unsigned level = lib_level();
    if (level >= 6) level = 5;
    return gains[level];
}

//= a limit that is a constant object has its value
unsigned lib_level(void);
static const unsigned most = 9, count = 6;
static int gains[6];
int too_high(void) {
    unsigned level = lib_level();
    return level < most ? gains[level] : 0;
//                              ^^^^^ gap=loose-bound
}
int local(void) {
    static const unsigned limit = 7;
    unsigned level = lib_level();
    return level < limit ? gains[level] : 0;
//                               ^^^^^ gap=loose-bound
}
int exact(void) {
    unsigned level = lib_level();
    return level < count ? gains[level] : 0;
}

//= an out-parameter of one byte is a number like any other
#include <stdint.h>
void lib_channel(uint8_t *channel);
void lib_delta(signed char *delta);
static int few[16], all[256];
int short_table(void) {
    uint8_t channel;
    lib_channel(&channel);
    return few[channel];
//             ^^^^^^^ scalar entry=lib_channel
}
int negative(void) {
    signed char delta;
    lib_delta(&delta);
    return all[delta];
//             ^^^^^ scalar entry=lib_delta
}
int full_table(void) {
    uint8_t channel;
    lib_channel(&channel);
    return all[channel] + (channel < 16 ? few[channel] : 0);
}

//= a bound that the type cannot exceed proves nothing
#include <stdint.h>
#include <stdlib.h>
#include "civguard.h"
uint32_t lib_samples(void);
double *vacuous(void) {
    uint32_t samples = lib_samples();
    if (!is_in_domain(samples, 0, SIZE_MAX / sizeof(double))) return NULL;
    return malloc(samples * sizeof(double));
//                ^^^^^^^ scalar
}
double *by_hand(void) {
    uint32_t samples = lib_samples();
    if (samples > UINT32_MAX) return NULL;
    return calloc(samples, sizeof(double));
//                ^^^^^^^ scalar
}
double *real(void) {
    uint32_t samples = lib_samples();
    if (!is_in_domain(samples, 0, 48000)) return NULL;
    return malloc(samples * sizeof(double));
}

//= a number that goes through a union, an initializer or a function pointer
int lib_lane(void);
static long lanes[12];
long punned(void) {
    union { int with_sign; unsigned without; } lane;
    lane.with_sign = lib_lane();
    return lanes[lane.without];
//               ^^^^^^^^^^^^ entry=lib_lane
}
long initialized(void) {
    struct { char tag; int lane; } job = {'j', lib_lane()};
    return lanes[job.lane];
//               ^^^^^^^^ entry=lib_lane
}
long indirect(void) {
    int (*next)(void) = lib_lane;
    return lanes[next()];
//               ^^^^^^ entry=lib_lane
}

//= the same routes, with bounds
int lib_lane(void);
static long lanes[12];
long punned(void) {
    union { int with_sign; unsigned without; } lane;
    lane.with_sign = lib_lane();
    return lane.without < 12 ? lanes[lane.without] : 0;
}
long initialized(void) {
    struct { char tag; int lane; } job = {'j', lib_lane()};
    return job.lane >= 0 && job.lane < 12 ? lanes[job.lane] : 0;
}
long indirect(void) {
    int (*next)(void) = lib_lane;
    unsigned lane = next();
    return lane < 12 ? lanes[lane] : 0;
}
