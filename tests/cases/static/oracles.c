// Oracles and validators that show less than the use needs, or something else.
// tests/e2e/analysis/cases.rs explains the marks.

//= the bytes that are checked, and the bytes that are copied
#include <string.h>
#include "civguard.h"
const void *lib_digest(void);
static char saved[20];
void one_short(void) {
    const void *digest = lib_digest();
    if (is_pointer_mapped(digest, 19)) memcpy(saved, digest, 20);
//                                                   ^^^^^^ gap=short-check
}
void all(void) {
    const void *digest = lib_digest();
    if (is_pointer_mapped(digest, sizeof saved)) memcpy(saved, digest, 20);
}

//= a write needs a check for writing
#include "civguard.h"
struct meter { long ticks; };
struct meter *lib_meter(void);
void readable(void) {
    struct meter *meter = lib_meter();
    if (is_pointer_mapped(meter, sizeof *meter)) meter->ticks++;
//                                               ^^^^^ gap=wrong-check
}
void code(void) {
    struct meter *meter = lib_meter();
    if (is_code_mapped(meter)) meter->ticks = 0;
//                             ^^^^^ gap=wrong-check
}
long writable(void) {
    struct meter *meter = lib_meter();
    return is_pointer_writable(meter, sizeof *meter) ? meter->ticks++ : 0;
}

//= bytes are no string, and a string is no stream
#include <stdio.h>
#include "civguard.h"
const char *lib_motto(void);
FILE *lib_sink(void);
void bytes(void) { const char *motto = lib_motto(); if (is_pointer_mapped(motto, 64)) puts(motto); }
//                                                                                         ^^^^^ gap=wrong-check
void string(void) { const char *motto = lib_motto(); if (is_string_mapped(motto, 64)) puts(motto); }
void text(void) { FILE *sink = lib_sink(); if (is_string_mapped(sink, 64)) fflush(sink); }
//                                                                                ^^^^ gap=wrong-check
void opaque(void) { FILE *sink = lib_sink(); if (verify_format(sink, CIVGUARD_OPAQUE)) fflush(sink); }
//                                                                                            ^^^^ handle
void stream(void) { FILE *sink = lib_sink(); if (verify_format(sink, CIVGUARD_STREAM)) fflush(sink); }

//= a validator has to cover each element that is read
#include <stddef.h>
int in_guest(const void *at, size_t size);
const float *lib_weights(void);
float first_only(void) {
    const float *weights = lib_weights();
    float sum = 0;
    if (!in_guest(weights, sizeof(float))) return 0;
    for (int at = 0; at < 10; at++) sum += weights[at];
//                                         ^^^^^^^ gap=short-check
    return sum;
}
float each(void) {
    const float *weights = lib_weights();
    float sum = 0;
    if (!in_guest(weights, 10 * sizeof(float))) return 0;
    for (int at = 0; at < 10; at++) sum += weights[at];
    return sum;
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

//= the size that a validator is given can wrap
#include <stddef.h>
int in_guest(const void *at, size_t size);
double *lib_samples(void);
size_t lib_count(void);
void wraps(void) {
    double *samples = lib_samples();
    size_t count = lib_count();
    if (!in_guest(samples, count * sizeof(double))) return;
    for (size_t at = 0; at < count; at++) samples[at] = 0;
//                                        ^^^^^^^ gap=overflow
}
void bounded_first(void) {
    double *samples = lib_samples();
    size_t count = lib_count();
    if (count > 4096 || !in_guest(samples, count * sizeof(double))) return;
    for (size_t at = 0; at < count; at++) samples[at] = 0;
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
