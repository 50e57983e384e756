/* A call through a pointer replaces a global variable after its test.
 * Expected: still open */
/* ---- header ---- */
char *box_text(void);
/* ---- library ---- */
char *box_text(void) { static int calls; return LIES && calls++ ? NULL : "text"; }
/* ---- host ---- */
static char *kept;
static int fetch(const void *a, const void *b) { kept = box_text(); return a != b; }
int (*hook)(const void *, const void *) = fetch;
int main(void) { int a[2] = {1, 2}; fetch(a, a); if (kept) { hook(a, a); puts(kept); } return 0; }
