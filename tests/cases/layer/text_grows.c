/* A later call can lengthen a copy.
 * Expected: still open */
/* ---- header ---- */
const char *box_text(void);
void box_step(void);
/* ---- library ---- */

/* ---- host ---- */
int main(void)
{
    const char *text = box_text();
    char line[16];

    if (strlen(text) >= sizeof line)
        return 1;
    box_step();
    return puts(strcpy(line, text)) < 0;
}
