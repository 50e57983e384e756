#include "../lib/pix.h"

int run(void)
{
    scaler scale = pix_scaler();

    if (scale == NULL)
        return -1;
    printf("%d\n", scale(3));
    return 0;
}
