/* Diverts the functions that the map names, in each binary as it is loaded. */
#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* As many bytes as the compiler is told to leave free at the start of a function. */
#define PADDING 16
#define READ_WRITE (PROT_READ | PROT_WRITE)

struct state *state;
int first_pid;
static const struct map *map;
static const struct map_module *modules;
static const struct map_range *ranges;
static const struct map_patch *patches;
/* Where each of the map's modules is in this process. `end` is 0 until it is loaded. */
static struct {
    word base, start, end;
} spans[MOST_MODULES];

struct place place_of(word address)
{
    for (word module = 0; module < map->modules; module++) {
        if (address < spans[module].start || address >= spans[module].end)
            continue;
        word offset = address - spans[module].base;
        const struct map_range *low = ranges + modules[module].first_range, *high = low + modules[module].ranges;
        while (low < high) {
            const struct map_range *middle = low + (high - low) / 2;
            if (offset < middle->start)
                high = middle;
            else if (offset >= middle->end)
                low = middle + 1;
            else
                return (struct place){middle->side, middle->caller, module, offset};
        }
        return (struct place){modules[module].side, 0, module, offset};
    }
    return (struct place){SIDE_OTHER, 0, 0, 0};
}

/* 0 while its module is not loaded. */
word global_address(word root)
{
    word module = root << 1 >> 49;
    return module < map->modules && spans[module].end ? spans[module].base + (root << 16 >> 16) : 0;
}

/* The canary's data or code in the binary that holds `code`. 0 if that has none. */
word canary_near(word code, int is_code)
{
    struct place place = place_of(code);
    word offset = !place.offset ? 0 : is_code ? modules[place.module].canary_code : modules[place.module].canary;
    return offset ? spans[place.module].base + offset : 0;
}

static word hash(const void *start, word size)
{
    word sum = 0xcbf29ce484222325;
    for (const unsigned char *byte = start; size--; byte++)
        sum = (sum ^ *byte) * 0x100000001b3;
    return sum;
}

word id_of(const char *function)
{
    return hash(function, strlen(function)) | 1;
}

/* The build ID stays the same wherever a workload copies or links the binary to. */
static word key_of(const struct dl_phdr_info *module)
{
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        word at = module->dlpi_addr + part->p_vaddr, end = at + part->p_memsz;
        while (part->p_type == PT_NOTE && part->p_align <= 4 && at + sizeof(Elf64_Nhdr) <= end) {
            const Elf64_Nhdr *note = (const void *)at;
            word content = at + sizeof *note + (note->n_namesz + 3) / 4 * 4;
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4)
                return hash((const void *)content, note->n_descsz);
            at = content + (note->n_descsz + 3) / 4 * 4;
        }
    }
    return hash(basename(module->dlpi_name), strlen(basename(module->dlpi_name)));
}

static void list(const struct dl_phdr_info *module, word key)
{
    for (word known = 0; known < state->tally.modules && known < MOST_MODULES; known++)
        if (state->modules[known].key == key)
            return;
    word index = NEXT(state->tally.modules);
    if (index >= MOST_MODULES)
        return;
    struct loaded *entry = &state->modules[index];
    char path[PATH_MAX];
    *entry = (struct loaded){.key = key};
    if (strlen(basename(module->dlpi_name)) < sizeof entry->name)
        strcpy(entry->name, basename(module->dlpi_name));
    if (realpath(*module->dlpi_name ? module->dlpi_name : "/proc/self/exe", path) && strlen(path) < sizeof entry->path)
        strcpy(entry->path, path);
}

/* movabs $target, %r11; jmp *(%r11) */
void write_jump(word at, const void *target)
{
    store(at, 2, 0xbb49);
    store(at + 2, 8, (word)target);
    store(at + 10, 3, 0x23ff41);
}

