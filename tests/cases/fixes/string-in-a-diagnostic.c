#include "../lib/pix.h"

int run(void)
{
    fprintf(stderr, "warning: %s.\n", pix_title());
    return 0;
}
