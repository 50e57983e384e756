// evidence: static
#include "../lib/pix.h"

int run(void)
{
    const wchar_t *title = pix_wide();

    printf("%ls\n", title);
    return (int)wcslen(title);
}
