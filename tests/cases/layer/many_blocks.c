/* Blocks that the host has seen are used again, whatever their sizes: the address space is limited.
 * Expected: same */
/* ---- header ---- */
struct box_item { int number; };
struct box_item *box_item(int turn);
void box_drop(struct box_item *item);
/* ---- library ---- */
struct box_item *box_item(int turn)
{
    size_t size = 4 + turn * 7919u % 300000;
    struct box_item *item = turn % 4 == 0 ? calloc(1, size) : turn % 4 == 1 ? aligned_alloc(64, (size + 63) / 64 * 64) : realloc(NULL, size);

    if (turn % 4 == 3)
        item = realloc(item, turn % 8 == 3 ? 2 * size : 4 + size / 3);
    item->number = turn % 4 == 0 ? item->number + turn : turn;
    return item;
}
void box_drop(struct box_item *item) { free(item->number % 5 ? item : realloc(item, item->number % 3 ? 400000 : 4)); }
/* ---- host ---- */
#include <sys/resource.h>
int main(void)
{
    struct rlimit limit = {64 << 20, 64 << 20};
    long sum = 0;

    setrlimit(RLIMIT_AS, &limit);
    for (int turn = 0; turn < 20000; turn++) {
        struct box_item *item = box_item(turn);

        sum += item->number;
        box_drop(item);
    }
    return printf("%ld\n", sum) < 0;
}
