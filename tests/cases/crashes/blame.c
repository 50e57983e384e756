// Who is blamed for a report that names no altered value. tests/e2e/analysis/cases.rs explains the marks.

//= the host's own NULL stays on its line, beside a use of the library's value
struct item { int weight; } *lib_item(void), *chosen;
int main(void) {
    int total = lib_item()->weight;
    return total + chosen->weight;
//                 ^^^^^^ status=unproved attacker=null entry=null reason=~no_flow
}
//- lib.c
struct item { int weight; } *lib_item(void) { static struct item own; return &own; }

//= a line with no value to blame is believed too
int lib_count(void), table[4];
int main(void) {
    char own[2] = {0};
    table[lib_count()] = 1;
    own[2] = 1;
//  ^^^^^^^^^^^ status=unproved
    return own[0];
}
//- lib.c
int lib_count(void) { return 1; }

//= so is the head of an `if`
int main(int count, char **words) {
    char own[1] = {0}, *at = own;
    if (at[count] == words[0][0])
//      ^^^^^^^^^^^^^^^^^^^^^^^^ status=unproved
        return 1;
}

//= a write is not blamed on a read in the same statement
int *lib_get(void), *kept;
int main(void) {
    int *given = lib_get();
    *kept = *given;
//   ^^^^ status=unproved
}
//- lib.c
int *lib_get(void) { static int own; return &own; }

//= an index is not blamed for a NULL
int lib_index(void), *kept;
int main(void) { return kept[lib_index()]; }
//                      ^^^^ status=unproved
//- lib.c
int lib_index(void) { return 1; }

//= a pointer that was tested is not the NULL
#include <string.h>
char *lib_name(void), *kept;
int main(void) {
    char *name = lib_name();
    if (!name)
        return 0;
    return strcmp(name, kept);
//                      ^^^^ status=unproved
}
//- lib.c
char *lib_name(void) { return "name"; }

//= the fault's address tells which field was read
struct near { long first; } *kept;
struct far { long gap[3], last; } *lib_far(void);
int main(void) { struct far *far = lib_far(); return far->last + kept->first; }
//                                                               ^^^^ status=unproved
//- lib.c
void *lib_far(void) { static long own[4]; return own; }

//= a pointer that has been read through is not the bad one
struct sheet { int rows; short *cells; } *lib_sheet(void);
int main(void) {
    struct sheet *sheet = lib_sheet();
    int last = sheet->rows - 1;
    return sheet->cells[last];
//         ^^^^^^^^^^^^ status=open entry=lib_sheet
}
//- lib.c
struct sheet { int rows; short *cells; } *lib_sheet(void) { static struct sheet own = {5, 0}; return &own; }

//= a shared pointer that still leads to the host's own block is not seen to be altered
#include <stdlib.h>
struct job { int *slots; };
void lib_run(struct job *job);
int main(void) {
    struct job job = {calloc(2, sizeof(int))};
    lib_run(&job);
    return job.slots[2];
//         ^^^^^^^^^ status=unproved
}
//- lib.c
void lib_run(void *job) {}

//= a callback's context is the host's
struct state { int *total; };
void lib_each(void (*visit)(void *), void *context);
static void visit(void *context) { struct state *state = context; *state->total = 1; }
//                                                                 ^^^^^^^^^^^^ status=unproved
int main(void) { struct state state = {0}; lib_each(visit, &state); }
//- lib.c
void lib_each(void (*visit)(void *), void *context) { visit(context); }

//= an overrun asks for a length, and the allocation tells the entry
struct blob { int *words; int length; };
void lib_fill(struct blob *blob), lib_touch(struct blob *blob);
int main(void) {
    struct blob blob;
    lib_fill(&blob);
    lib_touch(&blob);
    return blob.words[3];
//         ^^^^^^^^^^ status=open entry=lib_fill gap=overrun check=null reason=~`blob.length`
}
//- lib.c
#include <stdlib.h>
struct blob { int *words; int length; };
void lib_fill(struct blob *blob) { blob->words = calloc(blob->length = 3, sizeof(int)); }
void lib_touch(struct blob *blob) {}

