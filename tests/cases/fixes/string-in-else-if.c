#include "../lib/pix.h"

int run(void)
{
    const char *title = pix_title();

    if (getenv("PIX_OFF")) {
        return -1;
    } else if (strcmp(title, "grey") == 0) {
        puts("grey");
    }
    return 0;
}
