/* A duplicate of a copy is as long.
 * Expected: still open */
/* ---- header ---- */
const char *box_text(void);
void box_step(void);
/* ---- library ---- */

/* ---- host ---- */
int main(void) { char line[16], *own = strdup(box_text()); puts(strcpy(line, own)); return 0; }
