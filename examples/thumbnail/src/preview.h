#ifndef PREVIEW_H
#define PREVIEW_H

#include "pix.h"

/* Draws the image as text, at most `columns` wide. Returns 0, or -1 on failure. */
int draw_preview(const struct pix_image *image, int columns, FILE *out);

#endif
