/* The host reads on past a NUL, by stepping over it or by a length from another call.
 * Expected: same */
/* ---- header ---- */
const char *box_names(void);
const char *box_text(void);
int box_bytes(void);
/* ---- library ---- */
const char *box_names(void) { return memcpy(malloc(9), "ab\0cd\0e\0", 9); }
const char *box_text(void) { return memcpy(malloc(6), "a\0bcd", 6); }
int box_bytes(void) { return 5; }
/* ---- host ---- */
int main(void)
{
    const char *name, *text = box_text();

    puts(text);
    fwrite(text, 1, box_bytes(), stdout);
    for (name = box_names(); *name; name += strlen(name) + 1)
        puts(name);
    return 0;
}
