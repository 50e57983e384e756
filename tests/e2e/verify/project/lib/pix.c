#include "pix.h"

static int chosen;

void pix_choose(int index) { chosen = index; }
int pix_index(void) { return chosen; }
const char *pix_title(void) { return "grey"; }
const char *pix_error(void) { return "none"; }
void pix_fill(struct image *image) { image->row = 1; }
