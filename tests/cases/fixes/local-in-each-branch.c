#include "../lib/pix.h"

int run(void)
{
    int step, sum = 0;

    for (step = 0; step < 2; step++) {
        if (step == 0)
            sum += pix_row()[0];
        else
            sum -= pix_row()[0];
    }
    return sum == 0 ? 0 : -1;
}
