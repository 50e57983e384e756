// evidence: static
#include "../lib/pix.h"

static void fill(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}

int run(void)
{
    static const char digits[16] = "0123456789";
    char line[8] = "";
    int count = pix_count();

    fill(line, digits, count);
    return line[1];
}
