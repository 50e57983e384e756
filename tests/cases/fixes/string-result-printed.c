#include "../lib/pix.h"

int run(void)
{
    puts("one image");
    printf("title: %s.\n", pix_title());
    return 0;
}
