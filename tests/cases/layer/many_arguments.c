/* A variadic call has more arguments than its macro can pass on.
 * Expected: no layer */
/* ---- header ---- */
int box_log(const char *format, ...);
const char *box_name(void);
/* ---- library ---- */
int box_log(const char *format, ...) { return puts(format); }
const char *box_name(void) { return "box"; }
/* ---- host ---- */
int main(void) { box_log("", 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13); return puts(box_name()) < 0; }
