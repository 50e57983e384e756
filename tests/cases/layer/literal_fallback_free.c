/* A literal takes the place of a missing text, and is freed.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : strdup("a"); }
/* ---- host ---- */
static void done(char *t) { puts(t); free(t); }
int main(void) { char *t = box_text(); if (!t) t = "none"; done(t); return 0; }
