/*
 * civguard_contain.h: runs a function with only the system calls that it needs.
 * SPDX-License-Identifier: 0BSD
 *
 * This is a mitigation. It limits system calls, and not memory.
 *
 * The function runs on a helper thread that seccomp and Landlock confine for
 * good, along with all that it starts. The calling thread waits meanwhile, and
 * logs what is denied. It needs Linux 5.13 with Landlock on x86-64, and aborts
 * where the kernel refuses. With CIVGUARD_UNCONTAINED defined, as for a build
 * with a sanitizer, calls are made as if this file were not there.
 */
#ifndef CIVGUARD_CONTAIN_H
#define CIVGUARD_CONTAIN_H

#ifdef CIVGUARD_UNCONTAINED
#define CIVGUARD_CONTAINED(call) call
#else
#define CIVGUARD_CONTAINED(call) contained_##call

#if !defined __linux__ || !defined __x86_64__
#error "containment needs Linux on x86-64; define CIVGUARD_UNCONTAINED to build without it"
#endif

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>

/* As Landlock has them. Writing includes making, truncating, renaming and removing. */
#define CIVGUARD_EXECUTE 0x0005
#define CIVGUARD_READ 0x000c
#define CIVGUARD_WRITE 0x77b2

struct civguard_path {
    const char *path;
    unsigned access;
};

struct civguard_region {
    const char *name;
    /* Nothing is denied, and what would be is logged. */
    int only_reports;
    /* These end with -1, a NULL path and NULL. */
    const int *calls;
    const struct civguard_path *paths;
    const char *const *targets;
};

/* ---- The rest is private. ---- */

#define CIVGUARD_PATH_MAX 4096
#define CIVGUARD_MOST_CALLS 512
#define CIVGUARD_O_PATH 012000000 /* with O_CLOEXEC */
#define CIVGUARD_CWD (-100)
#define CIVGUARD_OPENAT2 437
/* Landlock's right to truncate a file, which it has since Linux 6.2. */
#define CIVGUARD_TRUNCATE 0x4000
/* The system calls from this one on came after Linux 5.0, and a C library does without them after ENOSYS. */
#define CIVGUARD_FIRST_RECENT_CALL 424

/* No kernel has this system call. The helper waits in it between two calls of the function. */
#define CIVGUARD_YIELD 0x3fffff

/* syscall(2) by another name, since libc hides it in strict modes. */
extern long civguard_system(long, ...) __asm__("syscall");

/* All zeros is a lock that nobody holds. */
struct civguard_helper {
    pthread_mutex_t lock;
    struct civguard_region region[1];
    pthread_t thread;
    long process, task, listener, has_deputy;
    /* The request in which the helper waits, and the signals that the calling thread blocks. */
    __u64 yield, blocked;
    int error;
    /* NULL once it is done. */
    void (*work)(void *);
    void *frame;
    /* Where each of the region's paths leads, or NULL. */
    char **paths;
    /* Whether this kernel's Landlock lets any file be truncated, and whether there are protection keys. */
    int must_judge_truncation, has_keys;
    /* The calling thread's rights under each protection key. */
    unsigned keys;
};

/*
 * What any thread needs, and what uses only the descriptors that are open already. When the program changes its
 * user or group, the C library has each of its threads do so.
 */
static const int civguard_basic_calls[] = {
    SYS_futex, SYS_write, SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_exit,
    SYS_exit_group, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_restart_syscall, SYS_getpid, SYS_gettid,
    SYS_sched_yield, SYS_clock_gettime, SYS_getrandom, SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid,
    SYS_setresuid, SYS_setresgid, SYS_setgroups, SYS_rseq, SYS_set_robust_list, SYS_sched_getaffinity, -1};

/*
 * The calls of a row do the same job, and which of them the C library makes depends on its version. To list one is to
 * list them all. Older headers lack 435 (clone3), 439 (faccessat2), 441 (epoll_pwait2) and 452 (fchmodat2).
 */
