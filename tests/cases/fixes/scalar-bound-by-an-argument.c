#include "../lib/pix.h"

static void blank(unsigned room, char *line)
{
    int length = pix_count();

    memset(line, ' ', length);
    line[room - 1] = '\0';
}

int run(void)
{
    char line[8] = "", page[80] = "";

    blank(sizeof line, line);
    if (getenv("PIX_MORE"))
        blank(sizeof page, page);
    return 0;
}
