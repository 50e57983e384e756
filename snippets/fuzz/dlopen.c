/* Loads a module as the C library would have without a sanitizer, and has it hooked.

   dlopen looks at its return address to find the caller, whose RUNPATH, RPATH and $ORIGIN it then searches. Any
   wrapper hides that, the sanitizer's too, and the sanitizer also refuses RTLD_DEEPBIND. So its wrapper is left out. */
#include "shim.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define RET 0xc3

/* While this thread loads with RTLD_DEEPBIND, how many modules were there before. Else 0. */
static __thread __attribute__((tls_model("initial-exec"))) word older_modules;

/* Replaces an address with that of a `ret` instruction in the same module. The first is in `_init`. */
static int find_return(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++) {
        const unsigned char *start = (const void *)(module->dlpi_addr + part->p_vaddr);
        if (part->p_type != PT_LOAD || *(word *)address - (word)start >= part->p_memsz)
            continue;
        for (const unsigned char *at = start; part->p_flags & PF_X && at < start + part->p_filesz; at++)
            if (*at == RET)
                return *(word *)address = (word)at, 1;
    }
    return 0;
}

/* The sanitizer's or the shim's stand-in for a function. NULL if neither has one. */
static void *stand_in(const char *name)
{
    char interceptor[128];
    Dl_info own, found;
    void *function = dlsym(RTLD_DEFAULT, name);
    /* C++'s operators new and delete. */
    int is_operator = !strncmp(name, "_Znw", 4) || !strncmp(name, "_Zna", 4) || !strncmp(name, "_Zdl", 4) ||
                      !strncmp(name, "_Zda", 4);
    snprintf(interceptor, sizeof interceptor, "__interceptor_%s", name);
    if (!function || is_operator || dlsym(RTLD_DEFAULT, interceptor))
        return function;
    return dladdr(function, &found) && dladdr(&state, &own) && found.dli_fbase == own.dli_fbase ? function : NULL;
}

static word dynamic(const struct dl_phdr_info *module, Elf64_Sxword tag)
{
    for (const Elf64_Phdr *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum; part++)
        if (part->p_type == PT_DYNAMIC)
            for (const Elf64_Dyn *entry = (const void *)(module->dlpi_addr + part->p_vaddr); entry->d_tag; entry++)
                if (entry->d_tag == tag)
                    return entry->d_un.d_val;
    return 0;
}

/* The loader makes these addresses absolute, unless the dynamic section is read-only. */
static const void *table(const struct dl_phdr_info *module, Elf64_Sxword tag)
{
    word address = dynamic(module, tag);
    return (const void *)(address < module->dlpi_addr ? module->dlpi_addr + address : address);
}

static void rebind_imports(const struct dl_phdr_info *module, const Elf64_Rela *entry, word size)
{
    const Elf64_Sym *symbols = table(module, DT_SYMTAB);
    const char *names = table(module, DT_STRTAB);
    for (const Elf64_Rela *end = entry + size / sizeof *entry; entry < end; entry++) {
        word type = ELF64_R_TYPE(entry->r_info);
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        int is_address = type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
        void *function = is_address && symbol->st_shndx == SHN_UNDEF ? stand_in(names + symbol->st_name) : NULL;
        if (function)
            store(module->dlpi_addr + entry->r_offset, 8, (word)function + entry->r_addend);
    }
}

/* RTLD_DEEPBIND binds a module straight to the C library, whose `free` cannot take the sanitizer's blocks. Those
   imports are led back to their stand-ins, and all others stay as the loader has bound them. */
static int rebind(struct dl_phdr_info *module, size_t size, void *left_to_skip)
{
    (void)size;
    if (*(word *)left_to_skip) {
        --*(word *)left_to_skip;
    } else if (unlock(module, PROT_WRITE)) {
        rebind_imports(module, table(module, DT_RELA), dynamic(module, DT_RELASZ));
        rebind_imports(module, table(module, DT_JMPREL), dynamic(module, DT_PLTRELSZ));
        unlock(module, 0);
    }
    return 0;
}

static void rebind_new_modules(void)
{
    word left_to_skip = older_modules;
    older_modules = 0;
    if (left_to_skip)
        dl_iterate_phdr(rebind, &left_to_skip);
}

/* Each module's `_init` calls this, for the sake of profilers, after relocation and before any constructor. */
EXPORTED void __gmon_start__(void)
{
    rebind_new_modules();
}

static int count_module(struct dl_phdr_info *module, size_t size, void *count)
{
    (void)module, (void)size;
    ++*(word *)count;
    return 0;
}

/* The version tells the C library's function from any wrapper. */
void *real_dlopen(const char *path, int flags, word caller)
{
    void *(*real)(const char *, int) = dlvsym(RTLD_NEXT, "dlopen", "GLIBC_2.2.5");
    return dl_iterate_phdr(find_return, &caller) ? call_returning_by(path, flags, real, caller) : real(path, flags);
}

static void *open_module(const char *path, int flags)
{
    void *caller = __builtin_return_address(0);
    look_for_decoy("dlopen", path, caller);
    /* A bad pointer has to fault here, since no stack can be unwound from inside the real function. */
    volatile size_t length = path ? strlen(path) : 0;
    (void)length;
    older_modules = 0;
    if (flags & RTLD_DEEPBIND)
        dl_iterate_phdr(count_module, &older_modules);
    void *module = real_dlopen(path, flags, (word)caller);
    if (!module) {
        older_modules = 0;
        return NULL;
    }
    rebind_new_modules();
    if (state)
        hook_new_modules();
    /* The shim's own look-ups may have left an error. */
    dlerror();
    return module;
}

EXPORTED void *dlopen(const char *path, int flags) __attribute__((alias("open_module")));

/* A module that stays loaded stays hooked, and its frames can still be named. A handle that is no module's goes
   to the real function, by a jump, and crashes there as it would without the shim. */
EXPORTED int dlclose(void *module)
{
    int (*real)(void *) = dlsym(RTLD_NEXT, "dlclose");
    for (const struct link_map *loaded = _r_debug.r_map; state && loaded; loaded = loaded->l_next)
        if (loaded == module)
            return 0;
    return real(module);
}

/* clang links the sanitizer into the program, where its wrapper comes before the shim's. It becomes a jump. */
__attribute__((constructor)) static void replace_sanitizers_wrapper(void)
{
    static void *(*const target)(const char *, int) = open_module;
    if (!__asan_region_is_poisoned || dlsym(RTLD_DEFAULT, "dlopen") == (void *)open_module)
        return;
    word wrapper = (word)dlsym(RTLD_DEFAULT, "__interceptor_dlopen"), page = wrapper & -PAGE;
    if (wrapper && !mprotect((void *)page, wrapper + JUMP_BYTES - page, PROT_READ | PROT_WRITE | PROT_EXEC)) {
        write_jump(wrapper, &target);
        mprotect((void *)page, wrapper + JUMP_BYTES - page, PROT_READ | PROT_EXEC);
    }
    dlerror();
}