static const int civguard_equivalents[][5] = {
    {SYS_open, SYS_openat, SYS_creat, CIVGUARD_OPENAT2, -1}, {SYS_stat, SYS_lstat, SYS_newfstatat, SYS_statx, -1},
    {SYS_access, SYS_faccessat, 439, -1}, {SYS_readlink, SYS_readlinkat, -1}, {SYS_getdents, SYS_getdents64, -1},
    {SYS_mkdir, SYS_mkdirat, -1}, {SYS_mknod, SYS_mknodat, -1}, {SYS_unlink, SYS_unlinkat, SYS_rmdir, -1},
    {SYS_rename, SYS_renameat, SYS_renameat2, -1}, {SYS_link, SYS_linkat, -1}, {SYS_symlink, SYS_symlinkat, -1},
    {SYS_chmod, SYS_fchmodat, 452, -1}, {SYS_chown, SYS_lchown, SYS_fchownat, -1},
    {SYS_utime, SYS_utimes, SYS_futimesat, SYS_utimensat, -1}, {SYS_dup2, SYS_dup3, -1}, {SYS_pipe, SYS_pipe2, -1},
    {SYS_preadv, SYS_preadv2, -1}, {SYS_pwritev, SYS_pwritev2, -1}, {SYS_poll, SYS_ppoll, -1},
    {SYS_select, SYS_pselect6, -1}, {SYS_epoll_create, SYS_epoll_create1, -1},
    {SYS_epoll_wait, SYS_epoll_pwait, 441, -1}, {SYS_accept, SYS_accept4, -1}, {SYS_eventfd, SYS_eventfd2, -1},
    {SYS_signalfd, SYS_signalfd4, -1}, {SYS_inotify_init, SYS_inotify_init1, -1},
    {SYS_nanosleep, SYS_clock_nanosleep, -1}, {SYS_wait4, SYS_waitid, -1}, {SYS_clone, 435, SYS_fork, SYS_vfork, -1},
    {SYS_execve, SYS_execveat, -1}, {-1}};

static int civguard_holds(const int *calls, int call)
{
    while (*calls >= 0 && *calls != call)
        calls++;
    return *calls >= 0;
}

static int civguard_allows(const struct civguard_region *region, int call)
{
    const int *other;
    int row;
    for (row = 0; civguard_equivalents[row][0] >= 0; row++)
        if (civguard_holds(civguard_equivalents[row], call))
            for (other = civguard_equivalents[row]; *other >= 0; other++)
                if (civguard_holds(region->calls, *other))
                    return 1;
    /* From 2.33 to 2.38, glibc's fstat() is newfstatat with an empty path. */
    return civguard_holds(region->calls, call) || (call == SYS_fstat && civguard_allows(region, SYS_newfstatat));
}

/* The arguments that hold a folder, a path and flags, counted from 1, and the access if there are no flags. */
static const struct civguard_use {
    int call, folder, path, flags;
    unsigned access;
} civguard_uses[] = {
    {SYS_open, 0, 1, 2, 0}, {SYS_openat, 1, 2, 3, 0}, {CIVGUARD_OPENAT2, 1, 2, 3, 0},
    {SYS_creat, 0, 1, 0, CIVGUARD_WRITE}, {SYS_mknod, 0, 1, 0, CIVGUARD_WRITE},
    {SYS_execve, 0, 1, 0, CIVGUARD_EXECUTE}, {SYS_execveat, 1, 2, 0, CIVGUARD_EXECUTE},
    {SYS_truncate, 0, 1, 0, CIVGUARD_WRITE}, {SYS_mkdir, 0, 1, 0, CIVGUARD_WRITE},
    {SYS_mkdirat, 1, 2, 0, CIVGUARD_WRITE}, {SYS_rmdir, 0, 1, 0, CIVGUARD_WRITE},
    {SYS_unlink, 0, 1, 0, CIVGUARD_WRITE}, {SYS_unlinkat, 1, 2, 0, CIVGUARD_WRITE},
    {SYS_rename, 0, 2, 0, CIVGUARD_WRITE}, {SYS_renameat, 3, 4, 0, CIVGUARD_WRITE},
    {SYS_renameat2, 3, 4, 0, CIVGUARD_WRITE}, {SYS_symlink, 0, 2, 0, CIVGUARD_WRITE},
    {SYS_symlinkat, 2, 3, 0, CIVGUARD_WRITE}, {SYS_link, 0, 2, 0, CIVGUARD_WRITE},
    {SYS_linkat, 3, 4, 0, CIVGUARD_WRITE}, {SYS_mknodat, 1, 2, 0, CIVGUARD_WRITE}, {-1, 0, 0, 0, 0}};

static const struct civguard_use *civguard_use_of(int call)
{
    const struct civguard_use *use = civguard_uses;
    while (use->call >= 0 && use->call != call)
        use++;
    return use->call >= 0 ? use : NULL;
}

