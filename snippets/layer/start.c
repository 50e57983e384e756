/*
 * The wrappers through which the program calls @NAME@, and the checks with which
 * its callbacks start. They are made from the contracts in this file's header,
 * which includes it, so no build needs to list it.
 */
/* clang-format off */
#ifndef CIVGUARD_INCLUDED
typedef int civguard_is_included_by_its_header;
#else
#pragma GCC system_header

#ifndef by_@NAME@
CIVGUARD_SHARED struct civguard_compartment civguard_compartment_@NAME@ = {@CONSTANTS@, 0};

static CIVGUARD_INLINE size_t civguard_bytes_of_@NAME@(const void *at, int access)
{
    return civguard_tracked(&civguard_compartment_@NAME@, at, access);
}

static const struct civguard_side civguard_side_@NAME@ __attribute__((__unused__)) = {
    &civguard_compartment_@NAME@, {civguard_bytes_of_@NAME@, 0, 0}, 0
};

static CIVGUARD_INLINE size_t civguard_bytes_or_static_of_@NAME@(const void *at, int access)
{
    return civguard_measure_own(&civguard_compartment_@NAME@, (uintptr_t)at, access, CIVGUARD_SEEN | CIVGUARD_OR_STATIC);
}

static const struct civguard_side civguard_side_@NAME@_or_static __attribute__((__unused__)) = {
    &civguard_compartment_@NAME@, {civguard_bytes_or_static_of_@NAME@, 0, 0}, CIVGUARD_OR_STATIC
};

/* For the guards in the program's own functions. */
#define by_@NAME@ civguard_side_@NAME@.owner
