// policy: [[fix.validator]]
// policy: function = "is_known"
// policy: checks = "pointer"
// policy: type = "struct image *"
#include "../lib/pix.h"

int is_known(const struct image *image)
{
    extern char etext, end;

    return (const char *)image > &etext && (const char *)image < &end;
}

int run(void)
{
    struct image *image = pix_open();

    printf("%d\n", image->width);
    return 0;
}
