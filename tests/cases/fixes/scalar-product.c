#include "../lib/pix.h"

int run(void)
{
    int row[8];
    int count = pix_count();

    memset(row, 0, count * sizeof(int));
    return count > 0 && row[0] != 0 ? -1 : 0;
}
