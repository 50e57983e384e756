#include "../lib/pix.h"

#define NEXT(image) ((image) ? (image)->next : NULL)

static void visit(struct image *image)
{
    if (getenv("PIX_WIDTH")) {
        printf("%d\n", image->width);
    } else {
        printf("%d\n", image->width > 0);
        printf("%d\n", NEXT(image) != NULL);
    }
}

int run(void)
{
    pix_each(visit);
    return 0;
}
