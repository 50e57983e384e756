/* The library leaves an out-parameter as it was.
 * Expected: still open */
/* ---- header ---- */
void box_get(char **out);
/* ---- library ---- */
void box_get(char **out) { if (!LIES) *out = "text"; }
/* ---- host ---- */
int main(void) { char *p = NULL; box_get(&p); puts(p); return 0; }
