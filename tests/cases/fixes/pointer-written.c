#include "../lib/pix.h"

int run(void)
{
    int *row = pix_row();
    int i;

    for (i = 0; i < 8; i++)
        row[i] = i;
    return 0;
}
