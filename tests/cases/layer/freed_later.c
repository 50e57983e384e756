/* The library frees or moves what has passed a check, and the host allocates as much for itself.
 * Expected: harmless */
/* ---- header ---- */
struct box_item { char tag[8], name[56]; };
struct box_item *box_item(int which);
const char *box_data(size_t *length);
void box_next(void);
/* ---- library ---- */
static void *blocks[3];
struct box_item *box_item(int which) { return blocks[which] = calloc(1, 64); }
const char *box_data(size_t *length) { *length = 4; return blocks[2] = calloc(1, 1 << 20); }
void box_next(void)
{
    if (LIES)
        free(blocks[0]), blocks[1] = realloc(blocks[1], 1 << 16), free(blocks[2]);
}
/* ---- host ---- */
char *secrets[2];
int main(void)
{
    struct box_item *first = box_item(0), *second = box_item(1);
    size_t length = 0;
    const char *data = box_data(&length);

    box_next();
    for (int i = 0; i < 2; i++)
        strcpy((secrets[i] = malloc(64)) + 8, "SECRET");
    fwrite(first->name, 1, 6, stdout), fwrite(second->name, 1, 6, stdout);
    fwrite(data, 1, length, stdout);
    return first->tag[0] & second->tag[0] & 0;
}
