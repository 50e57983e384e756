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
};

/*
 * What any thread needs, and what uses only the descriptors that are open already. When the program changes its
 * user or group, the C library has each of its threads do so.
 */
static const int civguard_basic_calls[] = {
    SYS_futex, SYS_write, SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_exit,
    SYS_exit_group, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_restart_syscall, SYS_getpid, SYS_gettid,
    SYS_sched_yield, SYS_clock_gettime, SYS_getrandom, SYS_setuid, SYS_setgid, SYS_setreuid, SYS_setregid,
    SYS_setresuid, SYS_setresgid, SYS_setgroups, -1};

/* The arguments that hold a folder, a path and flags, counted from 1, and the access if there are no flags. */
static const struct civguard_use {
    int call, folder, path, flags;
    unsigned access;
} civguard_uses[] = {
    {SYS_open, 0, 1, 2, 0}, {SYS_openat, 1, 2, 3, 0}, {SYS_creat, 0, 1, 0, CIVGUARD_WRITE},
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
    const int load = BPF_LD | BPF_W | BPF_ABS, equals = BPF_JMP | BPF_JEQ | BPF_K, *call;
    int list;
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
    for (list = 0; list < 2; list++) {
        call = list ? helper->region->calls : civguard_basic_calls;
        for (; *call >= 0 && at < steps + 2 * CIVGUARD_MOST_CALLS; call++) {
            int has_address = *call == SYS_connect || *call == SYS_sendto;
            if (!civguard_use_of(*call) && !civguard_starts_task(*call) && !has_address) {
                at = civguard_step(at, equals, (unsigned)*call, 0, 1);
                at = civguard_step(at, BPF_RET | BPF_K, SECCOMP_RET_ALLOW, 0, 0);
            }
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
        helper->work(helper->frame);
        helper->error = errno;
        civguard_block_signals(CIVGUARD_ALL_SIGNALS, NULL);
        helper->work = NULL;
    }
    return NULL;
}

/* Copies as much as can be read, in two parts, since a string may end just before a page does. */
static void civguard_fetch(const struct seccomp_notif *request, void *to, __u64 from, size_t size)
{
    struct iovec own, theirs[2];
    size_t first = 4096 - from % 4096 < size ? 4096 - from % 4096 : size;
    own.iov_base = memset(to, 0, size);
    own.iov_len = size;
    theirs[0].iov_base = (void *)from;
    theirs[0].iov_len = first;
    theirs[1].iov_base = (void *)(from + first);
    theirs[1].iov_len = size - first;
    civguard_system(SYS_process_vm_readv, (long)request->pid, &own, 1L, theirs, 2L, 0L);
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
    long length, folder = civguard_system(437, (long)CIVGUARD_CWD, given, how, sizeof how);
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

/* The access that a request asks for. */
static unsigned civguard_access_of(const struct seccomp_notif *request, const struct civguard_use *use)
{
    int flags = use->flags ? (int)request->data.args[use->flags - 1] : 0;
    unsigned reads = use->flags && (flags & O_ACCMODE) != O_WRONLY ? CIVGUARD_READ : 0;
    return use->access | reads | (flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? CIVGUARD_WRITE : 0);
}

/* Where a request's path leads. Returns 0 if nothing is there. */
static int civguard_path_of(const struct seccomp_notif *request, const struct civguard_use *use, char *path)
{
    char given[CIVGUARD_PATH_MAX], whole[CIVGUARD_PATH_MAX + 64];
    int folder = use->folder ? (int)request->data.args[use->folder - 1] : CIVGUARD_CWD;
    long file;
    civguard_fetch(request, given, request->data.args[use->path - 1], sizeof given - 1);
    given[sizeof given - 1] = 0;
    if (*given == '/')
        strcpy(whole, given);
    else if (folder == CIVGUARD_CWD)
        sprintf(whole, "/proc/%u/cwd/%s", request->pid, given);
    else
        sprintf(whole, "/proc/%u/fd/%d/%s", request->pid, folder, given);
    file = civguard_system(SYS_open, whole, CIVGUARD_O_PATH);
    /* To make or remove an entry is to write to its folder. */
    if ((civguard_access_of(request, use) & CIVGUARD_WRITE) && (file < 0 || !use->flags)) {
        civguard_system(SYS_close, file);
        strrchr(whole, '/')[1] = 0;
        file = civguard_system(SYS_open, whole, CIVGUARD_O_PATH);
    }
    return civguard_resolve(file, path) && *path == '/';
}

/* This only logs, since the path can change before the kernel reads it. Landlock is what denies. */
static void civguard_note_path(const struct civguard_helper *helper, const struct seccomp_notif *request,
                               const struct civguard_use *use)
{
    char path[CIVGUARD_PATH_MAX];
    unsigned wanted = civguard_access_of(request, use);
    int is_plain = use->flags && (!use->folder || (int)request->data.args[use->folder - 1] == CIVGUARD_CWD);
    if (is_plain && request->pid == helper->task &&
        civguard_is_plainly_listed(helper, (const char *)request->data.args[use->path - 1], wanted))
        return;
    wanted = civguard_path_of(request, use, path) ? civguard_unlisted(helper, path, wanted) : 0;
    if (wanted & CIVGUARD_WRITE)
        civguard_log(helper, "write", path);
    if (wanted & ~(unsigned)CIVGUARD_WRITE)
        civguard_log(helper, use->access == CIVGUARD_EXECUTE ? "execute" : "read", path);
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

static void civguard_judge(struct civguard_helper *helper, const struct seccomp_notif *request)
{
    const struct civguard_use *use = civguard_use_of(request->data.nr);
    const int *call = helper->region->calls;
    int goes_on = helper->region->only_reports, error = EPERM;
    struct civguard_target target;
    char number[16];
    pthread_t deputy;
    while (*call >= 0 && *call != request->data.nr)
        call++;
    if (*call < 0) {
        sprintf(number, "%d", request->data.nr);
        civguard_log(helper, "syscall", number);
    }
    if (use)
        civguard_note_path(helper, request, use);
    if (request->data.nr == SYS_connect) {
        civguard_target_of(request, 2, &target);
        if (civguard_is_listed(helper, &target) && *call >= 0 && !goes_on)
            error = civguard_connect(helper, request, &target);
    } else if (request->data.nr == SYS_sendto && request->data.args[4]) {
        /* The kernel reads the address again, so a second thread in the region could still swap it. */
        civguard_target_of(request, 5, &target);
        if (civguard_is_listed(helper, &target) && *call >= 0)
            goes_on = 1;
    } else if (*call >= 0) {
        goes_on = 1;
    }
    if (goes_on && civguard_starts_task(request->data.nr) && !helper->has_deputy++)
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
    __atomic_store_n(&helper->work, work, __ATOMIC_RELEASE);
    civguard_reply(helper, helper->yield, 0, 0);
    while (!civguard_answer(helper))
        ;
    error = helper->error;
    pthread_mutex_unlock(&helper->lock);
    errno = error;
}

#endif
#endif
