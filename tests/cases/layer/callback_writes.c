/* A callback changes the string that it is given.
 * Expected: same */
/* ---- header ---- */
void box_run(void (*fill)(char *name));
/* ---- library ---- */
void box_run(void (*fill)(char *)) { char name[16] = "abc"; fill(name); puts(name); }
/* ---- host ---- */
static void capitalize(char *name) { if (strlen(name) > 0) name[0] = 'A'; }
int main(void) { box_run(capitalize); return 0; }
