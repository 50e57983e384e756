// flags: -Wdeclaration-after-statement
#include "../lib/pix.h"

int run(void)
{
    struct image *image = pix_open();
    int width = image->width;
    int area = width * width;

    printf("%d\n", area);
    return area > 100 ? -1 : 0;
}
