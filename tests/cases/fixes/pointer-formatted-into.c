// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char *text = pix_buffer();

    sprintf(text, "%d", 123456);
    return 0;
}
