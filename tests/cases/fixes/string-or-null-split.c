// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char *words = pix_copy();

    return strtok(words, "p") == NULL;
}
