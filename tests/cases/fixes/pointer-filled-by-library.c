// evidence: static
#include <time.h>

#include "../lib/pix.h"

int run(void)
{
    time_t start = 0;
    struct tm *date = pix_buffer();

    return gmtime_r(&start, date) == NULL ? -1 : 0;
}
