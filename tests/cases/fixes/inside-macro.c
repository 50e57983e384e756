#include "../lib/pix.h"

#define WIDTH(of) ((of)->width)

int run(void)
{
    struct image *image = pix_open();

    printf("%d\n", WIDTH(image));
    return 0;
}
