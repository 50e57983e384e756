#include "../lib/pix.h"

int run(void)
{
    char *line = malloc(16);
    struct image *image;

    if (line == NULL)
        return -1;
    image = pix_open();
    snprintf(line, 16, "%d", image->width);
    puts(line);
    free(line);
    return 0;
}
