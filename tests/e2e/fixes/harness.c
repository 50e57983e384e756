/* Linked with every case, and kept out of its project. */
#include <stdio.h>
#include <stdlib.h>

int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, size_t), void (*)(const void *));

/* Stands for code of the host's that has no source. */
int palette_size(const int *palette) { return *palette; }

/* LeakSanitizer needs ptrace, which containers often forbid, so blocks are counted here. */
static int blocks;
static void taken(const void *block, size_t size) { blocks++; }
static void given(const void *block) { blocks--; }
static void report(void) { fprintf(stderr, "blocks: %d\n", blocks); }

__attribute__((constructor)) static void count_blocks(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    atexit(report);
    __sanitizer_install_malloc_and_free_hooks(taken, given);
}
