// arguments: --min 0 --max 7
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
    static const int weights[8] = {1, 2, 3};

    return weigh(weights);
}
