#include "../lib/pix.h"

static int count_names(const char **names)
{
    int count = 0;

    while (names[count] != NULL)
        count++;
    return count;
}

int run(void)
{
    const char **names = pix_names();

    return count_names(names);
}
