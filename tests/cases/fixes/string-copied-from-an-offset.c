// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16];
    const char *label = pix_label();

    strcpy(line, label + 1);
    puts(line);
    return 0;
}
