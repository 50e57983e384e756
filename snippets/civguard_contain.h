/*
 * civguard_contain.h: runs a function with only the system calls that it needs.
 * SPDX-License-Identifier: 0BSD
 *
 * This is a mitigation. It limits system calls, and not memory.
 *
 * The function runs on a helper thread that seccomp and Landlock confine for
 * good, along with all that it starts. The calling thread waits meanwhile, and
 * logs what is denied. It needs Linux 5.13 with Landlock on x86-64, and aborts
 * where the kernel refuses.
 */
#ifndef CIVGUARD_CONTAIN_H
#define CIVGUARD_CONTAIN_H

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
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
#define CIVGUARD_MOST_PATHS 256
#define CIVGUARD_O_PATH 012000000 /* with O_CLOEXEC */
#define CIVGUARD_CWD (-100)

/* syscall(2) by another name, since libc hides it in strict modes. */
extern long civguard_system(long, ...) __asm__("syscall");

/* All zeros is a lock that nobody holds. */
struct civguard_helper {
    pthread_mutex_t lock;
    struct civguard_region region[1];
    pthread_t thread;
    long process, listener, done;
    int turn, error;
    void (*work)(void *);
    void *frame;
    char *paths[CIVGUARD_MOST_PATHS];
};

/* What any thread needs, and what uses only the descriptors that are open already. */
static const int civguard_basic_calls[] = {
    SYS_futex, SYS_write, SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_exit,
    SYS_exit_group, SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_restart_syscall, SYS_getpid, SYS_gettid,
    SYS_sched_yield, SYS_clock_gettime, SYS_getrandom, -1};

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
    {SYS_symlinkat, 2, 3, 0, CIVGUARD_WRITE}, {SYS_connect, 0, 0, 0, 0}, {-1, 0, 0, 0, 0}};

