// evidence: static
// arguments: --min 0 --max 15
#include "../lib/pix.h"

int describe(char *line)
{
    const char *label = pix_label();

    if (line == NULL)
        return -1;
    strcpy(line, label);
    return 0;
}

int run(void)
{
    char line[16];

    return describe(line);
}
