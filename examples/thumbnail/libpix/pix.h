/* libpix: a small decoder for plain Netpbm images. */
#ifndef PIX_H
#define PIX_H

#include <stdio.h>

#define PIX_TITLE_MAX 64

enum pix_format { PIX_BITMAP, PIX_GREYMAP };

typedef struct pix_decoder pix_decoder;

struct pix_image {
    int width;
    int height;
    unsigned char *pixels; /* rows of grey levels, owned by the decoder */
};

typedef void (*pix_warning_fn)(void *context, const char *message);

/* Returns NULL if the file cannot be opened. */
pix_decoder *pix_open(const char *path, pix_warning_fn warn, void *context);
void pix_close(pix_decoder *decoder);

/* Returns 0, or -1 with the reason in pix_error(). */
int pix_decode(pix_decoder *decoder, struct pix_image *image);
const char *pix_error(const pix_decoder *decoder);

enum pix_format pix_format(const pix_decoder *decoder);

/* The image's first comment: fewer than PIX_TITLE_MAX bytes, with no NUL. */
const char *pix_title(const pix_decoder *decoder);
size_t pix_title_length(const pix_decoder *decoder);

/* The decoder's own stream, at whatever follows the pixels. */
FILE *pix_trailer(pix_decoder *decoder);

#endif
