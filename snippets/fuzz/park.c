/* Stops a process at the crossing that is under attack, and forks it for each plan. All that the workload does
   before that point is then done once, and not once for each run. */
#include "shim.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MOST_FILES 128

static off_t positions[MOST_FILES];
static struct tally tally;
static struct site sites[MOST_SITES];

/* A fork has only the calling thread and none of the children, and shares what is on its way through a pipe. */
static int can_be_forked(void)
{
    struct stat about;
    siginfo_t child;
    if (getpid() != first_pid || fstat(ORDERS, &about) || !S_ISFIFO(about.st_mode) || fstat(REPLIES, &about))
        return 0;
    if (stat("/proc/self/task", &about) || about.st_nlink != 3 || !waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT))
        return 0;
    for (int file = 0; file < MOST_FILES; file++) {
        positions[file] = -1;
        if (fstat(file, &about))
            continue;
        if (!S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode) && !S_ISCHR(about.st_mode))
            return 0;
        /* What one fork writes to a file, the next would find there. */
        if (file > STDERR_FILENO && S_ISREG(about.st_mode) && (fcntl(file, F_GETFL) & O_ACCMODE) != O_RDONLY)
            return 0;
        positions[file] = lseek(file, 0, SEEK_CUR);
    }
    return 1;
}

static void copy_sites(struct site *to, const struct site *from, word count)
{
    for (word index = 0; index < count && index < MOST_SITES; index++)
        to[index] = from[index];
}

/* Returns in each fork, or else in the process itself if it is not to be parked. */
void park(void)
{
    state->park.hook = 0;
    state->tally.is_past_park = 1;
    if (!can_be_forked())
        return;
    state->tally.is_parked = 1;
    tally = state->tally;
    copy_sites(sites, state->sites, tally.sites);
    reply(REPLY_PARKED);
    sigset_t all, usual;
    struct sigaction on_child;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    while (next_order() == ORDER_FORK) {
        copy_sites(state->sites, sites, state->tally.sites > tally.sites ? state->tally.sites : tally.sites);
        state->tally = tally;
        for (int file = 0; file < MOST_FILES; file++)
            if (positions[file] >= 0)
                lseek(file, positions[file], SEEK_SET);
        int child = fork();
        if (child < 0)
            break;
        if (child == 0) {
            setpgid(0, 0);
            sigaction(SIGCHLD, &on_child, NULL);
            sigprocmask(SIG_SETMASK, &usual, NULL);
            return;
        }
        reply(supervise(child, state->timeout_ms, NULL));
    }
    /* The rest of the workload has no use, and its shell leads this group. */
    state->tally.is_parked = 0;
    kill(0, SIGKILL);
}
