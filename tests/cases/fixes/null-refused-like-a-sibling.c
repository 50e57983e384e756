#include "../lib/pix.h"

static const char *owner;

static void show(void)
{
    if (owner != NULL)
        printf("%d\n", atoi(owner));
}

int run(void)
{
    const char *arg = pix_title();

    printf("%d\n", atoi(arg));
    owner = pix_title();
    show();
    arg = pix_title();
    if (arg != NULL)
        printf("%d\n", atoi(arg));
    return 0;
}
