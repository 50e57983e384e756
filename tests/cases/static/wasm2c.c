// Hosts of a wasm2c module. tests/e2e/analysis/cases.rs explains the marks.

//= the instance and its memory are trusted, and offsets are not
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
struct instance { wasm_rt_memory_t w2c_memory; };
wasm_rt_memory_t *w2c_lib_memory(struct instance *);
u32 w2c_lib_title(struct instance *);
static struct instance lib;
void unchecked(char *to) { memcpy(to, w2c_lib_memory(&lib)->data + w2c_lib_title(&lib), 8); }
//                                                                 ^^^^^^^^^^^^^^^^^^^ scalar
void checked(char *to) {
    u32 at = w2c_lib_title(&lib);
    if (at <= w2c_lib_memory(&lib)->size && 8 <= w2c_lib_memory(&lib)->size - at) memcpy(to, w2c_lib_memory(&lib)->data + at, 8);
}
void start_only(char *to) {
    u32 at = w2c_lib_title(&lib);
    if (at < lib.w2c_memory.size) memcpy(to, lib.w2c_memory.data + at, 8);
//                                                                 ^^ gap=loose-bound
}
void by_pages(char *to) {
    u32 at = w2c_lib_title(&lib);
    if ((uint64_t)at + 8 <= (uint64_t)lib.w2c_memory.pages * 65536) memcpy(to, lib.w2c_memory.data + at, 8);
}

//= imports are entered by name, in the names of wabt 1.0.32 too
//! isolation = 'wasm2c'
//! interface = ['Z_libZ_*']
#include <stdio.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
struct instance { wasm_rt_memory_t w2c_memory; };
u32 Z_libZ_run(struct instance *);
struct host { wasm_rt_memory_t *memory; char line[64]; };
u32 run(struct instance *lib) { return Z_libZ_run(lib); }
void Z_envZ_overflows(struct host *host, u32 at, u32 n) {
    if (at <= host->memory->size && n <= host->memory->size - at) memcpy(host->line, host->memory->data + at, n);
//                                                                                                            ^ entry=Z_envZ_overflows
}
void Z_envZ_wraps(struct host *host, u32 at, u32 n) {
    if (at + n <= host->memory->size) fwrite(host->memory->data + at, 1, n, stdout);
//                                                                ^^ scalar
//                                                                       ^ gap=overflow
}
void Z_envZ_sound(struct host *host, u32 at, u32 n) {
    if ((uint64_t)at + n <= host->memory->size && n <= sizeof host->line) memcpy(host->line, host->memory->data + at, n);
}

//= a string has to end in the memory
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
struct instance { wasm_rt_memory_t w2c_memory; };
u32 w2c_lib_title(struct instance *);
void endless(struct instance *lib) {
    u32 at = w2c_lib_title(lib);
    if (at < lib->w2c_memory.size) puts((char *)lib->w2c_memory.data + at);
//                                                                     ^^ scalar
}
void ended(struct instance *lib) {
    wasm_rt_memory_t *memory = &lib->w2c_memory;
    u32 at = w2c_lib_title(lib);
    if (at < memory->size && memchr(memory->data + at, 0, memory->size - at)) puts((char *)memory->data + at);
}
void reopened(struct instance *lib) {
    wasm_rt_memory_t *memory = &lib->w2c_memory;
    u32 at = w2c_lib_title(lib);
    if (at >= memory->size || !memchr(memory->data + at, 0, memory->size - at)) return;
    w2c_lib_title(lib);
    puts((char *)memory->data + at);
//                              ^^ scalar
}

//= what the memory and the globals hold is hostile, and changes only while the module runs
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
struct instance { wasm_rt_memory_t w2c_memory; };
u32 w2c_lib_run(struct instance *), *w2c_lib_counter(struct instance *);
static int table[8];
static void *bytes(struct instance *lib) { return lib->w2c_memory.data + 1024; }
int copied(struct instance *lib) { u32 n; memcpy(&n, lib->w2c_memory.data, 4); return table[n]; }
//                                                                                          ^ entry=memory
int global(struct instance *lib) { return table[*w2c_lib_counter(lib)]; }
//                                              ^^^^^^^^^^^^^^^^^^^^^ entry=w2c_lib_counter
int fetched_twice(struct instance *lib) { u32 *n = w2c_lib_counter(lib); return *n < 8 ? table[*n] : 0; }
int through_a_helper(struct instance *lib) { u32 *n = bytes(lib); return table[n[0]]; }
//                                                                             ^^^^ entry=memory
int after_a_call(struct instance *lib) {
    u32 *n = (u32 *)lib->w2c_memory.data;
    if (*n >= 8) return 0;
    w2c_lib_run(lib);
    return table[*n];
//               ^^ entry=memory
}

