#include "../lib/pix.h"

int run(void)
{
    const char **names = pix_names();

    if (*names == NULL)
        return -1;
    for (; *names; names++)
        puts(*names);
    return 0;
}
