// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char *words = pix_buffer();

    return strtok(words, "p") == NULL;
}