/* 435 is clone3. */
static int civguard_starts_task(int call)
{
    return call == SYS_clone || call == 435 || call == SYS_fork || call == SYS_vfork;
}

static long civguard_must(const struct civguard_helper *helper, const char *what, long result)
{
    if (result < 0) {
        fprintf(stderr, "civguard: cannot contain %s: %s: %s\n", helper->region->name, what, strerror(errno));
        abort();
    }
    return result;
}

static void civguard_log(const struct civguard_helper *helper, const char *kind, const char *what)
{
    char line[CIVGUARD_PATH_MAX + 256], *at;
    const char *verb = helper->region->only_reports ? "would deny" : "denied";
    long log = 2;
    sprintf(line, "civguard[%ld]: %.80s: %s %.20s %.4095s", helper->process, helper->region->name, verb, kind, what);
    for (at = line; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = '?';
    *at++ = '\n';
#ifdef CIVGUARD_CONTAIN_LOG
    log = civguard_system(SYS_open, CIVGUARD_CONTAIN_LOG, O_WRONLY | O_APPEND | O_CREAT, 0600);
#endif
    civguard_system(SYS_write, log, line, at - line);
    if (log != 2)
        civguard_system(SYS_close, log);
}

/* Where a descriptor leads, with no link and no `..` in it. It is closed. */
static int civguard_resolve(long file, char *path)
{
    char link[40];
    long length;
    if (file < 0)
        return 0;
    sprintf(link, "/proc/self/fd/%ld", file);
    length = civguard_system(SYS_readlink, link, path, CIVGUARD_PATH_MAX - 1L);
    path[length > 0 ? length : 0] = 0;
    civguard_system(SYS_close, file);
    return length > 0;
}

/* 444 to 446 are Landlock's system calls, which older headers lack. */
static void civguard_limit_paths(struct civguard_helper *helper)
{
    const struct civguard_path *paths = helper->region->paths;
    struct {
        __u64 access;
        int file;
    } rule;
    __u64 handled = 0;
    char real[CIVGUARD_PATH_MAX];
    long rules = -1, index;
    if (!helper->region->only_reports) {
        long version = civguard_must(helper, "Landlock", civguard_system(444, NULL, 0L, 1L));
        handled = version >= 3 ? 0x7fff : version == 2 ? 0x3fff : 0x1fff;
        helper->must_judge_truncation = !(handled & CIVGUARD_TRUNCATE);
        rules = civguard_must(helper, "Landlock", civguard_system(444, &handled, sizeof handled, 0L));
    }
    for (index = 0; paths[index].path; index++)
        ;
    helper->paths = (char **)calloc((size_t)index + 1, sizeof *helper->paths);
    civguard_must(helper, "its paths", helper->paths ? 0 : -1);
    for (index = 0; paths[index].path; index++) {
        rule.file = (int)civguard_system(SYS_open, paths[index].path, CIVGUARD_O_PATH);
        rule.access = paths[index].access & handled;
        /* A file takes only the rights that are not about folders. One that does not exist needs no rule. */
        if (rules >= 0 && rule.file >= 0 && civguard_system(445, rules, 1L, &rule, 0L) < 0) {
            rule.access &= 0x4007;
            civguard_system(445, rules, 1L, &rule, 0L);
        }
        helper->paths[index] = civguard_resolve(rule.file, real) ? (char *)malloc(strlen(real) + 1) : NULL;
        if (helper->paths[index])
            strcpy(helper->paths[index], real);
    }
    if (rules >= 0) {
        civguard_must(helper, "Landlock", civguard_system(446, rules, 0L));
        civguard_system(SYS_close, rules);
    }
}

static struct sock_filter *civguard_step(struct sock_filter *at, int code, unsigned value, int yes, int no)
{
    at->code = (__u16)code;
    at->jt = (__u8)yes;
    at->jf = (__u8)no;
    at->k = value;
    return at + 1;
}

/* Whatever is not let through here goes to the calling thread. */
static long civguard_limit_calls(const struct civguard_helper *helper)
{
    struct sock_filter steps[2 * CIVGUARD_MOST_CALLS + 16], *at = steps;
    struct sock_fprog program;
    const int load = BPF_LD | BPF_W | BPF_ABS, equals = BPF_JMP | BPF_JEQ | BPF_K;
    int call;
    at = civguard_step(at, load, offsetof(struct seccomp_data, arch), 0, 0);
    at = civguard_step(at, equals, AUDIT_ARCH_X86_64, 0, 5);
    /* The region must not answer its own requests. */
    at = civguard_step(at, load, offsetof(struct seccomp_data, nr), 0, 0);
    at = civguard_step(at, equals, SYS_ioctl, 0, 4);
    at = civguard_step(at, load, offsetof(struct seccomp_data, args[1]), 0, 0);
    at = civguard_step(at, BPF_ALU | BPF_AND | BPF_K, 0xff00, 0, 0);
    at = civguard_step(at, equals, SECCOMP_IOC_MAGIC << 8, 0, 1);
    at = civguard_step(at, BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM, 0, 0);
    at = civguard_step(at, load, offsetof(struct seccomp_data, nr), 0, 0);
    for (call = 0; call < CIVGUARD_MOST_CALLS; call++) {
        int is_allowed = civguard_holds(civguard_basic_calls, call) || civguard_allows(helper->region, call);
        int has_address = call == SYS_connect || call == SYS_sendto;
        if (is_allowed && !civguard_use_of(call) && !civguard_starts_task(call) && !has_address) {
            at = civguard_step(at, equals, (unsigned)call, 0, 1);
            at = civguard_step(at, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
        }
    }
    at = civguard_step(at, BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF, 0, 0);
    program.len = (unsigned short)(at - steps);
    program.filter = steps;
    return civguard_system(SYS_seccomp, (long)SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
}

static void civguard_block_signals(__u64 blocked, __u64 *before)
{
    civguard_system(SYS_rt_sigprocmask, 2L /* SIG_SETMASK */, &blocked, before, sizeof blocked);
}

/* Signals 32 and 33 are the C library's own. A handler of the program's must not run confined for nothing. */
#define CIVGUARD_ALL_SIGNALS (~((__u64)3 << 31))

/* Whether the kernel has turned the processor's protection keys on. */
static int civguard_has_keys(void)
{
    unsigned most, leaf, features, b, d;
    __asm__("cpuid" : "=a"(most), "=b"(b), "=c"(features), "=d"(d) : "0"(0), "2"(0));
    __asm__("cpuid" : "=a"(leaf), "=b"(b), "=c"(features), "=d"(d) : "0"(7), "2"(0));
    return most >= 7 && features >> 4 & 1;
}

/* Each thread has its own rights, in a register. The bytes are rdpkru and wrpkru, which older assemblers lack. */
static void civguard_save_keys(struct civguard_helper *helper)
{
    if (helper->has_keys)
        __asm__ __volatile__(".byte 0x0f, 0x01, 0xee" : "=a"(helper->keys) : "c"(0) : "rdx");
}

static void civguard_load_keys(const struct civguard_helper *helper)
{
    if (helper->has_keys)
        __asm__ __volatile__(".byte 0x0f, 0x01, 0xef" : : "a"(helper->keys), "c"(0), "d"(0) : "memory");
}

static void *civguard_serve(void *own)
{
    struct civguard_helper *helper = (struct civguard_helper *)own;
    civguard_must(helper, "no_new_privs", civguard_system(SYS_prctl, 38L /* PR_SET_NO_NEW_PRIVS */, 1L, 0L, 0L, 0L));
    civguard_limit_paths(helper);
    __atomic_store_n(&helper->task, civguard_system(SYS_gettid), __ATOMIC_RELAXED);
    __atomic_store_n(&helper->listener, civguard_must(helper, "seccomp", civguard_limit_calls(helper)),
                     __ATOMIC_SEQ_CST);
    for (;;) {
        while (!__atomic_load_n(&helper->work, __ATOMIC_ACQUIRE))
            if (civguard_system(CIVGUARD_YIELD) < 0 && errno != EINTR)
                civguard_must(helper, "a fork has returned from it", -1);
        civguard_block_signals(helper->blocked, NULL);
        errno = helper->error;
        civguard_load_keys(helper);
        helper->work(helper->frame);
        civguard_save_keys(helper);
        helper->error = errno;
        civguard_block_signals(CIVGUARD_ALL_SIGNALS, NULL);
        helper->work = NULL;
    }
    return NULL;
}

/* Copies as much as can be read, in two parts, since a string may end just before a page does. */
static long civguard_fetch(const struct seccomp_notif *request, void *to, __u64 from, size_t size)
{
    struct iovec own, theirs[2];
    size_t first = 4096 - from % 4096 < size ? 4096 - from % 4096 : size;
    own.iov_base = memset(to, 0, size);
    own.iov_len = size;
    theirs[0].iov_base = (void *)from;
    theirs[0].iov_len = first;
    theirs[1].iov_base = (void *)(from + first);
    theirs[1].iov_len = size - first;
    return civguard_system(SYS_process_vm_readv, (long)request->pid, &own, 1L, theirs, 2L, 0L);
}

/* What of `wanted` the list does not allow at `path`, which has no link and no `..` in it. */
static unsigned civguard_unlisted(const struct civguard_helper *helper, const char *path, unsigned wanted)
{
    int index;
    for (index = 0; wanted && helper->region->paths[index].path; index++) {
        const char *own = helper->paths[index];
        size_t length = own ? strlen(own) : 0;
        if (own && !strncmp(path, own, length) && (!path[length] || path[length] == '/' || length == 1))
            wanted &= ~helper->region->paths[index].access;
    }
    return wanted;
}

/* Spares most opens the way through /proc. Once the kernel has read the helper's string, this thread can too. */
static int civguard_is_plainly_listed(const struct civguard_helper *helper, const char *given, unsigned wanted)
{
    /* For openat2, with RESOLVE_NO_SYMLINKS. With O_DIRECTORY, a file is found and yet need not be closed. */
    const __u64 how[3] = {CIVGUARD_O_PATH | 0200000, 0, 4};
    char path[2 * CIVGUARD_PATH_MAX];
    long length, folder = civguard_system(CIVGUARD_OPENAT2, (long)CIVGUARD_CWD, given, how, sizeof how);
    if (folder >= 0)
        civguard_system(SYS_close, folder);
    else if (errno != ENOTDIR)
        return 0;
    length = *given == '/' ? 0 : civguard_system(SYS_getcwd, path, (long)CIVGUARD_PATH_MAX);
    if (length < 0 || strstr(given, ".."))
        return 0;
    if (length)
        path[length - 1] = '/';
    path[length] = 0;
    strncat(path, given + (strncmp(given, "./", 2) ? 0 : 2), CIVGUARD_PATH_MAX - 1);
    return !civguard_unlisted(helper, path, wanted);
}

/* A request's flags for opening a file, and the limits that it puts on the look-up. */
struct civguard_how {
    __u64 flags, mode, resolve;
};

static struct civguard_how civguard_how_of(const struct seccomp_notif *request, const struct civguard_use *use)
{
    struct civguard_how how = {0, 0, 0};
    if (use->call != CIVGUARD_OPENAT2)
        how.flags = use->flags ? request->data.args[use->flags - 1] : 0;
    else if (civguard_fetch(request, &how, request->data.args[use->flags - 1], sizeof how) != (long)sizeof how)
        how.flags = O_TRUNC; /* The worst is assumed of flags that cannot be read. */
    return how;
}

/* The access that a request asks for. */
static unsigned civguard_access_of(const struct seccomp_notif *request, const struct civguard_use *use)
{
    int flags = (int)civguard_how_of(request, use).flags;
    unsigned reads = use->flags && (flags & O_ACCMODE) != O_WRONLY ? CIVGUARD_READ : 0;
    return use->access | reads | (flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? CIVGUARD_WRITE : 0);
}

static long civguard_look_up(long folder, const char *path, __u64 resolve)
{
    struct civguard_how how = {CIVGUARD_O_PATH, 0, 0};
    how.resolve = resolve;
    return resolve ? civguard_system(CIVGUARD_OPENAT2, folder, path, &how, sizeof how)
                   : civguard_system(SYS_openat, folder, path, (long)CIVGUARD_O_PATH);
}

/* A descriptor of the file or folder whose rights a request needs, or -1. */
static long civguard_find(const struct seccomp_notif *request, const struct civguard_use *use)
{
    char given[CIVGUARD_PATH_MAX], link[64], *end;
    int number = use->folder ? (int)request->data.args[use->folder - 1] : CIVGUARD_CWD, error;
    struct civguard_how how = civguard_how_of(request, use);
    int changes_folder = use->access == CIVGUARD_WRITE && use->call != SYS_truncate && use->call != SYS_creat;
    long folder, file = -1;
    civguard_fetch(request, given, request->data.args[use->path - 1], sizeof given - 1);
    given[sizeof given - 1] = 0;
    if (number == CIVGUARD_CWD)
        sprintf(link, "/proc/%u/cwd", request->pid);
    else
        sprintf(link, "/proc/%u/fd/%d", request->pid, number);
    folder = civguard_system(SYS_open, link, CIVGUARD_O_PATH);
    if (!changes_folder)
        file = civguard_look_up(folder, given, how.resolve);
    /* To make or remove an entry is to write to its folder. */
    if (file < 0 && use->call != SYS_truncate && civguard_access_of(request, use) & CIVGUARD_WRITE) {
        for (end = given + strlen(given); end > given + 1 && end[-1] == '/'; end--)
            ;
        while (end > given && end[-1] != '/')
            end--;
        *end = 0;
        file = civguard_look_up(folder, *given ? given : ".", how.resolve);
    }
    error = errno;
    civguard_system(SYS_close, folder);
    errno = error;
    return file;
}

/* Where a request's path leads. Returns 0 if nothing is there. */
static int civguard_path_of(const struct seccomp_notif *request, const struct civguard_use *use, char *path)
{
    return civguard_resolve(civguard_find(request, use), path) && *path == '/';
}

/* This only logs, since the path can change before the kernel reads it. Landlock is what denies. */
static void civguard_note_path(const struct civguard_helper *helper, const struct seccomp_notif *request,
                               const struct civguard_use *use)
{
    char path[CIVGUARD_PATH_MAX];
    unsigned wanted = civguard_access_of(request, use);
    int is_plain = use->call == SYS_open || (use->call == SYS_openat && (int)request->data.args[0] == CIVGUARD_CWD);
    if (is_plain && request->pid == helper->task &&
        civguard_is_plainly_listed(helper, (const char *)request->data.args[use->path - 1], wanted))
        return;
    wanted = civguard_path_of(request, use, path) ? civguard_unlisted(helper, path, wanted) : 0;
    if (wanted & CIVGUARD_WRITE)
        civguard_log(helper, "write", path);
    if (wanted & ~(unsigned)CIVGUARD_WRITE)
        civguard_log(helper, use->access == CIVGUARD_EXECUTE ? "execute" : "read", path);
}

/* Truncates a listed file in the region's stead. The file that was checked is held open, so it cannot be swapped. */
static int civguard_truncate(const struct civguard_helper *helper, const struct seccomp_notif *request,
                             const struct civguard_use *use)
{
    char path[CIVGUARD_PATH_MAX], link[40];
    long file = civguard_find(request, use);
    int error = EACCES;
    if (file < 0)
        return errno;
    sprintf(link, "/proc/self/fd/%ld", file);
    if (civguard_resolve(civguard_system(SYS_open, link, CIVGUARD_O_PATH), path) &&
        !civguard_unlisted(helper, path, CIVGUARD_TRUNCATE))
        error = civguard_system(SYS_truncate, link, request->data.args[1]) < 0 ? errno : 0;
    civguard_system(SYS_close, file);
    return error;
}

/*
 * Landlock before Linux 6.2 stops a truncation only where the file is also opened for writing. Returns the answer to
 * any other, or -1 if the request can be left to the kernel.
 */
static int civguard_judge_truncation(const struct civguard_helper *helper, const struct seccomp_notif *request,
                                     const struct civguard_use *use)
{
    int flags = (int)civguard_how_of(request, use).flags, mode = flags & O_ACCMODE;
    if (use->call == SYS_truncate)
        return civguard_truncate(helper, request, use);
    if (flags & O_TRUNC && mode != O_WRONLY && mode != O_RDWR) {
        civguard_log(helper, "O_TRUNC", "without write access, before Linux 6.2");
        return EACCES;
    }
    /* Its flags are in memory, where another thread of the region could change them after this check. */
    if (use->call == CIVGUARD_OPENAT2 && helper->has_deputy) {
        civguard_log(helper, "openat2", "in a region that has started threads or children, before Linux 6.2");
        return ENOSYS;
    }
    return -1;
}

struct civguard_target {
    union {
        struct sockaddr_in four;
        struct sockaddr_in6 six;
        struct sockaddr_un local;
    } to;
    size_t size;
    char name[160];
};

/* Copies the address that one argument, counted from 1, points to. The next holds its size. */
static void civguard_target_of(const struct seccomp_notif *request, int argument, struct civguard_target *it)
{
    char host[INET6_ADDRSTRLEN];
    const char *local = it->to.local.sun_path;
    memset(it, 0, sizeof *it);
    it->size = request->data.args[argument] < sizeof it->to ? request->data.args[argument] : sizeof it->to;
    civguard_fetch(request, &it->to, request->data.args[argument - 1], it->size);
    if (it->to.four.sin_family == AF_INET && inet_ntop(AF_INET, &it->to.four.sin_addr, host, sizeof host))
        sprintf(it->name, "%s:%d", host, ntohs(it->to.four.sin_port));
    else if (it->to.four.sin_family == AF_INET6 && inet_ntop(AF_INET6, &it->to.six.sin6_addr, host, sizeof host))
        sprintf(it->name, "[%s]:%d", host, ntohs(it->to.six.sin6_port));
    else if (it->to.four.sin_family == AF_UNIX)
        strncat(strcpy(it->name, *local ? "" : "@"), local + !*local, sizeof it->to.local.sun_path - 1);
    else
        sprintf(it->name, "family %d", it->to.four.sin_family);
}

static int civguard_is_listed(const struct civguard_helper *helper, const struct civguard_target *target)
{
    const char *const *listed = helper->region->targets;
    while (*listed && strcmp(*listed, target->name))
        listed++;
    if (!*listed)
        civguard_log(helper, "connect", target->name);
    return *listed != NULL;
}

/* Connects in the region's stead, to the copy of the address, which the region cannot change any more. */
static int civguard_connect(const struct civguard_helper *helper, const struct seccomp_notif *request,
                            const struct civguard_target *target)
{
    long process = -1, descriptor = (int)request->data.args[0];
    int error;
    /* A child's descriptor has to be fetched first, with pidfd_open and pidfd_getfd. */
    if (civguard_system(SYS_tgkill, helper->process, (long)request->pid, 0L) < 0) {
        process = civguard_system(434, (long)request->pid, 0L);
        descriptor = civguard_system(438, process, descriptor, 0L);
    }
    error = civguard_system(SYS_connect, descriptor, &target->to, target->size) < 0 ? errno : 0;
    if (process >= 0) {
        civguard_system(SYS_close, descriptor);
        civguard_system(SYS_close, process);
    }
    return error;
}

static void civguard_reply(const struct civguard_helper *helper, __u64 id, int error, int goes_on)
{
    struct seccomp_notif_resp response;
    response.id = id;
    response.val = 0;
    response.error = goes_on ? 0 : -error;
    response.flags = goes_on ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0;
    civguard_system(SYS_ioctl, helper->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void civguard_start(struct civguard_helper *helper, pthread_t *thread, void *(*start)(void *))
{
    __u64 blocked;
    civguard_block_signals(CIVGUARD_ALL_SIGNALS, &blocked);
    errno = pthread_create(thread, NULL, start, helper);
    civguard_must(helper, "its thread", errno ? -1 : 0);
    civguard_block_signals(blocked, NULL);
}

static void *civguard_deputize(void *own);

/* Whether a request is the C library's way to ask for fstat. */
static int civguard_is_fstat(const struct seccomp_notif *request)
{
    char first = 0;
    if (request->data.nr != SYS_newfstatat && request->data.nr != SYS_statx)
        return 0;
    if (request->data.args[1] && civguard_fetch(request, &first, request->data.args[1], 1) != 1)
        return 0;
    return !first && request->data.args[request->data.nr == SYS_statx ? 2 : 3] & 0x1000 /* AT_EMPTY_PATH */;
}

static void civguard_judge(struct civguard_helper *helper, const struct seccomp_notif *request)
{
    const struct civguard_use *use = civguard_use_of(request->data.nr);
    const struct civguard_region *region = helper->region;
    int call = request->data.nr, goes_on = region->only_reports, error = EPERM;
    int is_allowed = civguard_allows(region, call) || (civguard_is_fstat(request) && civguard_allows(region, SYS_fstat));
    struct civguard_target target;
    char number[16];
    pthread_t deputy;
    if (!is_allowed) {
        sprintf(number, "%d", call);
        civguard_log(helper, "syscall", number);
        error = call >= CIVGUARD_FIRST_RECENT_CALL ? ENOSYS : EPERM;
    }
    if (use)
        civguard_note_path(helper, request, use);
    if (call == SYS_connect) {
        civguard_target_of(request, 2, &target);
        if (civguard_is_listed(helper, &target) && is_allowed && !goes_on)
            error = civguard_connect(helper, request, &target);
    } else if (call == SYS_sendto && request->data.args[4]) {
        /* The kernel reads the address again, so a second thread in the region could still swap it. */
        civguard_target_of(request, 5, &target);
        if (civguard_is_listed(helper, &target) && is_allowed)
            goes_on = 1;
    } else if (is_allowed && use && helper->must_judge_truncation) {
        error = civguard_judge_truncation(helper, request, use);
        goes_on = error < 0;
    } else if (is_allowed) {
        goes_on = 1;
    }
    if (goes_on && civguard_starts_task(call) && !helper->has_deputy++)
        civguard_start(helper, &deputy, civguard_deputize);
    civguard_reply(helper, request->id, error, goes_on);
}

/* Answers one request. Returns 1 if it says that the helper has nothing to do. */
static int civguard_answer(struct civguard_helper *helper)
{
    struct seccomp_notif request;
    memset(&request, 0, sizeof request);
    if (civguard_system(SYS_ioctl, helper->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0) {
        civguard_must(helper, "its descriptor", errno == EINTR || errno == ENOENT ? 0 : -1);
        civguard_must(helper, "its thread", civguard_system(SYS_tgkill, helper->process, helper->task, 0L));
    } else if (request.data.nr != CIVGUARD_YIELD || request.pid != helper->task) {
        civguard_judge(helper, &request);
    } else if (helper->work) {
        /* A signal has interrupted its wait. */
        civguard_reply(helper, request.id, 0, 0);
    } else {
        helper->yield = request.id;
        return 1;
    }
    return 0;
}

/* Between calls of the function, this thread answers the threads and children that it has left running. */
static void *civguard_deputize(void *own)
{
    struct civguard_helper *helper = (struct civguard_helper *)own;
    struct pollfd requests;
    requests.fd = (int)helper->listener;
    requests.events = POLLIN;
    while (poll(&requests, 1, -1) < 0 || requests.revents & POLLIN) {
        pthread_mutex_lock(&helper->lock);
        if (poll(&requests, 1, 0) > 0 && requests.revents & POLLIN)
            civguard_answer(helper);
        pthread_mutex_unlock(&helper->lock);
    }
    return NULL;
}

static void civguard_set_up(struct civguard_helper *helper, const struct civguard_region *region)
{
    *helper->region = *region;
    helper->process = civguard_system(SYS_getpid);
#ifdef CIVGUARD_CONTAIN_LOG
    {
        char here[CIVGUARD_PATH_MAX];
        civguard_resolve(civguard_system(SYS_open, ".", CIVGUARD_O_PATH), here);
        civguard_log(helper, "entry", here);
    }
#endif
    helper->listener = -1;
    helper->has_deputy = 0;
    helper->has_keys = civguard_has_keys();
    helper->work = NULL;
    civguard_start(helper, &helper->thread, civguard_serve);
    while (__atomic_load_n(&helper->listener, __ATOMIC_SEQ_CST) < 0)
        civguard_system(SYS_sched_yield);
    /* Since Linux 6.6, this has the two threads hand the processor to each other, which saves waking another. */
    civguard_system(SYS_ioctl, helper->listener, 0x40082104L, 1L);
    while (!civguard_answer(helper))
        ;
}

/* Runs `work` in the region. Calls from several threads take turns. */
static void civguard_contain(struct civguard_helper *helper, const struct civguard_region *region,
                             void (*work)(void *), void *frame)
{
    int error = errno;
    if (__atomic_load_n(&helper->task, __ATOMIC_RELAXED) && pthread_equal(helper->thread, pthread_self())) {
        work(frame);
        return;
    }
    pthread_mutex_lock(&helper->lock);
    /* A fork does not have its parent's helper. */
    if (helper->process != civguard_system(SYS_getpid))
        civguard_set_up(helper, region);
    civguard_system(SYS_rt_sigprocmask, 0L, NULL, &helper->blocked, sizeof helper->blocked);
    helper->frame = frame;
    helper->error = error;
    civguard_save_keys(helper);
    __atomic_store_n(&helper->work, work, __ATOMIC_RELEASE);
    civguard_reply(helper, helper->yield, 0, 0);
    while (!civguard_answer(helper))
        ;
    /* Only a function that makes keys of its own may change its caller's rights. */
    if (civguard_holds(region->calls, SYS_pkey_alloc))
        civguard_load_keys(helper);
    error = helper->error;
    pthread_mutex_unlock(&helper->lock);
    errno = error;
}

#endif
#endif
