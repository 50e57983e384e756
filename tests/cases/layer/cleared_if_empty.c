/* The library's text decides that the host clears its pointer.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? "" : "a,b=cdefgh"; }
/* ---- host ---- */
static void show(const char *s) { puts(s); }

int main(void) { char *t = box_text(); if (!t) return 0; if (!*t) t = NULL; show(t); return 0; }
