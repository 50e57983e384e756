/* `strsep` leaves NULL in a global variable.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return strdup(LIES ? "a" : "a,b"); }
/* ---- host ---- */
static char *kept; static void show(void) { puts(kept); }
int main(void) { char *t = box_text(); if (!t) return 0; kept = t; strsep(&kept, ","); show(); return 0; }
