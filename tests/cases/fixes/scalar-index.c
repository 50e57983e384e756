#include "../lib/pix.h"

int run(void)
{
    static const int weights[8] = {1, 2, 3};
    int index = pix_count();

    if (index < 0)
        return -1;
    printf("%d\n", weights[index]);
    return 0;
}
