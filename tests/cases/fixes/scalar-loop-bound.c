#include "../lib/pix.h"

int run(void)
{
    static char kept[8];
    int count, i;

    if (pix_measure(&count) != 0)
        return -1;
    for (i = 0; i < count; i++) kept[i] = 'x';
    return kept[0] != 'x';
}
