// evidence: static
#include "../lib/pix.h"

static int cell(int column)
{
    int *row = pix_row();

    return row[column];
}

int run(void)
{
    return cell(3);
}
