#include "../lib/pix.h"

int run(void)
{
    if (!getenv("PIX_OFF") && pix_open()->width > 1)
        puts("wide");
    return 0;
}
