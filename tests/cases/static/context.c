// What a proof learns from outside the use's own statements. tests/e2e/analysis/cases.rs explains the marks.

//= a caller shows that the limit or the buffer is wrong
#include <string.h>
size_t lib_size(void);
static void fetch(char *to, const char *from) {
    size_t size = lib_size();
    if (size <= 64) memcpy(to, from, size);
//                                   ^^^^ gap=loose-bound
}
static void terminate(char *to, int room) {
    int size = (int)lib_size();
    if (size >= 0 && size <= room) to[size] = 0;
//                                    ^^^^ gap=loose-bound
}
void run(const char *from) {
    char word[16];
    fetch(word, from);
    terminate(word, sizeof word);
}

//= a caller whose limits are right
#include <string.h>
size_t lib_size(void);
static void fetch(char *to, size_t room, const char *from) {
    size_t size = lib_size();
    if (size <= room) memcpy(to, from, size);
}
void run(const char *from) {
    char word[16], line[80];
    fetch(word, sizeof word, from);
    fetch(line, sizeof line, from);
}

//= the size that comes with a buffer is no index of it
#include <stddef.h>
size_t lib_size(void);
void wrong(char *to, size_t room) {
    size_t size = lib_size();
    if (size <= room) to[size] = 0;
//                       ^^^^ gap=loose-bound
}
void right(char *to, size_t room) {
    size_t size = lib_size();
    if (size < room) to[size] = 0;
}

//= the file shows the size of a buffer, or the value of a limit
#include <stdlib.h>
#include <string.h>
size_t lib_size(void);
struct reader { char *line; };
static unsigned most_slots = 40, slots[8];
void start(struct reader *reader) { reader->line = malloc(32); }
void wrong(struct reader *reader, const char *from) {
    size_t size = lib_size();
    if (size <= 100) memcpy(reader->line, from, size);
//                                              ^^^^ scalar
}
void right(struct reader *reader, const char *from) {
    size_t size = lib_size();
    if (size <= 32) memcpy(reader->line, from, size);
}
unsigned slot(void) {
    size_t index = lib_size();
    return index < most_slots ? slots[index] : 0;
//                                    ^^^^^ gap=loose-bound
}

//= a value that is stored before its check stays if the failure is ignored
int lib_mode(void);
static int mode, weights[4];
static int load(void) {
    mode = lib_mode();
    return mode < 0 || mode > 3 ? -1 : 0;
}
int weight(void) { return weights[mode]; }
//                                ^^^^ scalar
void start(void) { load(); }

//= another function changes a checked value
unsigned lib_mode(void);
static unsigned mode, weights[4];
void load(void) {
    unsigned wanted = lib_mode();
    if (wanted < 4) mode = wanted;
}
void next(void) { mode++; }
unsigned weight(void) { return weights[mode]; }
//                                     ^^^^ scalar

//= a fill level that each writer keeps in range
#include <string.h>
size_t lib_size(void);
struct queue { char bytes[48]; size_t used; };
void append(struct queue *queue, const char *from) {
    size_t size = lib_size();
    if (size > sizeof queue->bytes - queue->used) return;
    memcpy(queue->bytes + queue->used, from, size);
    queue->used += size;
}

//= the attacker decides when a loop ends
#include <stddef.h>
int lib_next(void);
int lib_count(void);
static int seen[8];
void until_done(void) {
    int count = 0;
    while (lib_next()) seen[count++] = 1;
//         ^^^^^^^^^^ usage.kind=loop-bound
}
void until_full(void) {
    int count = 0;
    while (count < 8 && lib_next()) seen[count++] = 1;
}
void by_break(void) {
    int count = lib_count();
    for (int i = 0;; i++) {
        if (i >= count) break;
//               ^^^^^ usage.kind=loop-bound
        seen[i] = 1;
    }
}
void by_two_breaks(void) {
    int count = lib_count();
    for (int i = 0;; i++) {
        if (i >= count || i == 8) break;
        seen[i] = 1;
    }
}

//= a string is copied by hand
#include "civguard.h"
const char *lib_name(void);
static char name[12];
void too_long(void) {
    const char *given = lib_name();
    if (!is_string_mapped(given, 100)) return;
    for (int i = 0; given[i]; i++) name[i] = given[i];
//                  ^^^^^ usage.kind=loop-bound
}
void fitting(void) {
    const char *given = lib_name();
    if (!is_string_mapped(given, sizeof name)) return;
    for (int i = 0; given[i]; i++) name[i] = given[i];
}

