// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char **end = pix_buffer();

    return strtol("12px", end, 10);
}
