#include "../lib/pix.h"

int
run(void)
{
	struct image *image = pix_open();
	int i;

	for (i = 0; i < 2; i++) {
		if (getenv("PIX_OFF")) {
			return (-1);
		}
		printf("%d\n", image->width);
	}
	return (0);
}
