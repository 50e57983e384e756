#include "pix.h"

#include <stdlib.h>

#define SIDE_MAX 4096

struct pix_decoder {
    FILE *file;
    pix_warning_fn warn;
    void *context;
    const char *error;
    enum pix_format format;
    char title[PIX_TITLE_MAX];
    int title_length;
    unsigned char *pixels;
};

pix_decoder *pix_open(const char *path, pix_warning_fn warn, void *context)
{
    pix_decoder *decoder = calloc(1, sizeof *decoder);

    if (decoder == NULL || (decoder->file = fopen(path, "r")) == NULL) {
        free(decoder);
        return NULL;
    }
    decoder->warn = warn;
    decoder->context = context;
    return decoder;
}

void pix_close(pix_decoder *decoder)
{
    fclose(decoder->file);
    free(decoder->pixels);
    free(decoder);
}

static int fail(pix_decoder *decoder, const char *error)
{
    decoder->error = error;
    return -1;
}

int pix_decode(pix_decoder *decoder, struct pix_image *image)
{
    FILE *file = decoder->file;
    int kind, width, height, white = 1, level, i;

    if (fscanf(file, "P%1d", &kind) != 1 || (kind != 1 && kind != 2))
        return fail(decoder, "not a plain PBM or PGM image");
    decoder->format = kind == 1 ? PIX_BITMAP : PIX_GREYMAP;
    if (fscanf(file, " # %63[^\n]%*[^\n]", decoder->title) == 1)
        while (decoder->title[decoder->title_length] != '\0')
            decoder->title_length++;
    if (fscanf(file, "%5d %5d", &width, &height) != 2 || (kind == 2 && fscanf(file, "%5d", &white) != 1))
        return fail(decoder, "damaged header");
    if (width < 1 || width > SIDE_MAX || height < 1 || height > SIDE_MAX || white < 1)
        return fail(decoder, "unsupported size");
    if (kind == 2 && white != 255)
        decoder->warn(decoder->context, "rescaled to 256 grey levels");

    if ((decoder->pixels = malloc((size_t)width * height)) == NULL)
        return fail(decoder, "out of memory");
    for (i = 0; i < width * height; i++) {
        if (fscanf(file, kind == 1 ? "%1d" : "%5d", &level) != 1 || level < 0 || level > white)
            return fail(decoder, "damaged pixels");
        decoder->pixels[i] = (kind == 1 ? 1 - level : level) * 255 / white;
    }
    image->width = width;
    image->height = height;
    image->pixels = decoder->pixels;
    return 0;
}

const char *pix_error(const pix_decoder *decoder)
{
    return decoder->error;
}

enum pix_format pix_format(const pix_decoder *decoder)
{
    return decoder->format;
}

const char *pix_title(const pix_decoder *decoder)
{
    return decoder->title;
}

size_t pix_title_length(const pix_decoder *decoder)
{
    return decoder->title_length;
}

FILE *pix_trailer(pix_decoder *decoder)
{
    return decoder->file;
}
