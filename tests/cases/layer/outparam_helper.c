/* A helper leaves an out-parameter NULL.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
static void show(const char *s) { puts(s); }
static void get(char **o) { char *t = box_text(); if (t) *o = t; }
int main(void) { char *p = NULL; get(&p); show(p); return 0; }
