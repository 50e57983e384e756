/* The result is a thread-local variable.
 * Expected: same */
/* ---- header ---- */
const char *box_error(void);
/* ---- library ---- */
static __thread char error[64];
const char *box_error(void) { return strcpy(error, "oops"); }
/* ---- host ---- */
int main(void) { return puts(box_error()) < 0; }
