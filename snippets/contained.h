/*
 * All that @NAME@() may ask of the kernel, as learnt from honest runs.
 * Review it, and extend it by hand. This is a mitigation: it limits system
 * calls, and not memory.
 */
#ifndef CONTAINED_@NAME@_H
#define CONTAINED_@NAME@_H

#include "civguard_contain.h"

/* With 1, nothing is denied, and what would be is logged. */
static const int @NAME@_only_reports = @ONLY_REPORTS@;

static const int @NAME@_calls[] = {
@CALLS@    -1,
};

/* A folder allows all that is under it. `.` is the working directory at the first call. */
static const struct civguard_path @NAME@_paths[] = {
@PATHS@    {NULL, 0},
};

/* For connect(): "127.0.0.1:53", "[::1]:53", or a socket's path. */
static const char *const @NAME@_targets[] = {
@TARGETS@    NULL,
};

struct @NAME@_frame {
@FIELDS@};

static void @NAME@_inside(void *own)
{
    struct @NAME@_frame *frame = (struct @NAME@_frame *)own;
    @CALL@;
}

static @HEAD@
{
    static struct civguard_helper helper;
    struct civguard_region region = {"@NAME@", 0, @NAME@_calls, @NAME@_paths, @NAME@_targets};
    struct @NAME@_frame frame;
    region.only_reports = @NAME@_only_reports;
@STORES@    civguard_contain(&helper, &region, @NAME@_inside, &frame);
@RETURN@}

#endif
