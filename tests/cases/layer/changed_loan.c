/* The host lends a buffer on its stack, changes it, and gets it back.
 * Expected: same */
/* ---- header ---- */
void box_set(const char *name);
const char *box_get(void);
/* ---- library ---- */
static const char *kept;
void box_set(const char *name) { kept = name; }
const char *box_get(void) { return kept; }
/* ---- host ---- */
static __attribute__((noinline)) void set(const char *name) { box_set(name); }
int main(void)
{
    char name[32] = "a";

    set(name);
    strcpy(name, "a longer name");
    puts(box_get());
    return 0;
}
