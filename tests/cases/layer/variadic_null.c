/* A NULL goes through `...`.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
#include <stdarg.h>
static void say(int n, ...) { va_list a; va_start(a, n); puts(va_arg(a, char *)); va_end(a); }
int main(void) { char *t = box_text(); say(1, t); return 0; }
