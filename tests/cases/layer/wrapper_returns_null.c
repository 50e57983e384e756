/* A wrapper hands on the library's NULL as its own.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
static char *get(void) { char *t = box_text(); if (!t) return NULL; return t; }
int main(void) { puts(get()); return 0; }
