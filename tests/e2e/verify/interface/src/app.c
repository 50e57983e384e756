#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "../lib/pix.h"

static void *take(size_t size)
{
    return size > 64 ? NULL : malloc(size);
}

static void give(void *block)
{
    free(block);
}

static int serve(struct request *request)
{
    pix_handle(request);
    printf("%d %zu\n", request->status, strlen(request->path));
    return 0;
}

static int measure(void)
{
    char small[8], large[16];
    int count = pix_count();

    memset(large, 'x', count);
    memset(small, 'y', count);
    return count > 0 && small[0] == large[0] ? -1 : 0;
}

/* Nothing shows how many slots there are. */
static int look_up(const int *slots)
{
    return slots[pix_slot()];
}

int main(void)
{
    static const int slots[2] = {0, 0};
    struct request request = {"/index", 0};
    int (*last_step)(const int *) = look_up;

    printf("%s.\n", pix_title());
    pix_work(take, give);
    if (serve(&request) < 0 || measure() < 0)
        return 1;
    return last_step(slots);
}
