#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

struct image {
    int width;
    const char *title;
    struct image *next;
};
struct palette;
enum colour { RED, GREEN, BLUE };
typedef int (*scaler)(int);

/* Results. Honest numbers are 2. */
struct image *pix_open(void);
struct palette *pix_palette(void);
const char *pix_title(void);
const char **pix_names(void);
char *pix_copy(void);
int *pix_row(void);
int pix_count(void);
enum colour pix_colour(void);
scaler pix_scaler(void);
FILE *pix_stream(void);

/* Results whose hostile values are mapped: too long a string, a format, or memory that is read-only or cut short. */
const char *pix_label(void);
const char *pix_format(void);
const wchar_t *pix_wide(void);
void *pix_buffer(void);

/* An out-parameter, fields of a shared struct, and a callback's argument. */
int pix_measure(int *count);
void pix_name(struct image *image);
void pix_link(struct image *image);
void pix_each(void (*visit)(struct image *));

/* Each case defines it. */
int run(void);
