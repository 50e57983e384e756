#include "log.h"

#include <ctype.h>
#include <stdio.h>

void log_message(const char *path, const char *message)
{
    size_t i;

    fprintf(stderr, "thumbnail: %s: ", path);
    for (i = 0; message[i] != '\0' && message[i] != '\n'; i++)
        fputc(isprint((unsigned char)message[i]) ? message[i] : '?', stderr);
    fputc('\n', stderr);
}
