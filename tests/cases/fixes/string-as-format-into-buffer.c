// evidence: static
// flags: -Wno-format-security
#include "../lib/pix.h"

int run(void)
{
    char line[16];
    const char *label = pix_label();

    sprintf(line, label);
    puts(line);
    return 0;
}
