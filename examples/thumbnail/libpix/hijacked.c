/*
 * A stand-in for libpix after a crafted image has taken it over. It is the real
 * library, except that it tells the one lie that $PIX_ATTACK names.
 * Only record-crashes builds it.
 */
#include "pix.h"

#define pix_open honest_open
#define pix_decode honest_decode
#define pix_error honest_error
#define pix_format(decoder) honest_format(decoder)
#define pix_title_length honest_title_length
#define pix_trailer honest_trailer
#include "pix.c"
#undef pix_open
#undef pix_decode
#undef pix_error
#undef pix_format
#undef pix_title_length
#undef pix_trailer

#include <string.h>

#define WILD ((void *)0x414141414140)

static int attack(const char *name)
{
    const char *chosen = getenv("PIX_ATTACK");

    return chosen != NULL && strcmp(chosen, name) == 0;
}

pix_decoder *pix_open(const char *path, pix_warning_fn warn, void *context)
{
    if (attack("warning"))
        warn(context, WILD);
    return honest_open(path, warn, context);
}

int pix_decode(pix_decoder *decoder, struct pix_image *image)
{
    int result = honest_decode(decoder, image);

    if (attack("itself"))
        decoder->pixels[image->width * image->height] = 0;
    if (attack("pixels"))
        image->pixels = WILD;
    return attack("error") ? -1 : result;
}

const char *pix_error(const pix_decoder *decoder)
{
    return attack("error") ? WILD : honest_error(decoder);
}

enum pix_format pix_format(const pix_decoder *decoder)
{
    return attack("format") ? 2 : honest_format(decoder);
}

size_t pix_title_length(const pix_decoder *decoder)
{
    return attack("title-length") ? PIX_TITLE_MAX + 8 : honest_title_length(decoder);
}

FILE *pix_trailer(pix_decoder *decoder)
{
    return attack("trailer") ? WILD : honest_trailer(decoder);
}
