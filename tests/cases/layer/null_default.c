/* A NULL of the host's stays where the library gives none.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
int main(void) { char *t = box_text(); char *p = NULL; if (t) p = t; puts(p); return 0; }
