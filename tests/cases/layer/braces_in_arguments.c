/* A macro would split a compound literal at its commas.
 * Expected: no layer */
/* ---- header ---- */
int box_log(const char *format, ...);
const char *box_name(void);
/* ---- library ---- */
int box_log(const char *format, ...) { return puts(format); }
const char *box_name(void) { return "box"; }
/* ---- host ---- */
int main(void) { box_log("%s", (char[]){65, 66, 0}); return puts(box_name()) < 0; }
