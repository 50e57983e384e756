#include "pix.h"

const char *pix_title(void) { return "grey"; }

void pix_log(void (*show)(const char *format, va_list list), ...)
{
    va_list list;

    va_start(list, show);
    show("%d rows\n", list);
    va_end(list);
}
