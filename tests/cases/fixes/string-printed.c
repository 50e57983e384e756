#include "../lib/pix.h"

int run(void)
{
    const char *title = pix_title();

    printf("title: %s.\n", title);
    return 0;
}
