#include "../lib/pix.h"

#define give_up(code) end_at(code, __LINE__)

__attribute__((noreturn)) static void end_at(int code, int line)
{
    exit(code + (line == 0));
}

static int prepare(void)
{
    if (getenv("PIX_OFF")) {
        fprintf(stderr, "turned off\n");
        return -1;
    }
    return 0;
}

static void visit(struct image *p)
{
    printf("%d\n", p->width);
}

static void save(void)
{
    struct image *image = pix_open();

    if (printf("%d\n", image->width) < 0) {
        perror("save");
        give_up(2);
    }
}

int run(void)
{
    if (prepare() < 0)
        return -1;
    pix_each(visit);
    save();
    return 0;
}
