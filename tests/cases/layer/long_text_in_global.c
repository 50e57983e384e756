/* A copy can be of any length, wherever it is kept.
 * Expected: still open */
/* ---- header ---- */
const char *box_text(void);
void box_step(void);
/* ---- library ---- */

/* ---- host ---- */
static const char *kept;
static void show(void) { char line[16]; puts(strcpy(line, kept)); }
int main(void) { kept = box_text(); if (kept) show(); return 0; }
