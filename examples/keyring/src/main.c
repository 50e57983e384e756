/* sign: prints a tag for each argument. The key stays in libring. */
#include <stdio.h>
#include <string.h>

#include "ring.h"

static size_t read_passphrase(char *buffer, size_t size)
{
    return fread(buffer, 1, size, stdin);
}

int main(int argc, char **argv)
{
    int slot = ring_add("default", read_passphrase), i;

    for (i = 1; i < argc; i++) {
        struct ring_message message = {(const unsigned char *)argv[i], strlen(argv[i])};
        unsigned tag;

        if (ring_tag(slot, &message, &tag) != 0)
            return 1;
        printf("%08x  %s\n", tag, argv[i]);
    }
    return 0;
}
