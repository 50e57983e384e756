#include "../lib/pix.h"

static char error_text[64];

int run(void)
{
    struct image *image;

    if (getenv("PIX_LOCKED")) {
        snprintf(error_text, sizeof error_text, "it is locked");
        return 0;
    }
    if (fflush(stdout) < 0)
        goto refused;
    image = pix_open();
    printf("%d\n", image->width);
    return 1;

refused:
    snprintf(error_text, sizeof error_text, "the server has refused");
    return 0;
}
