// How much a buffer holds, and how much of that is left. tests/e2e/analysis/cases.rs explains the marks.

//= an offset into an array leaves less room
#include <string.h>
size_t lib_size(void);
static unsigned char packet[40];
void whole(const void *body) {
    size_t size = lib_size();
    if (size <= sizeof packet) memcpy(packet + 4, body, size);
//                                                      ^^^^ gap=loose-bound
}
void rest(const void *body) {
    size_t size = lib_size();
    if (size <= sizeof packet - 4) memcpy(&packet[4], body, size);
}

//= a hostile offset has to leave room for what is written
#include <string.h>
size_t lib_offset(void);
static unsigned char packet[40];
void at_the_end(void) {
    size_t offset = lib_offset();
    if (offset < sizeof packet) memcpy(packet + offset, "\r\n", 2);
//                                              ^^^^^^ gap=loose-bound
}
void before_the_end(void) {
    size_t offset = lib_offset();
    if (offset <= sizeof packet - 2) memcpy(packet + offset, "\r\n", 2);
}

//= a field is smaller than its struct
#include <string.h>
struct user { char name[24]; int is_admin; };
size_t lib_size(void);
void outer(struct user *user) {
    size_t size = lib_size();
    if (size <= sizeof *user) memset(user->name, ' ', size);
//                                                    ^^^^ gap=loose-bound
}
void inner(struct user *user) {
    size_t size = lib_size();
    if (size <= sizeof user->name) memset(user->name, ' ', size);
}

//= a pointer to an array has the array's length
unsigned lib_slot(void);
static int slots[20];
int alias(void) {
    int *first = slots;
    unsigned slot = lib_slot();
    return slot < sizeof slots ? first[slot] : 0;
//                                     ^^^^ gap=loose-bound
}
int sum(void) {
    unsigned slot = lib_slot();
    return slot <= 20 ? *(slots + slot) : 0;
//                                ^^^^ gap=loose-bound
}
int fitting(void) {
    int *middle = slots + 10;
    unsigned slot = lib_slot();
    return slot < 10 ? middle[slot] + *(slots + slot) : 0;
}

//= a block has the size that it was allocated with
#include <stdlib.h>
#include <string.h>
size_t lib_size(void);
void *loose(void) {
    size_t size = lib_size();
    char *block = calloc(8, 4);
    return block && size <= 64 ? memset(block, 1, size) : block;
//                                                ^^^^ gap=loose-bound
}
void *exact(void) {
    size_t size = lib_size();
    char *block = calloc(8, 4);
    return block && size <= 32 ? memset(block, 1, size) : block;
}

//= blocks that are too small for what is written
#include <stdlib.h>
#include <string.h>
size_t lib_size(void);
char *no_terminator(void) {
    size_t size = lib_size();
    char *text = size <= 500 ? malloc(size) : NULL;
    if (text) text[size] = 0;
//                 ^^^^ scalar
    return text;
}
int *bytes_for_elements(void) {
    size_t count = lib_size();
    int *cells = count <= 500 ? malloc(count) : NULL;
    return cells ? memset(cells, 0, count * sizeof *cells) : NULL;
//                                  ^^^^^ scalar
}
char *fixed_header(void) {
    size_t size = lib_size();
    char *record = size <= 500 ? malloc(size) : NULL;
//                                      ^^^^ scalar
    return record ? memcpy(record, "HEAD", 4) : NULL;
}

//= blocks that hold what is written
#include <stdlib.h>
#include <string.h>
size_t lib_size(void);
char *terminated(void) {
    size_t size = lib_size();
    char *text = size <= 500 ? malloc(size + 1) : NULL;
    if (text) text[size] = 0;
    return text;
}
int *elements(void) {
    size_t count = lib_size();
    int *cells = count <= 500 ? malloc(count * sizeof *cells) : NULL;
    return cells ? memset(cells, 0, count * sizeof *cells) : NULL;
}
char *fixed_header(void) {
    size_t size = lib_size();
    char *record = size >= 4 && size <= 500 ? malloc(size) : NULL;
    return record ? memcpy(record, "HEAD", 4) : NULL;
}

