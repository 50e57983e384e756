// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16];
    const char *label = pix_label();

    strcpy(line + 2, label);
    puts(line + 2);
    return 0;
}
