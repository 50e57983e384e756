#include "../lib/pix.h"

int run(void)
{
    int copy[8];
    int *row = pix_row();

    memcpy(copy, row, sizeof copy);
    return copy[0] != 0 ? -1 : 0;
}
