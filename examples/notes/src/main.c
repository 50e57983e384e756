/* show: prints notes, and says which of them could not be rendered. */
#include <stdio.h>

#include "note.h"

int main(int argc, char **argv)
{
    int status = 0, i;

    for (i = 1; i < argc; i++) {
        if (note_render(argv[i]) != 0) {
            perror(argv[i]);
            status = 1;
        }
    }
    return status;
}
