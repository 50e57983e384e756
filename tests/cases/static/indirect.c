// Values that reach a use by another name, or by a call that does not name its callee.
// tests/e2e/analysis/cases.rs explains the marks.

//= a write through a second pointer
struct info { int index; };
struct holder { struct info info; };
int lib_int(void), table[16];
void lib_fill(struct info *info);
int filled(void) {
    struct holder holder = {0};
    struct info *info = &holder.info;
    lib_fill(info);
    return table[holder.info.index];
//               ^^^^^^^^^^^^^^^^^ CONSUME structured
}
int stored(void) {
    int n = 0, *p = &n;
    *p = lib_int();
    return table[n];
//               ^ CONSUME scalar
}
int read_back(void) {
    int n = 0, *p = &n;
    n = lib_int();
    return table[*p];
//               ^^ CONSUME scalar
}
int checked(void) {
    int n = 0, *p = &n;
    *p = lib_int();
    return n < 0 || n > 15 ? 0 : table[n];
}
int moved_on(void) {
    int n = 0, other, *p = &n;
    p = &other;
    *p = lib_int();
    return table[n];
}

//= a struct is filled through a pointer to void
#include "lib.h"
struct own { int index; };
int table[16];
int of_the_library(void) {
    struct request request = {.command = 1};
    lib_control(1, &request);
    return table[request.index];
//               ^^^^^^^^^^^^^ CONSUME structured
}
int with_its_size(struct own *own) {
    lib_read(own, sizeof *own);
    return table[own->index];
//               ^^^^^^^^^^ CONSUME structured
}
int blank(void) {
    struct own own = {0};
    lib_control(1, &own);
    return table[own.index];
//               ^^^^^^^^^ CONSUME structured
}
//- lib.h
struct request { int command, index; };
void lib_control(int what, void *argument);
void lib_read(void *buffer, unsigned long size);

//= a context stays trusted
struct context { int index; };
void lib_set_data(void *data), lib_set_handler(void (*handler)(void));
int table[16];
static void handle(void) {}
int kept(struct context *context) {
    lib_set_data(context);
    return table[context->index];
}
int registered(void) {
    struct context context = {0};
    lib_set_handler(handle);
    lib_set_data(&context);
    return table[context.index];
}

//= calls through the victim's own pointers
int lib_int(void), table[16];
static void set_checked(int n) { if (n >= 0 && n < 16) table[n] = 0; }
static void set(int n) { table[n] = 0; }
//                             ^ CONSUME scalar
static void clear(int n) { table[n] = 0; }
static void reset(int n) { table[n] = 1; }
static int get(void) { return lib_int(); }
typedef struct { void (*set)(int); void (*clear)(int); int (*get)(void); } operations;
const operations careful = {set_checked, clear, get}, careless = {set, reset, get};
void unchecked(const operations *ops) { ops->set(lib_int()); }
void checked(const operations *ops) {
    unsigned n = lib_int();
    if (n < 16)
        ops->clear(n);
}
int returned(const operations *ops) { return table[ops->get()]; }
//                                                 ^^^^^^^^^^ CONSUME scalar

//= the argument of a thread
#include <pthread.h>
int lib_int(void), table[16];
static void *work(void *argument) { table[*(int *)argument] = 1; return 0; }
//                                        ^^^^^^^^^^^^^^^^ CONSUME scalar
static void *rest(void *argument) { table[*(int *)argument] = 1; return 0; }
void start(void) {
    pthread_t thread;
    int n = lib_int();
    pthread_create(&thread, 0, work, &n);
}
void checked(void) {
    pthread_t thread;
    int n = lib_int();
    if (n >= 0 && n < 16)
        pthread_create(&thread, 0, rest, &n);
}

//= a variadic argument
#include <stdarg.h>
int lib_int(void), table[16];
static void set(int count, ...) {
    va_list list;
    va_start(list, count);
    int n = va_arg(list, int);
    table[n] = 0;
//        ^ CONSUME scalar
    if (n >= 0 && n < 16)
        table[n] = 1;
    va_end(list);
}
void run(void) { set(1, lib_int()); }

//= a static variable keeps the value for the next call
int lib_int(void), table[16];
void unchecked(void) {
    static int last;
    table[last] = 0;
//        ^^^^ CONSUME scalar
    last = lib_int();
}
void checked(void) {
    static int last;
    table[last] = 0;
    int n = lib_int();
    if (n >= 0 && n < 16)
        last = n;
}

