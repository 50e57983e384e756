// What the C library's functions, and a project's own, need of their arguments.
// tests/e2e/analysis/cases.rs explains the marks.

//= output pointers
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
void *lib_slot(void);
int status(const char *path) { struct stat *out = lib_slot(); return lstat(path, out); }
//                                                                               ^^^ pointer
double number(const char *text) { char **end = lib_slot(); return strtod(text, end); }
//                                                                             ^^^ pointer
int printed(int id) { char **out = lib_slot(); return asprintf(out, "#%d", id); }
//                                                             ^^^ pointer
int aligned(void) { void **out = lib_slot(); return posix_memalign(out, 64, 256); }
//                                                                 ^^^ pointer
int scanned(const char *text) { long *out = lib_slot(); return sscanf(text, "%lx", out); }
//                                                                                 ^^^ pointer
int counted(void) { int *out = lib_slot(); return printf("total%n", out); }
//                                                                  ^^^ pointer

//= output pointers that are checked for writing
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include "civguard.h"
#define CAN_FILL(p) is_pointer_writable(p, sizeof *(p))
void *lib_slot(void);
int status(const char *path) { struct stat *out = lib_slot(); return CAN_FILL(out) && lstat(path, out); }
int number(const char *text) { char **end = lib_slot(); return (!end || CAN_FILL(end)) && strtod(text, end); }
int printed(int id) { char **out = lib_slot(); return CAN_FILL(out) && asprintf(out, "#%d", id); }
int aligned(void) { void **out = lib_slot(); return CAN_FILL(out) && posix_memalign(out, 64, 256); }
int scanned(const char *text) { long *out = lib_slot(); return CAN_FILL(out) && sscanf(text, "%lx", out); }
int counted(void) { int *out = lib_slot(); return CAN_FILL(out) && printf("total%n", out); }

//= an output pointer needs every byte that is written
#include <stdio.h>
#include <sys/stat.h>
#include "civguard.h"
void *lib_slot(void);
int read_only(int fd) {
    struct stat *out = lib_slot();
    return is_pointer_mapped(out, sizeof *out) && fstat(fd, out);
//                                                          ^^^ gap=wrong-check
}
int no_terminator(void) {
    char *out = lib_slot();
    return is_pointer_writable(out, 5) && sprintf(out, "ready");
//                                                ^^^ gap=short-check
}
int terminated(void) {
    char *out = lib_slot();
    return is_pointer_writable(out, 6) && sprintf(out, "ready");
}

//= a comparator is called
#include <stdlib.h>
#include "civguard.h"
typedef int order(const void *, const void *);
order *lib_order(void);
void *search(long *keys) { order *by = lib_order(); return bsearch(keys, keys, 9, sizeof *keys, by); }
//                                                                                              ^^ entry=lib_order
void sort(long *keys) { order *by = lib_order(); qsort(keys, 9, sizeof *keys, by); }
//                                                                            ^^ entry=lib_order
void checked(long *keys) { order *by = lib_order(); if (is_code_mapped(by)) qsort(keys, 9, sizeof *keys, by); }

//= a format says which arguments are strings
#include <stdio.h>
#include <wchar.h>
#include "civguard.h"
const char *lib_label(void);
const wchar_t *lib_wide(void);
void by_position(int id) { printf("%2$d: %1$s", lib_label(), id); }
//                                              ^^^^^^^^^^^ pointer
void as_address(void) { printf("%2$s at %1$p", (const void *)lib_label(), "label"); }
void wide(void) {
    const wchar_t *label = lib_wide();
    if (is_string_mapped(label, 80)) printf("%ls", label);
//                                                 ^^^^^ gap=wrong-check
}
void precise(void) {
    const char *label = lib_label();
    if (is_prefix_mapped(label, 8)) printf("%.8s", label);
}

//= no check makes a hostile string a format for scanning
#include <stdio.h>
#include "civguard.h"
const char *lib_pattern(void);
int as_format(FILE *in, int *value) {
    const char *pattern = lib_pattern();
    return is_string_mapped(pattern, 16) && fscanf(in, pattern, value);
//                                                     ^^^^^^^ gap=format
}
int as_input(int *value) {
    const char *pattern = lib_pattern();
    return is_string_mapped(pattern, 16) && sscanf(pattern, "%d", value);
}

//= the lengths of buffers
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int lib_length(void);
static char line[72];
void from_stream(FILE *in) { fgets(line, lib_length(), in); }
//                                       ^^^^^^^^^^^^ scalar
void from_descriptor(int fd) { read(fd, line, lib_length()); }
//                                            ^^^^^^^^^^^^ scalar
void padded(const char *text) { strncpy(line, text, lib_length()); }
//                                                  ^^^^^^^^^^^^ scalar
void printed(int id) { snprintf(line, lib_length(), "%d", id); }
//                                    ^^^^^^^^^^^^ scalar
void bounded(FILE *in, const char *text) {
    int length = lib_length();
    if (length < 1 || length > 72) return;
    fgets(line, length, in);
    read(0, line, length);
    strncpy(line, text, length);
    snprintf(line, length, "%s", text);
}

