/* A macro of the function's name would rename a field.
 * Expected: no layer */
/* ---- header ---- */
const char *box_name(void);
struct table { const char *(*box_name)(void); };
/* ---- library ---- */
const char *box_name(void) { return "box"; }
/* ---- host ---- */
int main(void) { struct table table = {box_name}; return puts(table.box_name()) < 0; }
