#ifndef BOX_H
#define BOX_H
#include <stddef.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

struct box_stream {
    unsigned char *next_out;
    size_t avail_out;
};
typedef void (*box_visitor)(const char *name, const char *data, int length, void *user);

/* `way` picks where the library takes its answer from, or which lie it tells. */
const char *box_name(const char *way);
char *box_take(const char *way);
const char **box_words(const char *way);
int box_read(const char *way, char *buffer, int size);
void box_fill(const char *way, struct box_stream *stream);
void box_visit(const char *way, box_visitor visitor, void *user);
void box_print(const char *way, FILE *out);
const char *box_format(const char *format, ...);
int box_is_own(const char *name);
void box_change(void);
/* Stands for an address that the library has guessed. */
void box_aim(unsigned long address);

#ifdef __cplusplus
}
#endif
#endif
