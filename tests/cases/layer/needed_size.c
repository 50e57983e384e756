/* A call that fails stores the size that it would have needed.
 * Expected: same */
/* ---- header ---- */
int box_get(char *buffer, size_t *length);
/* ---- library ---- */
int box_get(char *buffer, size_t *length) { *length = 20; return -1; }
/* ---- host ---- */
int main(void)
{
    char buffer[8];
    size_t length = sizeof buffer;

    if (box_get(buffer, &length) != 0)
        return printf("need %zu\n", length) < 0;
    fwrite(buffer, 1, length, stdout);
    return 0;
}
