// policy: [fix]
// policy: header = "src/checks.h"
// policy: on_failure = "exit(4);"
#include "../lib/pix.h"

int run(void)
{
    struct image *image = pix_open();

    printf("%d\n", image->width);
    return 0;
}
