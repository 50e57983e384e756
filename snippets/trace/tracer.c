/* Runs a shell command, and writes down each system call that a function of the project makes, itself or through
   the threads and children that it starts. The arguments are the file to write, stack.c's library and the command.

   Tabs part the fields of a line, and server/contain/trace.rs reads them:
       call    PARENT  OFFSET  BINARY                                  these are numbered from 1
       system  CALL    THREAD  NUMBER  ACCESS  RESOURCE  AS_GIVEN */
#define _GNU_SOURCE
#include "civguard_contain.h"
#include "stack.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#define FAILED 125

static struct thread {
    struct thread *next;
    int id;
    /* A new thread may stop before its parent has told of it, and then waits. */
    int is_known, is_waiting;
    /* Where its stack is, the call in which it was started, and the call that it was last seen in. */
    word address, base, current;
    word depth, serials[MOST_DEPTH], calls[MOST_DEPTH];
    /* The binary that held its last function. */
    word start, end, load_address;
    char binary[CIVGUARD_PATH_MAX];
} *threads;

static FILE *out;
static word calls;

static struct thread *thread_of(int id)
{
    struct thread *thread = threads;
    while (thread && thread->id != id)
        thread = thread->next;
    if (thread)
        return thread;
    if (!(thread = calloc(1, sizeof *thread)))
        exit(FAILED);
    thread->id = id;
    thread->next = threads;
    return threads = thread;
}

static void forget(struct thread *thread)
{
    struct thread **link = &threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = thread->next;
    free(thread);
}

static void put_field(const char *text)
{
    for (putc('\t', out); *text; text++)
        putc((unsigned char)*text < ' ' ? '?' : *text, out);
}

static void find_binary(struct thread *thread, word address)
{
    char line[CIVGUARD_PATH_MAX + 128];
    sprintf(line, "/proc/%d/maps", thread->id);
    FILE *maps = fopen(line, "r");
    word offset;
    int name;
    while (maps && (address < thread->start || address >= thread->end) && fgets(line, sizeof line, maps)) {
        if (sscanf(line, "%lx-%lx %*s %lx %*s %*s %n", &thread->start, &thread->end, &offset, &name) < 3)
            break;
        if (!offset)
            thread->load_address = thread->start;
        line[strcspn(line, "\n")] = 0;
        snprintf(thread->binary, sizeof thread->binary, "%s", line + name);
    }
    if (maps)
        fclose(maps);
}

/* After a longjmp, a frame lies beyond the stack's end, or another call has taken its place. */
static int is_live(const struct activation *call, const struct seccomp_notif *request, word stack_pointer)
{
    word caller;
    civguard_fetch(request, &caller, call->frame + 8, sizeof caller);
    return call->frame >= stack_pointer && caller == call->caller;
}

/* Writes down the calls that the thread has entered since it was last looked at. */
static void look_at_stack(struct thread *thread, const struct seccomp_notif *request, word stack_pointer)
{
    struct stack stack;
    if (!thread->address)
        return;
    civguard_fetch(request, &stack, thread->address, sizeof stack);
    thread->current = thread->base;
    word live = stack.depth < MOST_DEPTH ? stack.depth : MOST_DEPTH;
    while (live && !is_live(&stack.calls[live - 1], request, stack_pointer))
        live--;
    for (word depth = 0; depth < live; depth++) {
        word function = stack.calls[depth].function;
        if (depth >= thread->depth || thread->serials[depth] != stack.calls[depth].serial) {
            if (function < thread->start || function >= thread->end)
                find_binary(thread, function);
            fprintf(out, "call\t%lu\t%lu", thread->current, function - thread->load_address);
            put_field(thread->binary);
            putc('\n', out);
            thread->depth = depth + 1;
            thread->serials[depth] = stack.calls[depth].serial;
            thread->calls[depth] = ++calls;
        }
        thread->current = thread->calls[depth];
    }
}

/* The argument, counted from 1, that holds a path which no allowlist judges. */
static int other_path(int call)
{
    switch (call) {
    case SYS_stat: case SYS_lstat: case SYS_access: case SYS_readlink: case SYS_chdir: case SYS_chmod:
    case SYS_chown: case SYS_lchown: case SYS_statfs:
        return 1;
    case SYS_newfstatat: case SYS_statx: case SYS_faccessat: case SYS_readlinkat: case SYS_fchmodat:
    case SYS_fchownat: case SYS_utimensat:
        return 2;
    default:
        return 0;
    }
}

