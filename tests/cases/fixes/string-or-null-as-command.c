// evidence: static
#include "../lib/pix.h"

int run(void)
{
    const char *command = pix_title();

    return system(command) == -1;
}
