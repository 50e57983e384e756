/* The host frees each result, and gets one block twice.
 * Expected: harmless */
/* ---- header ---- */
char *box_take(void);
/* ---- library ---- */
char *box_take(void) { static char *last; return last && LIES ? last : (last = strdup("a")); }
/* ---- host ---- */
int main(void)
{
    char *first = box_take(), *second = box_take();

    puts(first), puts(second);
    free(first), free(second);
    return 0;
}
