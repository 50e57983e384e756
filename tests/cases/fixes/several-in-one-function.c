#include "../lib/pix.h"

int run(void)
{
    static const int weights[8] = {1, 2, 3};
    struct image *image = pix_open();
    int index = pix_count();

    if (getenv("PIX_OFF"))
        return -1;
    printf("%d\n", image->width);
    printf("%d\n", weights[index]);
    printf("%s.\n", pix_title());
    printf("%s!\n", pix_title());
    return 0;
}
