#include "pix.h"

int pix_index(void) { return 2; }
size_t pix_size(void) { return 4; }
const char *pix_title(void) { return "a grey square"; }
void pix_open(struct image *image) { image->rows = 4, image->bytes = "rows"; }
void pix_finish(struct image *image) { if (image->done) image->done(image); }
void pix_scan(void (*take)(const char *, const char *)) { getenv("LINK") ? take(NULL, "there") : take("here", NULL); }
void pix_read(void (*take)(const char *, int)) { static const char bytes[4] = "abcd"; take(bytes, 4); }
