#include "../lib/pix.h"

static int sum(const int *row, int left)
{
    int total = 0;

    for (; left > 0; --left, ++row)
        total += *row;
    return total;
}

int run(void)
{
    return sum(pix_row(), 8);
}
