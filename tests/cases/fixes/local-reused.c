#include "../lib/pix.h"

static size_t measure(const char *text)
{
    return strlen(text);
}

int run(void)
{
    const char *arg;
    size_t sum = 0;
    int step;

    for (step = 0; step < 3; step++) {
        switch (step) {
        case 0:
            arg = pix_title();
            sum += strlen(arg);
            break;
        case 1:
            sum += measure(pix_title());
            break;
        default:
            sum += 2 * measure(pix_title());
            break;
        }
    }
    return sum > 0 ? 0 : -1;
}