static void put_resource(const struct seccomp_notif *request)
{
    const struct civguard_use *use = civguard_use_of(request->data.nr);
    int call = request->data.nr, argument = use ? use->path : other_path(call);
    char path[CIVGUARD_PATH_MAX], given[CIVGUARD_PATH_MAX] = "";
    struct civguard_target target = {.name = ""};
    if (argument)
        civguard_fetch(request, given, request->data.args[argument - 1], sizeof given - 1);
    if (call == SYS_connect || call == SYS_bind || (call == SYS_sendto && request->data.args[4]))
        civguard_target_of(request, call == SYS_sendto ? 5 : 2, &target);
    if (use && civguard_path_of(request, use, path)) {
        unsigned wanted = civguard_access_of(request, use);
        put_field(wanted & CIVGUARD_WRITE ? "write" : wanted == CIVGUARD_EXECUTE ? "execute" : "read");
        put_field(path);
    } else {
        int connects = *target.name && call != SYS_bind;
        put_field(connects ? "connect" : "");
        put_field(connects ? target.name : "");
    }
    put_field(*target.name ? target.name : given);
}

static void on_system_call(struct thread *thread)
{
    struct user_regs_struct registers;
    /* On the way in, the kernel has put this in the place of the result. */
    if (ptrace(PTRACE_GETREGS, thread->id, NULL, &registers) < 0 || (long)registers.rax != -ENOSYS)
        return;
    struct seccomp_notif request = {
        .pid = thread->id,
        .data = {.nr = registers.orig_rax,
                 .args = {registers.rdi, registers.rsi, registers.rdx, registers.r10, registers.r8, registers.r9}}};
    if (request.data.nr == SYS_gettid && registers.rdi == ANNOUNCEMENT) {
        thread->address = registers.rsi;
        return;
    }
    look_at_stack(thread, &request, registers.rsp);
    if (!thread->current)
        return;
    fprintf(out, "system\t%lu\t%d\t%d", thread->current, thread->id, request.data.nr);
    put_resource(&request);
    putc('\n', out);
}

/* What it does from now on is put down to the call that it is in, until it announces a stack of its own. */
static void detach_stack(struct thread *thread)
{
    thread->base = thread->current;
    thread->address = thread->depth = thread->end = 0;
}

static void on_start(const struct thread *parent, int event)
{
    unsigned long id;
    if (ptrace(PTRACE_GETEVENTMSG, parent->id, NULL, &id) < 0)
        return;
    struct thread *child = thread_of(id), *next = child->next;
    int is_waiting = child->is_waiting;
    *child = *parent;
    child->id = id;
    child->next = next;
    if (event != PTRACE_EVENT_FORK)
        detach_stack(child);
    if (is_waiting)
        ptrace(PTRACE_SYSCALL, child->id, NULL, NULL);
}

static int start(char **arguments)
{
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE |
                         PTRACE_O_TRACEEXEC | PTRACE_O_EXITKILL;
    int gate[2], shell = pipe2(gate, O_CLOEXEC) ? -1 : fork();
    if (shell == 0) {
        char *preloaded, none;
        close(gate[1]);
        if (read(gate[0], &none, 1) != 1 || asprintf(&preloaded, "%s %s", arguments[2], getenv("LD_PRELOAD") ?: "") < 0)
            _exit(FAILED);
        setenv("LD_PRELOAD", preloaded, 1);
        execl("/bin/sh", "sh", "-c", arguments[3], (char *)NULL);
        _exit(127);
    }
    if (shell < 0 || ptrace(PTRACE_SEIZE, shell, NULL, options) < 0 || write(gate[1], "", 1) != 1) {
        perror("ptrace");
        exit(FAILED);
    }
    return shell;
}

int main(int count, char **arguments)
{
    if (count != 4 || !(out = fopen(arguments[1], "ae")))
        return FAILED;
    int shell = start(arguments), status, id;
    thread_of(shell)->is_known = 1;
    fputs("started\n", out);
    fflush(out);
    while ((id = waitpid(-1, &status, __WALL)) > 0) {
        struct thread *thread = thread_of(id);
        long event = status >> 16, signal = 0;
        if (!WIFSTOPPED(status) && id == shell)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        if (!WIFSTOPPED(status)) {
            forget(thread);
            continue;
        }
        if (WSTOPSIG(status) == (SIGTRAP | 0x80))
            on_system_call(thread);
        else if (event == PTRACE_EVENT_EXEC)
            detach_stack(thread);
        else if (event == PTRACE_EVENT_FORK || event == PTRACE_EVENT_VFORK || event == PTRACE_EVENT_CLONE)
            on_start(thread, event);
        else if (!event)
            signal = WSTOPSIG(status);
        thread->is_waiting = !thread->is_known;
        if (thread->is_known)
            ptrace(PTRACE_SYSCALL, id, NULL, signal);
        /* A run that is out of time is killed, and what it has done so far still counts. */
        fflush(out);
    }
    return FAILED;
}
