// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[8] = "-------";
    int offset = pix_count();

    memcpy(line + offset, "abc", 3);
    return line[2];
}
