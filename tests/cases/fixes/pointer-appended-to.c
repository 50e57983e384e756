// evidence: static
#include "../lib/pix.h"

int run(void)
{
    const char *suffix = getenv("ATTACK") ? ".jpeg" : "";
    char *name = pix_buffer();

    strcat(name, suffix);
    return 0;
}
