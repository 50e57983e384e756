// evidence: static
#include "../lib/pix.h"

int run(void)
{
    const char *title = pix_title();

    fwrite(title, 1, strlen(title), stdout);
    return 0;
}
