/* That the host has passed NULL elsewhere does not make it a context.
 * Expected: refused */
/* ---- header ---- */
void box_run(void (*run)(void *user), void *user);
void box_option(void *value);
/* ---- library ---- */
void box_run(void (*run)(void *), void *user) { run(LIES ? 0 : user); }
void box_option(void *value) {}
/* ---- host ---- */
static void count(void *user) { ++*(int *)user; }
int main(void) { int calls = 0; box_option(NULL); box_run(count, &calls); return 0; }
