// evidence: static
#include "../lib/pix.h"

int run(void)
{
    int width = 0;
    const char *format = pix_format();

    sscanf("1 2 3 4 5 6 7 8", format, &width);
    return width;
}
