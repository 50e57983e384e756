#include "../lib/pix.h"

static void die(const char *message)
{
    fprintf(stderr, "%s\n", message);
    exit(3);
}

static void show(void)
{
    struct image *image = pix_open();

    if (getenv("PIX_OFF"))
        die("switched off");
    printf("%d\n", image->width);
}

int run(void)
{
    show();
    return 0;
}
