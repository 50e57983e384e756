/* The memory that libcard has for its own. */
#include <stddef.h>

void *arena_take(size_t size);

/* How many bytes from `at` on are libcard's, for `access`. civguard.toml names it as the isolation. */
size_t arena_owned(const void *at, int access);