//= an offset that a helper turns into a pointer
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
struct instance { wasm_rt_memory_t w2c_memory; };
u32 w2c_lib_title(struct instance *);
static void *view(struct instance *lib, u32 at, u32 n) {
    return at <= lib->w2c_memory.size && n <= lib->w2c_memory.size - at ? lib->w2c_memory.data + at : NULL;
}
void enough(struct instance *lib, char *to) { void *from = view(lib, w2c_lib_title(lib), 8); if (from) memcpy(to, from, 8); }
void too_few(struct instance *lib, char *to) { void *from = view(lib, w2c_lib_title(lib), 4); if (from) memcpy(to, from, 8); }
//                                                                                                                 ^^^^ scalar

//= the address of an element, a precision, and a trap
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <string.h>
#include "wasm-rt.h"
void w2c_lib_run(void *);
void run(void *lib) { w2c_lib_run(lib); }
struct host { wasm_rt_memory_t memory; };
void w2c_env_start(struct host *h, uint32_t at) { if (at < h->memory.size) printf("%.8s", &h->memory.data[at]); }
//                                                                                                        ^^ scalar
void w2c_env_range(struct host *h, uint32_t at) {
    void *text = &h->memory.data[at];
    if (at + (uint64_t)8 > h->memory.size) wasm_rt_trap(1);
    printf("%.8s", (char *)text);
}

//= loads and imports that macros write
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <string.h>
#include "wasm-rt.h"
void w2c_lib_run(void *);
void run(void *lib) { w2c_lib_run(lib); }
static int table[8];
#define LOAD(name, type) static type name(wasm_rt_memory_t *m, uint64_t at) { \
    type value; if (at + sizeof value > m->size) (wasm_rt_trap(1), 0); \
    wasm_rt_memcpy(&value, &m->data[at], sizeof value); return value; }
LOAD(load32, uint32_t)
int w2c_env_look_up(wasm_rt_memory_t *m, uint32_t at) { return table[load32(m, at)]; }
//                                                                   ^^^^^^^^^^^^^ entry=memory

//= the module chooses the length of a string, and each byte
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
void w2c_lib_run(void *);
void run(void *lib) { w2c_lib_run(lib); }
struct host { wasm_rt_memory_t *memory; char line[16]; int seen[256]; };
void w2c_env_copy(struct host *h, u32 at) {
    if (at < h->memory->size && memchr(h->memory->data + at, 0, h->memory->size - at)) strcpy(h->line, (char *)h->memory->data + at);
//                                                                                                                               ^^ scalar
}
void w2c_env_fixed(struct host *h) { puts((char *)h->memory->data + 1024); }
//                                                ^^^^^^^^^^^^^^^ entry=memory
void w2c_env_byte(struct host *h, u32 at) { if (at < h->memory->size) h->line[h->memory->data[at]] = 1; }
//                                                                            ^^^^^^^^^^^^^^^^^^^ entry=memory
void w2c_env_count(struct host *h, u32 at) { if (at < h->memory->size) h->seen[h->memory->data[at]]++; }
void w2c_env_free(struct host *h, u32 at) { if (at < h->memory->size) free(h->memory->data + at); }
//                                                                                           ^^ gap=wrong-check
void w2c_env_most(struct host *h, u32 at) { if (at < (uint64_t)h->memory->max_pages * 65536) h->memory->data[at] = 0; }
//                                                                                                           ^^ scalar

//= copies of data and size stand for the memory
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
void w2c_lib_run(void *);
void run(void *lib) { w2c_lib_run(lib); }
struct host { unsigned char *base; size_t room; char line[16]; };
void attach(struct host *h, wasm_rt_memory_t *memory) { h->base = memory->data, h->room = memory->size; }
void w2c_env_sound(struct host *h, u32 at) { if (at + (uint64_t)8 <= h->room) memset(h->base + at, 0, 8); }
void w2c_env_start(struct host *h, u32 at) { if (at < h->room) memset(h->base + at, 0, 8); }
//                                                                              ^^ gap=loose-bound
void w2c_env_held(struct host *h, u32 at) {
    u32 *n = (u32 *)(h->base + at);
    if (at + (uint64_t)4 <= h->room) h->line[*n] = 1;
//                                           ^^ entry=memory
}

//= one instance's size says nothing of another's
//! isolation = 'wasm2c'
//! interface = ['w2c_lib_*']
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "wasm-rt.h"
typedef uint32_t u32;
void w2c_lib_run(void *);
void run(void *lib) { w2c_lib_run(lib); }
struct host { wasm_rt_memory_t first, second; };
void w2c_env_poke(struct host *h, u32 at) { if (at < h->first.size) h->second.data[at] = 0; }
//                                                                                 ^^ scalar
