/* Sees faults before the sanitizer does: to give a wild jump a stack, and to alter a value between two fetches. */
#include "shim.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#define TRAP_FLAG 0x100
#define WAS_A_WRITE 2
#define MOST_STEPS 20000

typedef void signal_handler(int, siginfo_t *, void *);
void call_on_stack(int signal, siginfo_t *info, void *context, signal_handler *handler, void *top);

/* The sanitizer keeps its own handler from being replaced through the C library. */
struct kernel_action {
    signal_handler *handler;
    word flags, restorer, mask;
};

static struct kernel_action sanitizers[SIGSEGV + 1];
/* A value is watched by protecting its page, and stepping over each access to that page. */
static struct action *volatile watched;
static word watched_address, steps;
static int was_fetched;
/* Stands for the change of a string's NUL, which starts a page of the shim's own. Any read of that page fetches it. */
static struct action terminator = {.size = 1, .new = 'A'};

static void protect(int protection)
{
    syscall(SYS_mprotect, watched_address & -PAGE, PAGE, protection);
}

static void unwatch(void)
{
    if (__atomic_exchange_n(&watched, NULL, __ATOMIC_SEQ_CST))
        protect(PROT_READ | PROT_WRITE);
}

/* The attacker's real code never sees the shim's string, so that stays watched over a crossing. */
void stop_watching(void)
{
    if (watched != &terminator)
        unwatch();
}

static void alter_watched(struct action *action)
{
    store(watched_address, action->size, action->new);
    action->progress = DONE;
}

void pause_watching(void)
{
    if (watched)
        protect(PROT_READ | PROT_WRITE);
}

/* `scanned` is the start of a string or a vector that has been read meanwhile, or 0. */
void resume_watching(word scanned)
{
    struct action *action = watched;
    if (action && watched_address - scanned <= PAGE) {
        alter_watched(action);
        unwatch();
    } else if (action) {
        protect(PROT_NONE);
    }
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] &= ~TRAP_FLAG;
    struct action *action = watched;
    if (action && was_fetched)
        alter_watched(action);
    if (was_fetched || ++steps > MOST_STEPS)
        unwatch();
    else if (action)
        protect(PROT_NONE);
}

static void on_crash(int signal, siginfo_t *info, void *context)
{
    note_crash(((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
    sanitizers[signal].handler(signal, info, context);
}

static void on_fault(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    word address = (word)info->si_addr;
    struct action *action = watched;
    if (action && (address & -PAGE) == (watched_address & -PAGE)) {
        protect(PROT_READ | PROT_WRITE);
        was_fetched = action == &terminator || address - watched_address < action->size;
        if (was_fetched && registers[REG_ERR] & WAS_A_WRITE)
            unwatch();
        else
            registers[REG_EFL] |= TRAP_FLAG;
        return;
    }
    unwatch();
    if (info->si_code != SI_KERNEL && address == (word)registers[REG_RIP] && is_readable(registers[REG_RSP], 8)) {
        state->tally.has_jumped = 1;
        registers[REG_RIP] = load(registers[REG_RSP], 8) - 1;
        registers[REG_RSP] += 8;
    }
    on_crash(signal, info, context);
}

/* The program can have set a stack for signals that is too small for the sanitizer's report. */
static void on_signal(int signal, siginfo_t *info, void *context)
{
    static _Alignas(16) char stack[1 << 18];
    static int is_taken;
    signal_handler *handler = signal == SIGSEGV ? on_fault : signal == SIGTRAP ? on_step : on_crash;
    if (__atomic_exchange_n(&is_taken, 1, __ATOMIC_SEQ_CST)) {
        handler(signal, info, context);
        return;
    }
    call_on_stack(signal, info, context, handler, stack + sizeof stack);
    __atomic_store_n(&is_taken, 0, __ATOMIC_SEQ_CST);
}

static void handle(int signal)
{
    struct kernel_action own = sanitizers[SIGSEGV];
    own.handler = on_signal;
    syscall(SYS_rt_sigaction, signal, &own, NULL, 8);
}

void catch_faults(void)
{
    static const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT};
    for (const int *it = signals; it < signals + sizeof signals / sizeof *signals; it++) {
        syscall(SYS_rt_sigaction, *it, NULL, &sanitizers[*it], 8);
        if (sanitizers[SIGSEGV].flags & sanitizers[*it].flags & SA_SIGINFO)
            handle(*it);
    }
}

void watch(struct action *action, word address)
{
    if (!(sanitizers[SIGSEGV].flags & SA_SIGINFO))
        return;
    unwatch();
    handle(SIGTRAP);
    watched_address = address;
    steps = was_fetched = 0;
    watched = action;
    protect(PROT_NONE);
}

void watch_terminator(word address)
{
    watch(&terminator, address);
}
