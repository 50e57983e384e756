#include "pix.h"

const char *pix_title(void) { return "grey"; }
int pix_count(void) { return 2; }
int pix_slot(void) { return 0; }
void pix_handle(struct request *request) { request->status = 200; }
void pix_work(void *(*take)(size_t), void (*give)(void *)) { give(take(16)); }
