// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char *resolved = pix_buffer();

    return realpath("/", resolved) == NULL;
}
