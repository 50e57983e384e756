// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16] = "prefix: ";
    const char *label = pix_label();

    strncat(line, label, 12);
    puts(line);
    return 0;
}
