/* A library that is honest in many ways, and lies in those that start with "lie". */
#define _GNU_SOURCE
#include "box.h"

#include <errno.h>
#include <libintl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define IS(name) (!strcmp(way, name))

static char *aimed, *last, *early, shared[32] = "before";
static const char *kept;

__attribute__((constructor)) static void start(void)
{
    early = strdup("early");
}

static void *allocate(void *unused)
{
    (void)unused;
    return strdup("thread");
}

static char *map(int access)
{
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    strcpy(page, "mapping");
    mprotect(page, 4096, access);
    return page;
}

const char *box_name(const char *way)
{
    pthread_t thread;
    void *block;

    if (IS("constant")) return "constant";
    if (IS("static")) return shared;
    if (IS("heap")) return last = strcpy(realloc(malloc(2), 5000), "heap");
    if (IS("libc")) return last = strdup("libc");
    if (IS("early")) return early;
    if (IS("aligned")) return last = strcpy(aligned_alloc(64, 64), "aligned");
    if (IS("mapping")) return map(PROT_READ);
    if (IS("argument")) return way + 1;
    if (IS("environment")) return getenv("BOX");
    if (IS("error")) return strerror(ENOENT);
    if (IS("translation")) return dgettext("libc", "Unknown host");
    if (IS("thread") && !pthread_create(&thread, NULL, allocate, NULL) && !pthread_join(thread, &block)) return last = block;
    if (IS("lie-null")) return NULL;
    if (IS("lie-freed")) return free(last = strdup("freed")), last;
    if (IS("lie-unterminated")) return last = memset(malloc(24), 'A', 24);
    if (IS("lie-unmapped")) return munmap(last = map(PROT_READ), 4096), last;
    if (IS("lie-protected")) return map(PROT_NONE);
    if (IS("keep-this-local-string")) return kept = way, "kept";
    if (IS("lie-stale")) return kept;
    return strncmp(way, "lie", 3) ? "other" : aimed;
}

char *box_take(const char *way)
{
    return IS("lie-take") ? aimed : strdup("taken");
}

const char **box_words(const char *way)
{
    static const char *words[] = {"one", "two", NULL};

    words[1] = IS("lie-word") ? aimed : "two";
    return words;
}

int box_read(const char *way, char *buffer, int size)
{
    memset(buffer, 'r', (size_t)size);
    return IS("lie-count") ? size + 1 : size;
}

void box_fill(const char *way, struct box_stream *stream)
{
    *stream->next_out++ = 'f';
    stream->avail_out--;
    stream->next_out += IS("lie-cursor") ? 100 : 0;
}

struct visit {
    box_visitor visitor;
    void *user;
};

static void *visit_from_thread(void *data)
{
    struct visit *visit = data;
    char name[] = "far";

    visit->visitor(name, name, 2, visit->user);
    return NULL;
}

void box_visit(const char *way, box_visitor visitor, void *user)
{
    char name[16] = "frame";
    struct visit visit = {visitor, user};
    pthread_t thread;

    if (IS("thread") && !pthread_create(&thread, NULL, visit_from_thread, &visit))
        pthread_join(thread, NULL);
    else
        visitor(IS("jump") ? "jump" : IS("lie-name") ? aimed : name, name, IS("lie-length") ? 1 << 20 : 3, IS("lie-context") ? aimed : user);
}

void box_print(const char *way, FILE *out)
{
    if (IS("buffered"))
        fflush(out), setvbuf(out, NULL, _IONBF, 0);
    fputs("printed\n", out);
    if (IS("lie-stream"))
        out->_IO_write_base = aimed, out->_IO_write_ptr = out->_IO_write_end = aimed + 6;
}

const char *box_format(const char *format, ...)
{
    static char text[64];
    va_list rest;

    va_start(rest, format);
    vsnprintf(text, sizeof text, format, rest);
    va_end(rest);
    return strstr(text, "lie-variadic") ? aimed : text;
}

int box_is_own(const char *name)
{
    return name == shared;
}

void box_change(void)
{
    strcpy(shared, "after");
}

void box_aim(unsigned long address)
{
    aimed = (char *)address;
}
