#include "../lib/pix.h"

static const char *name_of(const char *const *names, enum colour colour)
{
    return names[colour];
}

int run(void)
{
    static const char *const names[] = {"red", "green", "blue"};
    enum colour colour = pix_colour();
    const char *name = name_of(names, colour);

    if (name == NULL)
        return -1;
    puts(name);
    return 0;
}
