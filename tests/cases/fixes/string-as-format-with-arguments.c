// evidence: static
#include "../lib/pix.h"

int run(void)
{
    const char *format = pix_format();

    printf(format, 7);
    return 0;
}
