#include "../lib/pix.h"

int run(void)
{
    char *copy = pix_copy();

    free(copy);
    puts("the cleanup goes on");
    return 0;
}
