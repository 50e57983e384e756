#include "../lib/pix.h"

int run(void)
{
    int area = 4;

    if (getenv("PIX_OFF"))
        return -1;
    area *= pix_open()->width + 1;
    printf("%d\n", area);
    return 0;
}