//= a copy of a checked string still has the attacker's text
#include <stdio.h>
#include <string.h>
#include "civguard.h"
const char *lib_name(void);
static char name[12];
void suffix(void) {
    const char *given = lib_name();
    if (!is_string_mapped(given, sizeof name)) return;
    strcpy(name, given);
    strcat(name, ".c");
//         ^^^^ gap=loose-bound
}
void copied_again(void) {
    char line[80];
    const char *given = lib_name();
    if (!is_string_mapped(given, 1000)) return;
    snprintf(line, sizeof line, "%s", given);
    strcpy(name, line);
//               ^^^^ gap=loose-bound
}
void as_format(void) {
    char line[80];
    const char *given = lib_name();
    if (!is_string_mapped(given, sizeof line)) return;
    strcpy(line, given);
    printf(line, 1);
//         ^^^^ gap=format
}
void unterminated(void) {
    char line[8];
    const char *given = lib_name();
    if (!is_string_mapped(given, 1000)) return;
    strncpy(line, given, sizeof line);
    puts(line);
//       ^^^^ FORWARD
}
void printed_length(void) {
    const char *given = lib_name();
    if (!is_string_mapped(given, 1000)) return;
    int length = snprintf(name, sizeof name, "%s", given);
    name[length] = 0;
//       ^^^^^^ CONSUME
}

//= copies of a checked string that fit
#include <stdio.h>
#include <string.h>
#include "civguard.h"
const char *lib_name(void);
static char name[12];
void suffix(void) {
    const char *given = lib_name();
    if (!is_string_mapped(given, sizeof name - 2)) return;
    strcpy(name, given);
    puts(strcat(name, ".c"));
}
void terminated(void) {
    char line[8];
    const char *given = lib_name();
    if (!is_string_mapped(given, 1000)) return;
    strncpy(line, given, sizeof line);
    line[sizeof line - 1] = 0;
    strcpy(name, line);
}

//= a failed check or search leaves NULL
#include <string.h>
#include "civguard.h"
int *lib_cell(void);
const char *lib_name(void);
static int *cell(void) {
    int *given = lib_cell();
    return is_pointer_mapped(given, sizeof *given) ? given : NULL;
}
int careless(void) { return *cell(); }
//                           ^^^^^^ gap=null
size_t value_length(void) {
    const char *given = lib_name();
    return is_string_mapped(given, 100) ? strlen(strchr(given, '=')) : 0;
//                                               ^^^^^^^^^^^^^^^^^^ gap=null
}
size_t tested(void) {
    const char *given = lib_name(), *sign = is_string_mapped(given, 100) ? strchr(given, '=') : NULL;
    return sign ? strlen(sign) : 0;
}

//= a pointer that equals the victim's own has that object's size
#include <string.h>
void *lib_context(void);
static char scratch[8];
void wrong(void) {
    void *given = lib_context();
    if (given == scratch) memset(given, 0, 32);
//                               ^^^^^ pointer
}
void right(void) {
    void *given = lib_context();
    if (given == scratch) memset(given, 0, sizeof scratch);
}

//= checked arithmetic
#include <string.h>
size_t lib_size(void);
static char page[128];
void only_no_overflow(void) {
    size_t bytes;
    if (!__builtin_mul_overflow(lib_size(), 2, &bytes)) memset(page, 0, bytes);
//                                                                      ^^^^^ scalar
}
void and_a_bound(void) {
    size_t start = lib_size(), size = lib_size(), end;
    if (__builtin_add_overflow(start, size, &end) || end > sizeof page) return;
    memset(page + start, 0, size);
}

//= the rows of an image
#include <stdlib.h>
#include <string.h>
size_t lib_width(void);
size_t lib_height(void);
char *blank(void) {
    size_t width = lib_width(), height = lib_height();
    char *pixels = width <= 4000 && height <= 4000 ? malloc(3 * width * height) : NULL;
    for (size_t row = 0; pixels && row < height; row++) memset(pixels + row * width * 3, 0, 3 * width);
    return pixels;
}

//= failures are kept in messages, counts and fields, or end the program
#include <error.h>
#include <stdio.h>
#include <stdlib.h>
int lib_kind(void);
static int weights[4];
struct job { int failed; };
static void report(int level, const char *text) {
    puts(text);
    if (level >= 2) exit(1);
}
int by_message(void) {
    int kind = lib_kind();
    const char *fault = NULL;
    if (kind < 0 || kind > 3) fault = "no such kind";
    return fault ? puts(fault) : weights[kind];
}
int by_count(void) {
    int kind = lib_kind(), faults = 0;
    if (kind < 0) faults++;
    if (kind > 3) faults++;
    return faults ? 0 : weights[kind];
}
int by_field(struct job *job) {
    int kind = lib_kind();
    if (kind < 0 || kind > 3) job->failed = 1;
    return job->failed ? 0 : weights[kind];
}
int by_error(void) {
    int kind = lib_kind();
    if (kind < 0 || kind > 3) error(2, 0, "no such kind");
    return weights[kind];
}
int by_fatal_level(void) {
    int kind = lib_kind();
    if (kind < 0 || kind > 3) report(2, "no such kind");
    return weights[kind];
}
int by_mild_level(void) {
    int kind = lib_kind();
    if (kind < 0 || kind > 3) report(1, "no such kind");
    return weights[kind];
//                 ^^^^ gap=ignored-check
}
