#include "../lib/pix.h"

static int weigh(const int *weights)
{
    int index = pix_count();

    return weights[index];
}

int run(void)
{
    static const int weights[8] = {1, 2, 3};

    return weigh(weights);
}
