// Checks of pointers that were added after the crash. Static analysis has to agree with each status.
// tests/e2e/analysis/cases.rs explains the marks.

//= an oracle guards a pointer
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_mapped(count, sizeof *count))
+       return 1;
    return *count;
//          ^^^^^ status=guarded
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a NULL check does not
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (count == 0)
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= nor does a check of too few bytes
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_mapped(count, 1))
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= nor one whose failure goes on to the use
#include "civguard.h"
int *lib_get(void);
int main(int argc, char **argv) {
    int *count = lib_get();
+   if (!is_pointer_mapped(count, sizeof *count))
+       argc++;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= nor one of another call's result
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_mapped(lib_get(), sizeof *count))
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a check at the boundary guards the site
#include "civguard.h"
int *lib_get(void);
static int peek(int *cell) {
    return *cell;
//          ^^^^ status=guarded
}
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_mapped(count, sizeof *count))
+       return 1;
    return peek(count);
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a check of the very element that is used guards it
#include "civguard.h"
int *lib_get(void);
int main(int argc, char **argv) {
    int *cells = lib_get();
+   if (!is_pointer_mapped(cells + (argc * 2), sizeof *cells))
+       return 1;
    return cells[argc * 2];
//         ^^^^^ status=guarded
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a check of another element does not
#include "civguard.h"
int *lib_get(void);
int main(int argc, char **argv) {
    int *cells = lib_get();
+   if (!is_pointer_mapped(cells + argc, sizeof *cells))
+       return 1;
    return cells[argc * 2];
//         ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a check of one byte does not guard a copy of many
#include <string.h>
#include "civguard.h"
const char *lib_key(void);
int main(void) {
    char copy[64];
    const char *key = lib_key();
+   if (!is_pointer_mapped(key, 1))
+       return 1;
    memcpy(copy, key, sizeof copy);
//               ^^^ status=open
    return copy[0];
}
//- lib.c
const char *lib_key(void) { return (char *)0x7000; }

//= a check of all that is copied does
#include <string.h>
#include "civguard.h"
const char *lib_key(void);
int main(void) {
    char copy[64];
    const char *key = lib_key();
+   if (!is_pointer_mapped(key, sizeof copy))
+       return 1;
    memcpy(copy, key, sizeof copy);
//               ^^^ status=guarded
    return copy[0];
}
//- lib.c
const char *lib_key(void) { return (char *)0x7000; }

//= a check for reading does not guard a write
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_mapped(count, sizeof *count))
+       return 1;
    *count = 3;
//   ^^^^^ status=open
    return 0;
}
//- lib.c
int *lib_get(void) { static const int fixed = 1; return (int *)&fixed; }

//= nor does a check for code
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_code_mapped(count))
+       return 1;
    *count = 3;
//   ^^^^^ status=open
    return 0;
}
//- lib.c
int *lib_get(void) { static const int fixed = 1; return (int *)&fixed; }

//= a check for writing does
#include "civguard.h"
int *lib_get(void);
int main(void) {
    int *count = lib_get();
+   if (!is_pointer_writable(count, sizeof *count))
+       return 1;
    *count = 3;
//   ^^^^^ status=guarded
    return 0;
}
//- lib.c
int *lib_get(void) { static const int fixed = 1; return (int *)&fixed; }

//= a check of bytes does not guard a string
#include <string.h>
#include "civguard.h"
const char *lib_name(void);
int main(void) {
    const char *name = lib_name();
+   if (!is_pointer_mapped(name, 4))
+       return 1;
    return strlen(name);
//                ^^^^ status=open
}
//- lib.c
const char *lib_name(void) { static char name[4] = {1, 2, 3, 4}; return name; }

//= a check of the string does
#include <string.h>
#include "civguard.h"
const char *lib_name(void);
int main(void) {
    const char *name = lib_name();
+   if (!is_string_mapped(name, 4))
+       return 1;
    return strlen(name);
//                ^^^^ status=guarded
}
//- lib.c
const char *lib_name(void) { static char name[4] = {1, 2, 3, 4}; return name; }

