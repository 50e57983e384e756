// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16];
    const char *label = pix_label();

    if (sscanf(label, "%s", line) != 1)
        return -1;
    puts(line);
    return 0;
}
