// evidence: static
#include "../lib/pix.h"

int run(void)
{
    char line[16] = "prefix: ";
    const char *digits = getenv("ATTACK") ? "0123456789012345678901234567890123456789" : "";
    int count = pix_count();

    strncat(line, digits, count);
    puts(line);
    return 0;
}