//= a check of a string does not guard a stream
#include <stdio.h>
#include "civguard.h"
FILE *lib_input(void);
int main(void) {
    FILE *input = lib_input();
+   if (!is_string_mapped(input, 16))
+       return 1;
    return fgetc(input);
//               ^^^^^ status=open
}
//- lib.c
void *lib_input(void) { return (void *)0x7000; }

//= a check of the stream does
#include <stdio.h>
#include "civguard.h"
FILE *lib_input(void);
int main(void) {
    FILE *input = lib_input();
+   if (!verify_format(input, CIVGUARD_STREAM))
+       return 1;
    return fgetc(input);
//               ^^^^^ status=guarded
}
//- lib.c
void *lib_input(void) { return (void *)0x7000; }

//= an oracle in a helper
#include "civguard.h"
int *lib_get(void);
+static int can_read(const int *cell) { return is_pointer_mapped(cell, sizeof *cell); }
int main(void) {
    int *count = lib_get();
+   if (!can_read(count))
+       return 1;
    return *count;
//          ^^^^^ status=guarded
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a helper that checks too little
#include "civguard.h"
int *lib_get(void);
+static int can_read(const int *cell) { return is_pointer_mapped(cell, 2); }
int main(void) {
    int *count = lib_get();
+   if (!can_read(count))
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= an oracle in a macro
#include "civguard.h"
int *lib_get(void);
+#define NEED(p) do { if (!is_pointer_mapped(p, sizeof *(p))) return 1; } while (0)
int main(void) {
    int *count = lib_get();
+   NEED(count);
    return *count;
//          ^^^^^ status=guarded
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a verdict that is compared with TRUE
#include "civguard.h"
int *lib_get(void);
+#define TRUE 1
int main(void) {
    int *count = lib_get();
+   if (is_pointer_mapped(count, sizeof *count) != TRUE)
+       return 1;
    return *count;
//          ^^^^^ status=guarded
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a comparison with TRUE that is the wrong way round
#include "civguard.h"
int *lib_get(void);
+#define TRUE 1
int main(void) {
    int *count = lib_get();
+   if (is_pointer_mapped(count, sizeof *count) == TRUE)
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a status variable that is reused
#include "civguard.h"
int *lib_get(void);
+int is_ready(void);
int main(void) {
    int *count = lib_get();
+   int ok = is_ready();
+   if (!ok)
+       return 1;
+   ok = is_pointer_mapped(count, sizeof *count);
+   if (!ok)
+       return 1;
    return *count;
//          ^^^^^ status=guarded
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= a status variable that is overwritten before its test
#include "civguard.h"
int *lib_get(void);
+int is_ready(void);
int main(void) {
    int *count = lib_get();
+   int ok = is_pointer_mapped(count, sizeof *count);
+   ok = is_ready();
+   if (!ok)
+       return 1;
    return *count;
//          ^^^^^ status=open
}
//- lib.c
int *lib_get(void) { return (int *)0x7000; }

//= the size of the buffer does not guard what is appended to it
#include <string.h>
#include "civguard.h"
const char *lib_name(void);
int main(void) {
    char line[16] = "Hello, ";
    const char *name = lib_name();
+   if (!is_string_mapped(name, sizeof line))
+       return 1;
    strcat(line, name);
//               ^^^^ status=open
    return line[0];
}
//- lib.c
const char *lib_name(void) { return "Bartholomew"; }

//= the room that is left does
#include <string.h>
#include "civguard.h"
const char *lib_name(void);
int main(void) {
    char line[16] = "Hello, ";
    const char *name = lib_name();
+   if (!is_string_mapped(name, sizeof line - strlen(line)))
+       return 1;
    strcat(line, name);
//               ^^^^ status=guarded
    return line[0];
}
//- lib.c
const char *lib_name(void) { return "Bartholomew"; }
