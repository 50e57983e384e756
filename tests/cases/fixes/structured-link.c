#include "../lib/pix.h"

static int next_width(struct image *image)
{
    pix_link(image);
    if (image->next == NULL)
        return -1;
    printf("%d\n", image->next->width);
    return 0;
}

int run(void)
{
    struct image image = {0, "", NULL};

    return next_width(&image);
}
