// Bounds that were added after the crash. Static analysis has to agree with each status.
// tests/e2e/analysis/cases.rs explains the marks.

//= two bounds guard an index
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (kind < 0 || kind >= 4)
+       return 1;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
int lib_kind(void) { return 4; }

//= one bound does not
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (kind >= 4)
+       return 1;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
int lib_kind(void) { return 4; }

//= nor does a bound that is off by one
#include "civguard.h"
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (!is_in_domain(kind, 0, 4))
+       return 1;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
int lib_kind(void) { return 4; }

//= bounds in a helper
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
+static int is_known(int kind) { return kind >= 0 && kind < 4; }
int main(void) {
    int kind = lib_kind();
+   if (!is_known(kind))
+       return 1;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
int lib_kind(void) { return 4; }

//= a helper that is off by one
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
+static int is_known(int kind) { return kind >= 0 && kind <= 4; }
int main(void) {
    int kind = lib_kind();
+   if (!is_known(kind))
+       return 1;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
int lib_kind(void) { return 4; }

//= bounds in a macro
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
+#define INDEXES(array, at) ((unsigned)(at) < sizeof(array) / sizeof *(array))
int main(void) {
    int kind = lib_kind();
+   if (!INDEXES(weights, kind))
+       return 1;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
int lib_kind(void) { return 4; }

//= a macro that counts bytes
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
+#define INDEXES(array, at) ((unsigned)(at) < sizeof(array))
int main(void) {
    int kind = lib_kind();
+   if (!INDEXES(weights, kind))
+       return 1;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
int lib_kind(void) { return 4; }

//= a failure that sets a status, which is tested later
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   int error = 0;
+   if (kind < 0 || kind > 3)
+       error = 22;
+   if (error)
+       return 1;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
int lib_kind(void) { return 4; }

//= a clamp to the last element
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (kind < 0 || kind > 3)
+       kind = 3;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
int lib_kind(void) { return 4; }

//= a clamp to the length
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (kind < 0 || kind > 3)
+       kind = 4;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
int lib_kind(void) { return 4; }

//= a step after the bound undoes it
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (kind < 0 || kind > 3)
+       return 1;
    kind++;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
int lib_kind(void) { return 3; }

//= a bound that allows for the step
int lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    int kind = lib_kind();
+   if (kind < 0 || kind > 2)
+       return 1;
    kind++;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
int lib_kind(void) { return 3; }

//= a bound on a narrowed copy does not guard the original
long lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    long kind = lib_kind();
+   unsigned copy = kind;
+   if (copy > 3)
+       return 1;
    return weights[kind];
//                 ^^^^ status=open
}
//- lib.c
long lib_kind(void) { return 1L << 32; }

//= a bound on a copy of the same width does
long lib_kind(void);
static int weights[4] = {1, 2, 3, 4};
int main(void) {
    long kind = lib_kind();
+   unsigned long copy = kind;
+   if (copy > 3)
+       return 1;
    return weights[kind];
//                 ^^^^ status=guarded
}
//- lib.c
long lib_kind(void) { return 1L << 32; }

//= a range test by hand guards a length
#include <string.h>
size_t lib_size(void);
static char page[32];
int main(void) {
    size_t size = lib_size();
+   if (size > sizeof page - 8)
+       return 1;
    memset(page + 8, 0, size);
//                      ^^^^ status=guarded
    return page[0];
}
//- lib.c
unsigned long lib_size(void) { return 30; }

//= one that forgets the offset does not
#include <string.h>
size_t lib_size(void);
static char page[32];
int main(void) {
    size_t size = lib_size();
+   if (size > sizeof page)
+       return 1;
    memset(page + 8, 0, size);
//                      ^^^^ status=open
    return page[0];
}
//- lib.c
unsigned long lib_size(void) { return 30; }

//= nor does one whose sum can wrap
#include <string.h>
size_t lib_size(void);
static char page[32];
int main(void) {
    size_t size = lib_size();
+   if (8 + size > sizeof page)
+       return 1;
    memset(page + 8, 0, size);
//                      ^^^^ status=open
    return page[0];
}
//- lib.c
unsigned long lib_size(void) { return 30; }
