#include "arena.h"

#include <stdint.h>

static _Alignas(16) unsigned char arena[4096];
static size_t used;

void *arena_take(size_t size)
{
    void *block = arena + used;

    if (size > sizeof arena - used)
        return NULL;
    used += (size + 15) / 16 * 16;
    return block;
}

size_t arena_owned(const void *at, int access)
{
    uintptr_t offset = (uintptr_t)at - (uintptr_t)arena;

    return (access == 'r' || access == 'w') && offset < sizeof arena ? sizeof arena - offset : 0;
}
