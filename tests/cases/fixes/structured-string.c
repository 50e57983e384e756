#include "../lib/pix.h"

int run(void)
{
    struct image image = {0, "", NULL};

    pix_name(&image);
    if (strlen(image.title) > 80)
        return -1;
    return 0;
}
