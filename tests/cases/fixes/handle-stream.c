#include "../lib/pix.h"

int run(void)
{
    FILE *stream = pix_stream();

    if (fputc('x', stream) == EOF)
        return -1;
    return 0;
}
