/* thumbnail: shows images in a terminal. Decoding is left to libpix. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "log.h"
#include "pix.h"
#include "preview.h"

#define COLUMNS 32

static const char *const format_names[] = {"bitmap", "greymap"};

static void on_warning(void *context, const char *message)
{
    if (strlen(message) > 0)
        log_message(context, message);
}

static int print_heading(const pix_decoder *decoder, const struct pix_image *image)
{
    char title[PIX_TITLE_MAX];
    size_t length = pix_title_length(decoder);
    enum pix_format format = pix_format(decoder);
    const char *kind;

    memcpy(title, pix_title(decoder), length);
    kind = format_names[format];
    if (printf("%.*s (%s, %d x %d)\n", (int)length, title, kind, image->width, image->height) < 0)
        return -1;
    return 0;
}

/* Some cameras append notes after the pixels. */
static int print_notes(pix_decoder *decoder)
{
    FILE *trailer = pix_trailer(decoder);
    char line[128];

    if (trailer == NULL)
        return -1;
    while (fgets(line, sizeof line, trailer) != NULL) {
        if (line[0] == '#')
            printf("note:%s", line + 1);
    }
    return 0;
}

static int show(char *path)
{
    struct pix_image image;
    pix_decoder *decoder;
    int result = -1;

    decoder = pix_open(path, on_warning, path);
    if (decoder == NULL) {
        log_message(path, "cannot open");
        return -1;
    }
    if (pix_decode(decoder, &image) != 0) {
        const char *reason = pix_error(decoder);

        log_message(path, reason);
        goto cleanup;
    }
    if (print_heading(decoder, &image) != 0 || draw_preview(&image, COLUMNS, stdout) != 0)
        goto cleanup;
    result = print_notes(decoder);

cleanup:
    pix_close(decoder);
    return result;
}

int main(int argc, char **argv)
{
    int status = EXIT_SUCCESS, i;

    if (argc < 2) {
        fputs("usage: thumbnail IMAGE...\n", stderr);
        return 2;
    }
    for (i = 1; i < argc; i++) {
        if (show(argv[i]) != 0)
            status = EXIT_FAILURE;
    }
    return status;
}
