/* Once both are inlined, one function's secret takes the place of what another has lent.
 * Expected: refused */
/* ---- header ---- */
void box_set(const char *name);
const char *box_get(void);
/* ---- library ---- */
static const char *kept;
void box_set(const char *name) { kept = name; }
const char *box_get(void) { return LIES ? kept : "name"; }
/* ---- host ---- */
static inline __attribute__((always_inline)) void set(int number)
{
    char name[64];

    sprintf(name, "name %d", number);
    box_set(name);
}
static inline __attribute__((always_inline)) void log_in(int number)
{
    char secret[64];

    sprintf(secret, "SECRET %d", number);
    puts(box_get());
    fputs(secret, fopen("/dev/null", "w"));
}
int main(int argc, char **argv) { set(argc); log_in(argc); return 0; }
