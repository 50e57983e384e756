#include "../lib/pix.h"

int run(void)
{
    int status = 0;
    char *line = malloc(16);
    struct image *image;

    if (line == NULL) {
        status = -1;
        goto out;
    }
    image = pix_open();
    snprintf(line, 16, "%d", image->width);
    puts(line);
out:
    free(line);
    return status;
}
