#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "../lib/pix.h"

static int weights[8] = {10, 11, 12, 13, 14, 15, 16, 17};
static int heights[8] = {20, 21, 22, 23, 24, 25, 26, 27};

static int weigh(void)
{
    char *line = malloc(32);
    int index;

    if (line == NULL)
        return -1;
    index = pix_index();
    snprintf(line, 32, "weight %d", weights[index]);
    puts(line);
    printf("height %d\n", heights[index]);
    free(line);
    return 0;
}

static int greet(void)
{
    const char *title = pix_title();

    printf("%zu letters\n", strlen(title));
    return 0;
}

static int rank(struct image *image)
{
    pix_fill(image);
    printf("rank %d\n", weights[image->row]);
    return 0;
}

int main(int argc, char **argv)
{
    struct image *image = calloc(1, sizeof *image);
    int failed;

    pix_choose(atoi(argv[argc - 1]));
    failed = weigh() < 0 || greet() < 0 || rank(image) < 0;
    free(image);
    return failed;
}
