// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16];
    const char *label = pix_label();
    const char *unit = pix_label();

    sprintf(line, "%s and %s", label, unit);
    puts(line);
    return 0;
}
