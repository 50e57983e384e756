/* The result is a buffer that the host fills, and the tail of an input is handed back.
 * Expected: same */
/* ---- header ---- */
char *box_buffer(int length);
void box_parse(const char *text, const char **tail);
void box_print(void);
/* ---- library ---- */
static char *buffer;
char *box_buffer(int length) { return buffer = memset(malloc(length), 'x', length); }
void box_parse(const char *text, const char **tail) { *tail = strchr(text, ';') + 1; }
void box_print(void) { puts(buffer); }
/* ---- host ---- */
int main(void)
{
    const char *rest = "one;two;";
    char *buffer = box_buffer(100);

    if (!buffer)
        return 1;
    strcpy(buffer, "filled");
    box_print();
    while (*rest) {
        box_parse(rest, &rest);
        puts(rest);
    }
    return 0;
}