//= a source that is readable can still be longer than the destination
#include <string.h>
#include "civguard.h"
const char *lib_data(void);
size_t lib_size(void);
static char copy[24];
void measured(void) {
    const char *data = lib_data();
    if (is_string_mapped(data, 4096)) memcpy(copy, data, strlen(data));
//                                                       ^^^^^^^^^^^^ gap=loose-bound
}
void counted(void) {
    const char *data = lib_data();
    size_t size = lib_size();
    if (is_pointer_mapped(data, size)) memcpy(copy, data, size);
//                                                        ^^^^ scalar
}

//= a source that is readable, and bounded by the destination
#include <string.h>
#include "civguard.h"
const char *lib_data(void);
size_t lib_size(void);
static char copy[24];
void measured(void) {
    const char *data = lib_data();
    if (is_string_mapped(data, sizeof copy)) memcpy(copy, data, strlen(data) + 1);
}
void counted(void) {
    const char *data = lib_data();
    size_t size = lib_size();
    if (size <= sizeof copy && is_pointer_mapped(data, size)) memcpy(copy, data, size);
}

//= appending needs the room that is left
#include <stdio.h>
#include <string.h>
#include "civguard.h"
const char *lib_leaf(void);
size_t lib_size(void);
void whole_buffer(void) {
    char path[32] = "/var/spool/";
    const char *leaf = lib_leaf();
    if (is_string_mapped(leaf, sizeof path)) puts(strcat(path, leaf));
//                                                             ^^^^ gap=loose-bound
}
void twice(void) {
    char path[32] = "";
    const char *leaf = lib_leaf();
    if (!is_string_mapped(leaf, 20)) return;
    strcat(path, leaf);
    puts(strcat(path, leaf));
//                    ^^^^ gap=loose-bound
}
void no_terminator(const char *leaf) {
    char path[32] = "/var/spool/";
    size_t size = lib_size();
    if (size <= sizeof path - strlen(path)) puts(strncat(path, leaf, size));
//                                                                   ^^^^ gap=loose-bound
}

//= bounds by the room that is left
#include <stdio.h>
#include <string.h>
#include "civguard.h"
const char *lib_leaf(void);
size_t lib_size(void);
void measured(void) {
    char path[32] = "/var/spool/";
    const char *leaf = lib_leaf();
    if (is_string_mapped(leaf, sizeof path - strlen(path))) puts(strcat(path, leaf));
}
void constant(void) {
    char path[32] = "/var/spool/";
    const char *leaf = lib_leaf();
    if (is_string_mapped(leaf, 21)) puts(strcat(path, leaf));
}
void limited(const char *leaf) {
    char path[32] = "/var/spool/";
    size_t size = lib_size();
    if (size < sizeof path - strlen(path)) puts(strncat(path, leaf, size));
}

//= a format's own text takes room too
#include <stdio.h>
#include "civguard.h"
const char *lib_host(void);
static char url[40];
void unbounded(void) {
    const char *host = lib_host();
    if (is_string_mapped(host, CIVGUARD_STRING_MAX)) sprintf(url, "%s", host);
//                                                                      ^^^^ gap=loose-bound
}
void one_over(void) {
    const char *host = lib_host();
    if (is_string_mapped(host, sizeof url - 6)) sprintf(url, "http://%s", host);
//                                                                        ^^^^ gap=loose-bound
}
void exact(void) {
    const char *host = lib_host();
    if (is_string_mapped(host, sizeof url - 7)) sprintf(url, "http://%s", host);
}
void cut(void) {
    const char *host = lib_host();
    if (is_string_mapped(host, CIVGUARD_STRING_MAX)) snprintf(url, sizeof url, "http://%s", host);
}

//= a scanned word is as long as its input, or its width
#include <stdio.h>
#include "civguard.h"
const char *lib_line(void);
static char word[10];
int any_width(void) {
    const char *line = lib_line();
    return is_string_mapped(line, 200) && sscanf(line, "%s", word);
//                                               ^^^^ gap=loose-bound
}
int no_terminator(void) {
    const char *line = lib_line();
    return is_string_mapped(line, 200) && sscanf(line, "%10s", word);
//                                               ^^^^ gap=loose-bound
}
int fitting(void) {
    const char *line = lib_line();
    return is_string_mapped(line, 200) && sscanf(line, "%9s", word);
}
