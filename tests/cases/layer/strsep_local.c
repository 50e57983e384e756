/* `strsep` leaves NULL in a local variable.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return strdup(LIES ? "a" : "a,b"); }
/* ---- host ---- */
static void show(const char *s) { puts(s); }

int main(void) { char *t = box_text(); if (!t) return 0; puts(t); strsep(&t, ","); show(t); return 0; }