static const struct civguard_use *civguard_use_of(int call)
{
    const struct civguard_use *use = civguard_uses;
    while (use->call >= 0 && use->call != call)
        use++;
    return use->call >= 0 ? use : NULL;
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
    snprintf(line, sizeof line - 1, "civguard: %.80s: %s %s %s", helper->region->name, verb, kind, what);
    for (at = line; *at; at++)
        *at = (unsigned char)*at < ' ' ? '?' : *at;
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

static void civguard_limit_paths(struct civguard_helper *helper)
{
    const struct civguard_path *paths = helper->region->paths;
    struct {
        unsigned long long access;
        int file;
    } rule;
    unsigned long long handled = 0;
    char real[CIVGUARD_PATH_MAX];
    long rules = -1, index;
    if (!helper->region->only_reports) {
        long version = civguard_must(helper, "Landlock", civguard_system(444, NULL, 0L, 1L));
        handled = version >= 3 ? 0x7fff : version == 2 ? 0x3fff : 0x1fff;
        rules = civguard_must(helper, "Landlock", civguard_system(444, &handled, sizeof handled, 0L));
    }
    for (index = 0; paths[index].path; index++) {
        errno = E2BIG;
        civguard_must(helper, "the paths", CIVGUARD_MOST_PATHS - 1 - index);
        rule.file = (int)civguard_system(SYS_open, paths[index].path, CIVGUARD_O_PATH);
        rule.access = paths[index].access & handled;
        /* A file takes only the rights that are not about folders. One that does not exist needs no rule. */
        if (rules >= 0 && rule.file >= 0 && civguard_system(445, rules, 1L, &rule, 0L) < 0) {
            rule.access &= 0x4007;
            civguard_system(445, rules, 1L, &rule, 0L);
        }
        free(helper->paths[index]);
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
            if (!civguard_use_of(*call)) {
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

static void *civguard_serve(void *own)
{
    struct civguard_helper *helper = (struct civguard_helper *)own;
    const unsigned long long one = 1;
    /* The allocator looks at the system as a thread first uses it. */
    void *volatile first = malloc(1);
    free(first);
    civguard_must(helper, "no_new_privs", civguard_system(SYS_prctl, 38L, 1L, 0L, 0L, 0L));
    civguard_limit_paths(helper);
    helper->listener = civguard_must(helper, "seccomp", civguard_limit_calls(helper));
    for (;;) {
        __atomic_store_n(&helper->turn, 0, __ATOMIC_SEQ_CST);
        civguard_system(SYS_write, helper->done, &one, sizeof one);
        while (!__atomic_load_n(&helper->turn, __ATOMIC_SEQ_CST))
            civguard_system(SYS_futex, &helper->turn, (long)FUTEX_WAIT_PRIVATE, 0L, NULL);
        errno = helper->error;
        helper->work(helper->frame);
        helper->error = errno;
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

/* This only logs, since the path can change before the kernel reads it. Landlock is what denies. */
static void civguard_note_path(const struct civguard_helper *helper, const struct seccomp_notif *request)
{
    const struct civguard_use *use = civguard_use_of(request->data.nr);
    char given[CIVGUARD_PATH_MAX], path[CIVGUARD_PATH_MAX + 64], *last;
    int folder = use->folder ? (int)request->data.args[use->folder - 1] : CIVGUARD_CWD, index;
    int flags = use->flags ? (int)request->data.args[use->flags - 1] : 0;
    unsigned wanted = use->access;
    long file;
    if (use->flags && (flags & O_ACCMODE) != O_WRONLY)
        wanted |= CIVGUARD_READ;
    if (flags & (O_ACCMODE | O_CREAT | O_TRUNC))
        wanted |= CIVGUARD_WRITE;
    civguard_fetch(request, given, request->data.args[use->path - 1], sizeof given - 1);
    given[sizeof given - 1] = 0;
    if (*given == '/')
        strcpy(path, given);
    else if (folder == CIVGUARD_CWD)
        sprintf(path, "/proc/%u/cwd/%s", request->pid, given);
    else
        sprintf(path, "/proc/%u/fd/%d/%s", request->pid, folder, given);
    file = civguard_system(SYS_open, path, CIVGUARD_O_PATH);
    /* To make or remove an entry is to write to its folder. */
    if ((wanted & CIVGUARD_WRITE) && (file < 0 || !use->flags) && (last = strrchr(path, '/'))) {
        civguard_system(SYS_close, file);
        last[1] = 0;
        file = civguard_system(SYS_open, path, CIVGUARD_O_PATH);
    }
    if (!civguard_resolve(file, path) || *path != '/')
        return;
    for (index = 0; helper->region->paths[index].path; index++) {
        const char *own = helper->paths[index];
        size_t length = own ? strlen(own) : 0;
        if (own && !strncmp(path, own, length) && (!path[length] || path[length] == '/' || length == 1))
            wanted &= ~helper->region->paths[index].access;
    }
    if (wanted & CIVGUARD_WRITE)
        civguard_log(helper, "write", path);
    if (wanted & ~(unsigned)CIVGUARD_WRITE)
        civguard_log(helper, use->access == CIVGUARD_EXECUTE ? "execute" : "read", path);
}

/* Connects in the region's stead, to a copy of the address, which the region cannot change any more. */
static int civguard_connect(const struct civguard_helper *helper, const struct seccomp_notif *request)
{
    union {
        struct sockaddr_in four;
        struct sockaddr_in6 six;
        struct sockaddr_un local;
    } to;
    char name[160], host[INET6_ADDRSTRLEN];
    const char *const *target = helper->region->targets;
    size_t size = request->data.args[2] < sizeof to ? request->data.args[2] : sizeof to;
    long process = -1, socket = (int)request->data.args[0];
    int error;
    memset(&to, 0, sizeof to);
    civguard_fetch(request, &to, request->data.args[1], size);
    if (to.four.sin_family == AF_INET)
        sprintf(name, "%s:%d", inet_ntop(AF_INET, &to.four.sin_addr, host, sizeof host), ntohs(to.four.sin_port));
    else if (to.four.sin_family == AF_INET6)
        sprintf(name, "[%s]:%d", inet_ntop(AF_INET6, &to.six.sin6_addr, host, sizeof host), ntohs(to.six.sin6_port));
    else if (to.four.sin_family == AF_UNIX)
        sprintf(name, "%s%.107s", *to.local.sun_path ? "" : "@", to.local.sun_path + !*to.local.sun_path);
    else
        sprintf(name, "family %d", to.four.sin_family);
    while (*target && strcmp(*target, name))
        target++;
    if (!*target)
        civguard_log(helper, "connect", name);
    if (!*target || helper->region->only_reports)
        return EPERM;
    /* A child's descriptor has to be fetched first. */
    if (civguard_system(SYS_tgkill, helper->process, (long)request->pid, 0L) < 0) {
        process = civguard_system(434, (long)request->pid, 0L);
        socket = civguard_system(438, process, socket, 0L);
    }
    error = civguard_system(SYS_connect, socket, &to, size) < 0 ? errno : 0;
    if (process >= 0) {
        civguard_system(SYS_close, socket);
        civguard_system(SYS_close, process);
    }
    return error;
}

static void civguard_answer(const struct civguard_helper *helper)
{
    struct seccomp_notif request;
    struct seccomp_notif_resp response;
    const int *call = helper->region->calls;
    int goes_on = helper->region->only_reports;
    char number[16];
    memset(&request, 0, sizeof request);
    memset(&response, 0, sizeof response);
    if (civguard_system(SYS_ioctl, helper->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) < 0)
        return;
    while (*call >= 0 && *call != request.data.nr)
        call++;
    response.id = request.id;
    response.error = -EPERM;
    if (*call < 0) {
        sprintf(number, "%d", request.data.nr);
        civguard_log(helper, "syscall", number);
    }
    if (request.data.nr == SYS_connect && (*call >= 0 || goes_on)) {
        response.error = -civguard_connect(helper, &request);
    } else if (request.data.nr != SYS_connect && civguard_use_of(request.data.nr)) {
        civguard_note_path(helper, &request);
        goes_on |= *call >= 0;
    }
    if (goes_on) {
        response.error = 0;
        response.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
    }
    civguard_system(SYS_ioctl, helper->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
}

static void civguard_await(struct civguard_helper *helper, long listener)
{
    struct pollfd both[2];
    unsigned long long count;
    both[0].fd = (int)helper->done;
    both[1].fd = (int)listener;
    both[0].events = both[1].events = POLLIN;
    do {
        both[0].revents = both[1].revents = 0;
        poll(both, 2, -1);
        errno = EBADF;
        civguard_must(helper, "its descriptors", (both[0].revents | both[1].revents) & POLLNVAL ? -1 : 0);
        if (both[1].revents & POLLIN)
            civguard_answer(helper);
    } while (!both[0].revents || civguard_system(SYS_read, helper->done, &count, sizeof count) < 0);
}

/* Runs `work` in the region. Calls from several threads take turns. */
static void civguard_contain(struct civguard_helper *helper, const struct civguard_region *region,
                             void (*work)(void *), void *frame)
{
    int error = errno;
    if (helper->process && pthread_equal(helper->thread, pthread_self())) {
        work(frame);
        return;
    }
    pthread_mutex_lock(&helper->lock);
    /* A fork does not have its parent's helper. */
    if (helper->process != civguard_system(SYS_getpid)) {
        *helper->region = *region;
#ifdef CIVGUARD_CONTAIN_LOG
        civguard_log(helper, "entry", "none");
#endif
        helper->done = civguard_must(helper, "eventfd", civguard_system(SYS_eventfd2, 0L, 02000000L));
        errno = pthread_create(&helper->thread, NULL, civguard_serve, helper);
        civguard_must(helper, "its thread", errno ? -1 : 0);
        civguard_await(helper, -1);
        /* Since Linux 6.6, this hands a request over on the same processor. */
        civguard_system(SYS_ioctl, helper->listener, 0x40082104L, 1L);
        helper->process = civguard_system(SYS_getpid);
    }
    helper->work = work;
    helper->frame = frame;
    helper->error = error;
    __atomic_store_n(&helper->turn, 1, __ATOMIC_SEQ_CST);
    civguard_system(SYS_futex, &helper->turn, (long)FUTEX_WAKE_PRIVATE, 1L);
    civguard_await(helper, helper->listener);
    error = helper->error;
    pthread_mutex_unlock(&helper->lock);
    errno = error;
}

#endif
