// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16];
    const char *label = pix_label();

    sprintf(line, "[%10s]", label);
    puts(line);
    return 0;
}
