#include <stdarg.h>

const char *pix_title(void);
void pix_log(void (*show)(const char *format, va_list list), ...);
