/* A library that lies at the crossing numbered $ATTACK, with the value numbered $VARIANT. */
#include <sys/mman.h>

#include "pix.h"

static int crossings, attack, variant;
static struct image second = {3, "second", NULL}, first = {2, "first", &second};

static void *pointer(const void *honest)
{
    static const size_t hostile[] = {0x41414140, 8, (size_t)-8, 0x7ffffffff000};
    return ++crossings == attack ? (void *)hostile[variant] : (void *)honest;
}

/* The cases' arrays have 8 elements. */
static int number(void)
{
    static const int hostile[] = {1 << 28, -1, 8, 9};
    return ++crossings == attack ? hostile[variant] : 2;
}

/* The last `size` bytes before a hole. Only the second of them is 0. */
static void *before_hole(size_t size, int protection)
{
    char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(page, 'x', 4096);
    page[4096 - size + 1] = 0;
    mprotect(page, 4096, protection);
    mprotect(page + 4096, 4096, PROT_NONE);
    return page + 4096 - size;
}

/* The cases' strings go into 16 bytes, of which 8 may be taken. */
const char *pix_label(void)
{
    static const char *hostile[] = {(char *)0x41414140, "12345678", "1234567890123456", "12345678901234"};
    return ++crossings == attack ? hostile[variant] : "grey";
}

const char *pix_format(void) { return ++crossings == attack ? "%s%s%s%s%s%s%s%s%n%n%n%n" : "%d"; }

/* A byte of each hostile one is 0, so it is a string, but no wide one. */
const wchar_t *pix_wide(void) { return ++crossings == attack ? before_hole(4 << variant, PROT_READ) : L"grey"; }

void *pix_buffer(void)
{
    static long honest[512];
    if (++crossings != attack)
        return honest;
    return variant == 0 ? before_hole(256, PROT_READ) : before_hole(2 * variant, PROT_READ | PROT_WRITE);
}

static int twice(int width) { return 2 * width; }

struct image *pix_open(void) { return pointer(&first); }
struct palette *pix_palette(void) { return pointer(&first); }
const char *pix_title(void) { return pointer("grey"); }
const char **pix_names(void) { static const char *all[] = {"a", "b", NULL}; return pointer(all); }
char *pix_copy(void) { return pointer(crossings + 1 == attack ? NULL : strdup("copy")); }
int *pix_row(void) { static int row[8]; return pointer(row); }
int pix_count(void) { return number(); }
enum colour pix_colour(void) { return number(); }
scaler pix_scaler(void) { return (scaler)pointer(twice); }
FILE *pix_stream(void) { return pointer(stdout); }
int pix_measure(int *count) { *count = number(); return 0; }
void pix_name(struct image *image) { image->title = pointer("named"); }
void pix_link(struct image *image) { image->next = pointer(&first); }
void pix_each(void (*visit)(struct image *)) { visit(pointer(&first)); }

static void report(void) { fprintf(stderr, "crossings: %d\n", crossings); }

__attribute__((constructor)) static void start(void)
{
    attack = atoi(getenv("ATTACK"));
    variant = atoi(getenv("VARIANT"));
    atexit(report);
}
