/* A function two calls down replaces a global variable after its test.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { static int calls; return LIES && calls++ ? NULL : "text"; }
/* ---- host ---- */
static char *kept;
static int fetch(const void *a, const void *b) { kept = box_text(); return a != b; }
static void inner(int *a) { fetch(a, a); }
static void outer(int *a) { for (int i = 0; i < 3; i++) inner(a); }
int main(void) { int a[2] = {1, 2}; fetch(a, a); if (kept) { outer(a); puts(kept); } return 0; }
