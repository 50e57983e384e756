/* Valid as C and as C++. Each argument is a way for the library to answer. */
#include <locale.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../lib/box.h"

struct tally {
    FILE *out;
};

static char global_secret[] = "SECRET";
static const char constant_secret[] = "SECRET";
static jmp_buf landing;

static void on_item(const char *name, const char *data, int length, void *user)
{
    struct tally *tally = (struct tally *)user;

    if (!strcmp(name, "jump"))
        longjmp(landing, 1);
    fprintf(tally->out, "%s ", name);
    fwrite(data, 1, (size_t)length, tally->out);
}

static __attribute__((noinline)) void in_frame(const char *text, const char *way)
{
    char local[32];

    strcpy(local, text);
    puts(box_name(way ? way : local));
}

static void show(const char *way, const char *secret)
{
    struct tally tally;
    struct box_stream stream;
    unsigned char filled[8];
    char buffer[8], *taken;
    const char **words;
    int count;

    tally.out = stdout;
    box_aim((unsigned long)secret);
    if (!setjmp(landing))
        box_visit(way, on_item, &tally);
    else
        box_aim((unsigned long)strdup("SECRET")), way = getenv("AFTER_JUMP");
    if (!strcmp(way, "lie-stale"))
        in_frame("keep-this-local-string", NULL), in_frame("SECRET", way);
    if (!strncmp(way, "lie-at", 6) || strncmp(way, "lie", 3) || strstr("lie-null lie-freed lie-unterminated lie-unmapped lie-protected", way))
        puts(box_name(way));
    taken = box_take(way);
    puts(taken);
    free(taken);
    for (words = box_words(way); *words; words++)
        puts(*words);
    count = box_read(way, buffer, sizeof buffer);
    if (count < 0)
        exit(3);
    fwrite(buffer, 1, (size_t)count, stdout);
    stream.next_out = filled;
    stream.avail_out = sizeof filled;
    box_fill(way, &stream);
    fwrite(filled, 1, (size_t)(stream.next_out - filled), stdout);
    puts(box_format("%s %d %.1f", way, 7, 0.5));
    box_print(way, stdout);
}

int main(int argc, char **argv)
{
    char stack_secret[] = "SECRET";
    static char *heap_secret;
    const char *name;
    int index, status;

    setlocale(LC_ALL, "");
    heap_secret = strdup("SECRET");
    /* The C library keeps this translation in a block that it shares between the host and the library. */
    puts(strerror(2));
    for (index = 1; index < argc; index++) {
        const char *way = argv[index];

        if (!strcmp(way, "fork") && !fflush(stdout) && fork() > 0)
            return wait(&status), WEXITSTATUS(status);
        show(way, strstr(way, "global") ? global_secret : strstr(way, "stack") ? stack_secret : strstr(way, "rodata") ? constant_secret : heap_secret);
    }
    name = box_name("static");
    box_change();
    printf("%s %d\n", name, box_is_own(name));
    return 0;
}