/* Memory for jumps, which a call in the module can reach with its 32-bit distance. */
static word memory_near(word start, word size)
{
    for (word below = 1 << 20; below < start && below < 1 << 30; below += 1 << 20) {
        void *wanted = (void *)((start - below) & -PAGE);
        void *given = mmap(wanted, size, READ_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (given == wanted)
            return (word)given;
        munmap(given, size);
    }
    return (word)mmap(NULL, size, READ_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* Only the module's own handle sees the libraries that were loaded for it alone. */
static word imported(const char *path, const char *name)
{
    void *found = dlsym(RTLD_DEFAULT, name);
    void *module = found || !*path ? NULL : real_dlopen(path, RTLD_LAZY | RTLD_NOLOAD, 0);
    return (word)(module ? dlsym(module, name) : found);
}

static int divert(const struct map_patch *patch, word module, const char *path, struct hook *hook, word jump)
{
    word at = spans[module].base + patch->offset;
    *hook = (struct hook){thunk, 0, patch->stack_words, patch->hook, patch->side, 0};
    switch (patch->kind) {
    case PATCH_PADDING:
        hook->real = at + PADDING;
        write_jump(at, hook);
        return 1;
    case PATCH_IMPORT:
        hook->real = load(at, 8);
        /* A lazy import still points into its own module. */
        if (hook->real >= spans[module].start && hook->real < spans[module].end)
            hook->real = imported(path, (const char *)(patches + map->patches) + patch->name);
        if (!hook->real)
            return 1;
        write_jump(jump, hook);
        store(at, 8, jump);
        return 1;
    default:
        hook->real = at + 4 + (int32_t)load(at, 4);
        if ((int32_t)(jump - at - 4) != (int64_t)(jump - at - 4))
            return 0;
        write_jump(jump, hook);
        store(at, 4, jump - at - 4);
        return 1;
    }
}

/* Makes the module's code and its table of imports writable, or puts their protection back. */
int unlock(const struct dl_phdr_info *module, int extra)
{
    int failures = 0;
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        word start = (module->dlpi_addr + part->p_vaddr) & -PAGE, end = module->dlpi_addr + part->p_vaddr + part->p_memsz;
        if (part->p_type == PT_LOAD && (part->p_flags & (PF_X | PF_W)) == PF_X)
            failures += mprotect((void *)start, end - start, PROT_READ | PROT_EXEC | extra) != 0;
        else if (part->p_type == PT_GNU_RELRO)
            failures += mprotect((void *)start, (end & -PAGE) - start, PROT_READ | extra) != 0;
    }
    return !failures;
}

static void divert_all(const struct dl_phdr_info *module, word index)
{
    word count = modules[index].patches;
    struct hook *hooks = mmap(NULL, count * sizeof *hooks, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    word jumps = memory_near(spans[index].start, count * PADDING);
    if (hooks == MAP_FAILED || jumps == (word)MAP_FAILED || !unlock(module, PROT_WRITE)) {
        state->tally.failed_patches += count;
        return;
    }
    for (word at = 0; at < count; at++)
        if (!divert(&patches[modules[index].first_patch + at], index, module->dlpi_name, &hooks[at], jumps + at * PADDING))
            state->tally.failed_patches++;
    unlock(module, 0);
}

static int visit(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)size, (void)unused;
    word key = key_of(module), index = 0, start = UINT64_MAX, end = 0;
    if (state->lists_modules)
        list(module, key);
    while (index < map->modules && modules[index].key != key)
        index++;
    if (index == map->modules || spans[index].end)
        return 0;
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        word first = module->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_LOAD) {
            start = first < start ? first : start;
            end = first + part->p_memsz > end ? first + part->p_memsz : end;
        }
    }
    spans[index].base = module->dlpi_addr;
    spans[index].start = start;
    spans[index].end = end;
    if (modules[index].patches)
        divert_all(module, index);
    return 0;
}

void hook_new_modules(void)
{
    dl_iterate_phdr(visit, NULL);
}

static void start(void)
{
    if (!(map = map_file("CIVGUARD_MAP", 0)))
        return;
    modules = (const void *)(map + 1);
    ranges = (const void *)(modules + map->modules);
    patches = (const void *)(ranges + map->ranges);
    if (!(state = map_file("CIVGUARD_STATE", 1)))
        return;
    NEXT(state->tally.processes);
    first_pid = getpid();
    if (__asan_region_is_poisoned) {
        allocate_canaries();
        await_crashes();
        catch_faults();
    }
    hook_new_modules();
}

__attribute__((constructor)) static void start_with_sanitizer(void)
{
    if (__asan_region_is_poisoned)
        start();
}

/* A build for tracing has no sanitizer, and calls this as each of its functions starts. */
EXPORTED void __cyg_profile_func_enter(void *function, void *caller)
{
    static int was_here;
    (void)function, (void)caller;
    if (!was_here && !__asan_region_is_poisoned && !NEXT(was_here)) {
        int error = errno;
        start();
        errno = error;
    }
}