//= strings that are read, and strings that are written
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "civguard.h"
char *lib_text(void);
void told(void) { perror(lib_text()); }
//                       ^^^^^^^^^^ pointer
char *resolved(void) { return realpath("..", lib_text()); }
//                                           ^^^^^^^^^^ pointer
char *split(void) {
    char *text = lib_text();
    return is_string_mapped(text, 99) ? strtok(text, ":") : NULL;
//                                             ^^^^ gap=wrong-check
}
char *split_in_writable(void) {
    char *text = lib_text();
    return is_string_mapped(text, 99) && is_pointer_writable(text, strlen(text) + 1) ? strtok(text, ":") : NULL;
}
void told_when_checked(void) { char *text = lib_text(); if (is_string_mapped(text, 99)) perror(text); }

//= a prototype of the project's keeps the contract where it spells a pointer as an array
int pipe(int ends[2]);
int *lib_ends(void);
int is_pointer_mapped(const void *at, unsigned long size), is_pointer_writable(const void *at, unsigned long size);
int read_only(void) {
    int *ends = lib_ends();
    return is_pointer_mapped(ends, 2 * sizeof *ends) && pipe(ends);
//                                                           ^^^^ gap=wrong-check
}
int writable(void) {
    int *ends = lib_ends();
    return is_pointer_writable(ends, 2 * sizeof *ends) && pipe(ends);
}

//= each call of a copy wrapper is a use
#include <string.h>
size_t lib_size(void);
static char key[32], nonce[12];
static void fill(void *to, const void *from, size_t size) { memcpy(to, from, size); }
//                                                                           ^^^^ use
//                                                                           ^^^^ use
void unbounded(const void *seed) {
    size_t size = lib_size();
    fill(key, seed, size);
//                  ^^^^ scalar
    fill(nonce, seed, size);
//                    ^^^^ use
}
void for_the_larger(const void *seed) {
    size_t size = lib_size();
    if (size > sizeof key) return;
    fill(key, seed, size);
    fill(nonce, seed, size);
//                    ^^^^ gap=loose-bound
}
void for_the_smaller(const void *seed) {
    size_t size = lib_size();
    if (size > sizeof nonce) return;
    fill(key, seed, size);
    fill(nonce, seed, size);
}

//= a length for a function without source, in any spelling of its type
void wipe(void *at, unsigned long bytes);
unsigned long lib_bytes(void);
static char sector[512];
void unbounded(void) { wipe(sector, lib_bytes()); }
//                                  ^^^^^^^^^^^ scalar
void bounded(void) {
    unsigned long bytes = lib_bytes();
    if (bytes <= sizeof sector) wipe(sector, bytes);
}

//= a length for a function that only shares the interface's header
#include "queue.h"
static char body[100];
void unbounded(void) {
    struct ticket ticket;
    lib_take(&ticket);
    queue_read(ticket.id, body, ticket.bytes);
//                              ^^^^^^^^^^^^ entry=lib_take
}
void bounded(void) {
    struct ticket ticket;
    lib_take(&ticket);
    if (ticket.bytes <= sizeof body) queue_read(ticket.id, body, ticket.bytes);
}
//- queue.h
#include <stddef.h>
struct ticket { size_t bytes; int id; };
void lib_take(struct ticket *ticket);
void queue_read(int id, void *to, size_t bytes);

//= a project's own `malloc` is an allocator
void *malloc(unsigned long bytes);
unsigned long lib_points(void);
double *wraps(void) { return malloc(lib_points() * 2 * sizeof(double)); }
//                                  ^^^^^^^^^^^^ scalar
double *bounded(void) {
    unsigned long points = lib_points();
    return points <= 100 ? malloc(points * 2 * sizeof(double)) : 0;
}
//- pool.c
static unsigned char pool[1 << 16];
static unsigned long left = sizeof pool;
void *malloc(unsigned long bytes) {
    if (bytes > left) return 0;
    left -= bytes;
    return &pool[left];
}

//= a block from a wrapper of `malloc` has its size
#include <stdlib.h>
#include <string.h>
size_t lib_size(void);
static void *xmalloc(size_t size) {
    void *block = malloc(size);
    if (!block) abort();
    return block;
}
void *loose(void) {
    size_t size = lib_size();
    char *block = xmalloc(50);
    return size <= 51 ? memset(block, 0, size) : block;
//                                       ^^^^ gap=loose-bound
}
void *exact(void) {
    size_t size = lib_size();
    char *block = xmalloc(50);
    return size <= 50 ? memset(block, 0, size) : block;
}
