/* A check cannot put a copy into a `const` or `register` parameter.
 * Expected: same */
/* ---- header ---- */
void box_run(void (*show)(const char *text));
/* ---- library ---- */
void box_run(void (*show)(const char *)) { show("text"); }
/* ---- host ---- */
static void fixed(const char *const text) { puts(text); }
static void fast(register const char *text) { puts(text); }
int main(void) { box_run(fixed); box_run(fast); return 0; }
