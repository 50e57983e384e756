#include "../lib/pix.h"

int run(void)
{
    struct image *image;
    int count = 0;

    for (image = pix_open(); image; image = image->next)
        count++;
    return count;
}