//= compound literals
struct pair { int a, b; };
int lib_int(void), table[16];
static int second(const struct pair *pair) { return table[pair->b]; }
//                                                        ^^^^^^^ CONSUME scalar
int passed(void) { return second(&(struct pair){0, lib_int()}); }
int assigned(void) {
    struct pair pair;
    pair = (struct pair){.b = lib_int()};
    return table[pair.a] + table[pair.b];
//                               ^^^^^^ CONSUME scalar
}
int checked(void) {
    struct pair pair = (struct pair){.b = lib_int()};
    return pair.b < 0 || pair.b > 15 ? 0 : table[pair.b];
}

//= the library's own variables and hooks
extern int lib_error, lib_own;
extern void (*lib_hook)(int);
int table[16];
int unchecked(void) { return table[lib_error]; }
//                                 ^^^^^^^^^ CONSUME scalar entry=lib_error
int twice(void) { return lib_error < 0 || lib_error > 15 ? 0 : table[lib_error]; }
//                                                                   ^^^^^^^^^ gap=refetched
int copied(void) {
    int error = lib_error;
    return error < 0 || error > 15 ? 0 : table[error];
}
int own(void) { return table[lib_own]; }
static void hook(int n) { table[n] = 0; }
//                              ^ CONSUME scalar entry=hook
void install(void) { lib_hook = hook; }
//- own.c
int lib_own;

//= variable-length arrays
#include <string.h>
int lib_int(void);
int length(void) {
    char buffer[lib_int()];
//              ^^^^^^^^^ scalar
    return buffer[0] = 0;
}
void capacity(void) {
    int n = lib_int();
    if (n < 1 || n > 99)
        return;
    int numbers[n];
    numbers[n] = 0;
//          ^ CONSUME scalar
}
void fits(void) {
    int n = lib_int();
    if (n < 1 || n > 99)
        return;
    int numbers[n];
    numbers[n - 1] = 0;
    n = 1000;
    memset(numbers, 0, sizeof numbers);
}

//= a computed goto can skip a check
int lib_int(void), table[16];
int skipped(int way) {
    static void *const ways[] = {&&check, &&use};
    int n = lib_int();
    goto *ways[way];
check:
    if (n < 0 || n > 15)
        return 0;
use:
    return table[n];
//               ^ CONSUME scalar
}
int checked(int way) {
    static void *const ways[] = {&&check, &&done};
    int n = lib_int();
    goto *ways[way];
use:
    return table[n];
check:
    if (n >= 0 && n < 16)
        goto use;
    goto *ways[1];
done:
    return 0;
}

//= an exit handler reads what a test has refused
#include <err.h>
#include <stdlib.h>
int lib_int(void), table[16];
static int a, b, c, d, e;
static void wipe(void) { table[b] = 0; }
//                             ^ CONSUME scalar
static void bye(void) {
    table[a] = 0;
//        ^ CONSUME scalar
    wipe();
    table[c] = table[d];
}
__attribute__((destructor)) static void last(void) { table[e] = 0; }
//                                                         ^ CONSUME scalar
int later(void) { return table[a] + table[b] + table[e]; }
static int get_b(void) {
    b = lib_int();
    return b < 0 || b > 15 ? -1 : 0;
}
int get_a(void) {
    a = lib_int();
    if (a < 0 || a > 15)
        errx(1, "bad");
    return 0;
}
void get_c(void) {
    c = lib_int();
    if (c < 0 || c > 15)
        abort();
}
void get_d(void) {
    int n = lib_int();
    if (n < 0 || n > 15)
        exit(1);
    d = n;
}
void get_e(void) {
    e = lib_int();
    if (e < 0 || e > 15)
        exit(1);
}
int main(void) {
    atexit(bye);
    if (get_b())
        return 1;
    return later();
}

