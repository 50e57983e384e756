#include "../lib/pix.h"

int run(void)
{
    char block[4] = "abc", copy[4];
    int left = sizeof block;

    pix_measure(&left);
    memcpy(copy, block, sizeof block - left);
    return copy[0];
}
