// evidence: static
#include <time.h>

#include "../lib/pix.h"

int run(void)
{
    struct timespec *now = pix_buffer();

    return clock_gettime(CLOCK_REALTIME, now);
}
