#include <stdio.h>
#include <string.h>
#include "../lib/pix.h"

static void show(const char *format, va_list list)
{
    vprintf(format, list);
}

static size_t measure(const char *text)
{
    return strlen(text);
}

int main(int argc, char **argv)
{
    size_t length = measure(pix_title());

    /* No workload gets here. */
    if (argc > 1)
        length += measure(pix_title());
    pix_log(show, 8);
    return printf("%s %zu\n", argv[0], length) < 0;
}
