#include "../lib/pix.h"

static int width_of(const struct image *image)
{
    if (getenv("PIX_OFF"))
        return -1;
    return image->width;
}

int run(void)
{
    struct image *front = pix_open();
    struct image *back = pix_open();

    if (width_of(front) < 0)
        return -1;
    return width_of(back);
}
