#include "preview.h"

#define SHADE(level) (shades[(level) * (sizeof shades - 1) / 256])

static const char shades[] = " .:-=+*#%@";

int draw_preview(const struct pix_image *image, int columns, FILE *out)
{
    int step, x, y;

    if (image->width <= 0 || image->height <= 0)
        return -1;

    /* A character is about twice as tall as it is wide. */
    step = (image->width - 1) / columns + 1;
    for (y = 0; y < image->height; y += 2 * step) {
        fputc('|', out);
        for (x = 0; x < image->width; x += step) {
            unsigned char level = image->pixels[y * image->width + x];

            fputc(SHADE(level), out);
        }
        fputs("|\n", out);
    }
    return ferror(out) ? -1 : 0;
}
