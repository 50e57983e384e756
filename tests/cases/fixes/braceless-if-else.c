#include "../lib/pix.h"

int run(void)
{
    struct image *image = pix_open();
    int width = 0;

    if (!getenv("PIX_OFF"))
        width = image->width;
    else
        return -1;
    printf("%d\n", width);
    return 0;
}
