/* An element lies behind the terminator.
 * Expected: still open */
/* ---- header ---- */
char **box_list(void);
/* ---- library ---- */
char **box_list(void) { static char *all[] = {"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA", "b", "c", "d", "e", "f", "g", 0}; return LIES ? calloc(1, sizeof *all) : all; }
/* ---- host ---- */
static void use(char **v) { if (v[6]) puts(v[6]); }
int main(void) { char **v = box_list(); if (v) use(v); return 0; }