//= a cleanup function runs on the failure path too
#include <stdlib.h>
int lib_int(void), table[16];
char *lib_text(void);
static void first(int *p) { table[*p] = 0; }
//                                ^^ CONSUME scalar
static void second(int *p) { table[*p] = 0; }
//                                 ^^ CONSUME scalar
static void third(int *p) { table[*p] = 0; }
static void fourth(int *p) { table[*p] = 0; }
static void release(void *p) { free(*(void **)p); }
//                                  ^^^^^^^^^^^ FORWARD pointer
#define SCOPED __attribute__((__cleanup__(release)))
int refused(void) {
    int n __attribute__((cleanup(first))) = lib_int();
    if (n < 0 || n > 15)
        return -1;
    return table[n];
}
void in_a_loop(void) {
    for (int turn = 0; turn < 3; turn++) {
        __attribute__((cleanup(second))) int n = lib_int();
        if (n < 0 || n > 15)
            continue;
        table[n] = 1;
    }
}
int tested_first(void) {
    __attribute__((cleanup(third))) int kept = 0;
    int n = lib_int();
    if (n < 0 || n > 15)
        return -1;
    kept = n;
    return 0;
}
void replaced(void) {
    __attribute__((cleanup(fourth))) int n = lib_int();
    if (n < 0 || n > 15)
        n = 0;
}
void freed(void) {
    SCOPED char *text = NULL;
    text = lib_text();
}
void sized(void) {
    int n = lib_int();
    if (n < 1 || n > 15)
        return;
    SCOPED char *own = malloc(n);
}

//= a comparator
#include <stdlib.h>
#include <string.h>
int lib_int(void), table[16];
const char *lib_name(void);
static int by_name(const void *a, const void *b) { return strcmp(*(char *const *)a, "x") + (a < b); }
//                                                               ^^^^^^^^^^^^^^^^^ FORWARD pointer
static int by_rank(const void *key, const void *it) { return table[*(const int *)key] - *(const int *)it; }
//                                                                 ^^^^^^^^^^^^^^^^^ CONSUME scalar
static int by_safe(const void *key, const void *it) { return table[*(const int *)key] - table[*(const int *)it]; }
void sort(void) {
    const char *names[2] = {lib_name(), "a"};
    qsort(names, 2, sizeof *names, by_name);
}
void *find(void) {
    int key = lib_int();
    return bsearch(&key, table, 16, sizeof *table, by_rank);
}
void *find_tested(void) {
    int key = lib_int();
    return key < 0 || key > 15 ? NULL : bsearch(&key, table, 16, sizeof *table, by_safe);
}

//= two parameters that point to one object
int lib_int(void), table[16];
static void unchecked(int *to, int *from) { *to = lib_int(); table[*from] = 0; }
//                                                                 ^^^^^ CONSUME scalar
static void checked(int *to, int *from) {
    *to = lib_int();
    if (*from >= 0 && *from < 16)
        table[*from] = 0;
}
static void apart(int *to, int *from) { *to = lib_int(); table[*from] = 0; }
void run(void) {
    int a = 0, b = 0, c = 0, d = 0;
    unchecked(&a, &a);
    checked(&b, &b);
    apart(&c, &d);
}

//= a cleanup function gets nothing that was moved away, and all that a helper has refused
#include <stdlib.h>
int lib_int(void), table[16];
char *lib_text(void);
struct job { int slot; };
static void release(void *p) { free(*(void **)p); }
static void finish(struct job *job) { table[job->slot] = 0; }
//                                          ^^^^^^^^^ CONSUME scalar
#define TAKE(it) ({ char **place = &(it), *taken = *place; *place = NULL; taken; })
void moved(char **to) {
    __attribute__((cleanup(release))) char *text = lib_text();
    *to = TAKE(text);
}
static int fill(struct job *job) {
    job->slot = lib_int();
    return job->slot < 0 || job->slot > 15 ? -1 : 0;
}
int run(void) {
    __attribute__((cleanup(finish))) struct job job = {0};
    return fill(&job) < 0;
}

//= an exit handler that a wrapper registers, and a helper that runs none
#include <stdlib.h>
#include <unistd.h>
int lib_int(void), table[16];
static int a, b;
static void bye(void) { table[a] = table[b]; }
//                            ^ CONSUME scalar
static void at_the_end(void (*handler)(void)) {
    if (atexit(handler))
        abort();
}
static void die(void) { _exit(1); }
void start(void) { at_the_end(bye); }
void get_a(void) {
    a = lib_int();
    if (a < 0 || a > 15)
        exit(1);
}
void get_b(void) {
    b = lib_int();
    if (b < 0 || b > 15)
        die();
}

//= a variable that is NULL on one way out leads to the value on another
#include <stdlib.h>
int lib_int(void), table[16];
struct job { int slot; };
static void finish(struct job **job) { if (*job) table[(*job)->slot] = 0; }
//                                                     ^^^^^^^^^^^^ CONSUME scalar
static void set(struct job *job, int slot) { job->slot = slot; }
int run(int is_idle) {
    __attribute__((cleanup(finish))) struct job *job = NULL;
    if (is_idle)
        return 0;
    job = calloc(1, sizeof *job);
    set(job, lib_int());
    return 1;
}
