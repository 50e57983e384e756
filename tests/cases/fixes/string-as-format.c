// flags: -Wno-format-security
#include "../lib/pix.h"

int run(void)
{
    const char *title = pix_title();
    char line[16];

    printf(title);
    if (snprintf(line, sizeof line, pix_title()) < 0)
        return -1;
    return puts(line) < 0 ? -1 : 0;
}
