// evidence: static
#include "../lib/pix.h"

int run(void)
{
    long *count = pix_buffer();

    printf("grey%ln\n", count);
    return 0;
}
