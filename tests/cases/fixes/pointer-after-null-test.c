#include "../lib/pix.h"

int run(void)
{
    struct image *image;

    image = pix_open();
    if (image == NULL) {
        fprintf(stderr, "error: no image\n");
        return -1;
    }
    return image->width;
}
