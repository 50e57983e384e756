// evidence: static
#include "../lib/pix.h"

int run(void)
{
    long *width = pix_buffer();

    return sscanf("12", "%ld", width);
}
