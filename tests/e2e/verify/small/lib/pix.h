#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct image {
    unsigned rows;
    const char *bytes;
    void (*done)(struct image *);
};

int pix_index(void);
size_t pix_size(void);
const char *pix_title(void);
void pix_open(struct image *image);
void pix_finish(struct image *image);
void pix_scan(void (*take)(const char *text, const char *link));
void pix_read(void (*take)(const char *bytes, int length));
