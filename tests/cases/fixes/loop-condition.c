#include "../lib/pix.h"

int run(void)
{
    struct image *image = pix_open();

    while (image != NULL && image->width < 3)
        image = image->next;
    return image != NULL;
}
