#include "../lib/pix.h"

int run(void)
{
    size_t count = getenv("PIX_NONE") ? 0 : 8;
    char *seen = malloc(count);
    int index = pix_count();

    seen[index] = 1;
    free(seen);
    return 0;
}
