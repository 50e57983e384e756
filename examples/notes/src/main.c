/* show: prints notes, and says which of them could not be rendered. */
#include <stdio.h>

#include "note.h"

static int print_attachment(const char *path)
{
    FILE *file = fopen(path, "r");
    int c;

    if (file == NULL) {
        perror("attachment");
        return 1;
    }
    while ((c = getc(file)) != EOF)
        putchar(c);
    return fclose(file) != 0;
}

int main(int argc, char **argv)
{
    const char *attachment;
    int status = 0, i;

    for (i = 1; i < argc; i++) {
        if (note_render(argv[i]) != 0) {
            perror(argv[i]);
            status = 1;
        }
    }
    attachment = note_attachment();
    if (attachment != NULL)
        status |= print_attachment(attachment);
    return status;
}
