/* The test is of the element before the one that is used.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { return LIES ? NULL : "a,b=cdefgh"; }
/* ---- host ---- */
int main(void) { char *a[2] = {"x", box_text()}, **p = a; if (*p++) puts(*p); return 0; }
