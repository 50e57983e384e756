/* A variadic call passes a bit-field.
 * Expected: same */
/* ---- header ---- */
int box_log(const char *format, ...);
const char *box_name(void);
/* ---- library ---- */
int box_log(const char *format, ...) { return puts(format); }
const char *box_name(void) { return "box"; }
/* ---- host ---- */
struct { unsigned bits : 3; } flags = {1};
int main(void) { box_log("%d", flags.bits); return puts(box_name()) < 0; }
