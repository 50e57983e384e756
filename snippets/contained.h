/*
 * All that @NAME@() may ask of the kernel, as learnt from honest runs.
 * Review it, and extend it by hand or with `civguard contain`. This is a
 * mitigation: it limits system calls, and not memory.
 */
#ifndef CONTAINED_@NAME@_H
#define CONTAINED_@NAME@_H

#include "civguard_contain.h"

#ifndef CIVGUARD_UNCONTAINED

/* With 1, nothing is denied, and what would be is logged. */
static const int contained_@NAME@_only_reports = 0;

static const int contained_@NAME@_calls[] = {
    -1,
};

/* A folder allows all that is under it. `.` is the working directory at the first call. */
static const struct civguard_path contained_@NAME@_paths[] = {
    {NULL, 0},
};

/* For connect(): "127.0.0.1:53", "[::1]:53", or a socket's path. */
static const char *const contained_@NAME@_targets[] = {
    NULL,
};

/* ---- The rest is what CIVGUARD_CONTAINED(@NAME@(...)) calls. ---- */

/* All files that include this one share it. */
extern struct civguard_helper contained_@NAME@_helper;
__attribute__((weak, visibility("hidden"))) struct civguard_helper contained_@NAME@_helper;

struct contained_@NAME@_frame {
@FIELDS@};

static void contained_@NAME@_inside(void *own)
{
    struct contained_@NAME@_frame *frame = (struct contained_@NAME@_frame *)own;
    @CALL@;
}

static __inline__ @HEAD@
{
    struct civguard_region region = {
        "@NAME@",
        0,
        contained_@NAME@_calls,
        contained_@NAME@_paths,
        contained_@NAME@_targets,
    };
    struct contained_@NAME@_frame frame;
    region.only_reports = contained_@NAME@_only_reports;
@STORES@    civguard_contain(&contained_@NAME@_helper, &region, contained_@NAME@_inside, &frame);
@RETURN@}

#endif
#endif
