/* A text goes through `...` into a small buffer.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx" : "a,b=cdefgh"; }
/* ---- host ---- */
#include <stdarg.h>
static void say(int n, ...) { char b[16]; va_list a; va_start(a, n); strcpy(b, va_arg(a, char *)); puts(b); va_end(a); }
int main(void) { char *t = box_text(); if (!t) return 0; say(1, t); return 0; }
