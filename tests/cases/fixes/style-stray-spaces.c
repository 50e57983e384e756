#include "../lib/pix.h"

int run(void)
{
	struct image *image;

	if (getenv("PIX_OFF")) {
		return -1;
	}
        image = pix_open();
        printf("%d\n", image->width);
	puts("done");
	return 0;
}
