/* The first element of a vector can be its terminator.
 * Expected: still open */
/* ---- header ---- */
const char **box_words(void);
/* ---- library ---- */

/* ---- host ---- */
int main(void) { return puts(box_words()[0]) < 0; }
