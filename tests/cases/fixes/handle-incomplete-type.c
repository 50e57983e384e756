#include "../lib/pix.h"

int palette_size(struct palette *palette);

int run(void)
{
    struct palette *palette = pix_palette();

    if (palette_size(palette) > 256)
        return -1;
    return 0;
}
