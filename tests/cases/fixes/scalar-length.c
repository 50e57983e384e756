#include "../lib/pix.h"

int run(void)
{
    char buffer[8];
    int length = pix_count();

    memset(buffer, 'x', length);
    return length > 0 && buffer[0] != 'x' ? -1 : 0;
}
