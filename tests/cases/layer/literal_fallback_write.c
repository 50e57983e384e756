/* A literal takes the place of a missing text, and is written to.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
static void up(char *t) { if (*t) *t = 'A'; }
int main(void) { char *t = box_text(); up(t ? t : "none"); return 0; }
