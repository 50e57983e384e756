#include "../lib/pix.h"

int main(void)
{
    int result = run();

    printf("run: %d\n", result);
    return result < 0;
}
