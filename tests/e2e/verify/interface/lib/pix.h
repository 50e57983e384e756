#include <stddef.h>

struct request {
    const char *path;
    int status;
};

const char *pix_title(void);
int pix_count(void);
int pix_slot(void);
void pix_handle(struct request *request);
void pix_work(void *(*take)(size_t), void (*give)(void *));
