/* The host takes strings two at a time.
 * Expected: refused */
/* ---- header ---- */
void box_run(void (*show)(const char **pairs));
/* ---- library ---- */
void box_run(void (*show)(const char **)) { const char *pairs[] = {"a", LIES ? 0 : "b", 0}; show(pairs); }
/* ---- host ---- */
static void show(const char **pairs)
{
    for (int i = 0; pairs[i]; i += 2)
        puts(pairs[i]), puts(pairs[i + 1]);
}
int main(void) { box_run(show); return 0; }
