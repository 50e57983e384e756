/* The object that takes the place of a missing one is too small.
 * Expected: still open */
/* ---- header ---- */
struct item { int id; int n; char name[8]; };
struct item *box_item(void);
/* ---- library ---- */
struct item *box_item(void) { struct item *it = calloc(1, sizeof *it); return LIES ? NULL : it; }
/* ---- host ---- */
static void use(struct item *o) { printf("%d", o->n); }
int main(void) { struct item *o = box_item(); static char none[1]; use(o ? o : (struct item *)none); return 0; }
