/* A search can fail, however far its result is passed.
 * Expected: still open */
/* ---- header ---- */
const char *box_text(void);
void box_step(void);
/* ---- library ---- */

/* ---- host ---- */
static void pass_0(const char *text) { puts(text); }
static void pass_1(const char *text) { pass_0(text); }
static void pass_2(const char *text) { pass_1(text); }
static void pass_3(const char *text) { pass_2(text); }
static void pass_4(const char *text) { pass_3(text); }
static void pass_5(const char *text) { pass_4(text); }
static void pass_6(const char *text) { pass_5(text); }
static void pass_7(const char *text) { pass_6(text); }
static void pass_8(const char *text) { pass_7(text); }
int main(void) { pass_8(strchr(box_text(), '=')); return 0; }
