/* The comparator of `qsort` replaces a global variable after its test.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { static int calls; return LIES && calls++ ? NULL : "text"; }
/* ---- host ---- */
static char *kept;
static int fetch(const void *a, const void *b) { kept = box_text(); return a != b; }
int main(void) { int a[2] = {1, 2}; fetch(a, a); if (kept) { qsort(a, 2, sizeof *a, fetch); puts(kept); } return 0; }
