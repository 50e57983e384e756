#include "../lib/pix.h"

int weigh(const int *weights)
{
    int index = pix_count();

    if (weights == NULL)
        return -1;
    return weights[index];
}

int run(void)
{
    static const int weights[8] = {1, 2, 3}, more[16] = {4, 5, 6};

    return getenv("PIX_MORE") ? weigh(more) : weigh(weights);
}
