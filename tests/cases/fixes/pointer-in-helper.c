#include "../lib/pix.h"

static int width_of(const struct image *image)
{
    if (image == NULL)
        return -1;
    return image->width;
}

int run(void)
{
    struct image *image = pix_open();

    return width_of(image);
}
