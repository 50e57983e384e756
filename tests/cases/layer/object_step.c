/* A step inside an assignment leaves the object.
 * Expected: still open */
/* ---- header ---- */
struct item { int id; int n; char name[8]; };
struct item *box_item(void);
/* ---- library ---- */
struct item *box_item(void) { return calloc(LIES ? 1 : 2, sizeof(struct item)); }
/* ---- host ---- */
static void use(struct item *o) { o->n = 1; }
int main(void) { struct item *o = box_item(); if (!o) return 0; struct item *a, *b; a = b = ++o; use(a); return 0; }