//= a new check that the pointer is mapped does not guard an overrun
#include "civguard.h"
int *lib_words(void);
int main(void) {
    int *words = lib_words();
+   if (!is_pointer_mapped(words, 16))
+       return 1;
    return words[3];
//         ^^^^^ status=open gap=overrun
}
//- lib.c
#include <stdlib.h>
int *lib_words(void) { return calloc(3, sizeof(int)); }

//= a new test of the length does
struct blob { int *words; int length; } *lib_blob(void);
int main(void) {
    struct blob *blob = lib_blob();
+   /* A blob can be short. */
+   if (blob->length < 4)
+       return 1;
    return blob->words[3];
//         ^^^^^^^^^^^ status=guarded
}
//- lib.c
#include <stdlib.h>
struct blob { int *words; int length; } *lib_blob(void) { static struct blob own = {0, 3}; own.words = calloc(3, 4); return &own; }

//= a crash with the guard in place is not guarded
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
    if (!is_pointer_mapped(count, sizeof *count))
        return 1;
    return *count;
//          ^^^^^ status=open gap=crashed
}
//- lib.c
#include <stdlib.h>
int *lib_get(void) { int *own = malloc(sizeof *own); free(own); return own; }

//= a line that has visibly moved is followed, and that is said
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   /* Two lines
+      of comment. */
    return *count;
//          ^^^^^ status=open notes=~names_line_4
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a callback in a header is the host's
#include "glue.h"
int main(void) { return lib_each(visit); }
//- glue.h
int lib_each(int (*visit)(int *));
static int visit(int *item) { return *item; }
//                                    ^^^^ status=open entry=visit
//- lib.c
int lib_each(int (*visit)(int *)) { return visit((int *)0x7000); }

//= the library's crash on its own untested result names that
void *lib_open(void);
int lib_poll(void *link);
int main(void) { void *link = lib_open(); return lib_poll(link); }
//? status=dismissed reason=~`link`,_a_result_of_`lib_open`
//- lib.c
void *lib_open(void) { return 0; }
int lib_poll(int *link) { return *link; }

//= a read past the host's block is not blamed on where it is copied to
#include <stdlib.h>
#include <string.h>
char *lib_room(void);
int main(int count, char **words) {
    char *head = calloc(4, 1), *room = lib_room();
    memcpy(room, head, count + 7);
//  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^ status=unproved
}
//- lib.c
char *lib_room(void) { static char own[64]; return own; }

//= the host's use after its own release is not blamed
struct doc { int pages; } *lib_open(void);
void lib_close(struct doc *doc);
int main(void) {
    struct doc *doc = lib_open();
    lib_close(doc);
    return doc->pages;
//         ^^^ status=unproved
}
//- lib.c
#include <stdlib.h>
void *lib_open(void) { return calloc(4, 1); }
void lib_close(void *doc) { free(doc); }

//= a check that a pointer is mapped does not guard freed memory
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_mapped(count, sizeof *count))
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
#include <stdlib.h>
int *lib_get(void) { int *own = malloc(sizeof *own); free(own); return own; }

//= what a callback has kept is followed
void lib_each(void (*visit)(int *));
static int *last;
static void visit(int *item) { last = item; }
int main(void) { lib_each(visit); return *last; }
//                                        ^^^^ status=open entry=visit
//- lib.c
void lib_each(void (*visit)(int *)) { visit((int *)0x7000); }

//= only the call on the stack has passed the value
int *lib_get(void), *kept;
static int first(int *all) { return *all; }
//                                   ^^^ status=unproved
int main(void) {
    first(lib_get());
    return first(kept);
}
//- lib.c
int *lib_get(void) { static int own; return &own; }
