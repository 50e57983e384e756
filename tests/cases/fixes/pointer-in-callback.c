#include "../lib/pix.h"

static int total;

static void visit(struct image *image)
{
    total += image->width;
}

int run(void)
{
    pix_each(visit);
    return total;
}
