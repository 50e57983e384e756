/* A copy overwrites the pointer between its test and its use.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
struct s { char *t; };
int main(void) { struct s a = {"x"}, b, *p = &a; b.t = box_text(); if (a.t) { memcpy(p, &b, sizeof b); puts(a.t); } return 0; }
