/* Stops a process at the crossing that is under attack, and forks it for each plan. All that the workload does
   before that point is then done once, and not once for each run. A server's forks also need descriptors of their own
   (descriptors.c), and somebody to play the client (exchange.c). */
#include "shim.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

/* A server's fork has hung once it has taken so many times as long as the unaltered one, and the margin. */
#define HANG_FACTOR 5
#define HANG_MARGIN_MS 150

static off_t positions[MOST_FILES];
static struct tally tally;
static struct site sites[MOST_SITES];
static int is_server;
static sigset_t usual_mask;
static struct sigaction usual_on_child;

/* Whether the process has one thread, and no child. */
int is_alone(int process)
{
    char text[64];
    struct stat about;
    snprintf(text, sizeof text, "/proc/%d/task", process);
    if (stat(text, &about) || about.st_nlink != 3)
        return 0;
    if (process == getpid())
        return waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) != 0;
    return read_proc("/proc/%d/task/%d/children", process, text, sizeof text) && !text[0];
}

/* The parked process would keep such a lock, whatever a fork does. */
static int is_locked(int file)
{
    char text[512];
    return !read_proc("/proc/self/fdinfo/%d", file, text, sizeof text) || strstr(text, "\nlock:");
}

/* Forks share what is on its way through a pipe. What one writes to a file, civguard undoes before the next, if the
   file has a name in the copy and is known to have changed. Setting its mode makes that known. */
static int has_only_restorable_files(void)
{
    struct stat about, here;
    for (int file = 0; file < MOST_FILES; file++) {
        if (fstat(file, &about))
            continue;
        if (!S_ISREG(about.st_mode) && !S_ISDIR(about.st_mode) && !S_ISCHR(about.st_mode))
            return 0;
        if (!S_ISCHR(about.st_mode) && is_locked(file))
            return 0;
        if (!S_ISREG(about.st_mode) || (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY)
            continue;
        int is_named = about.st_nlink && !stat(".", &here) && here.st_dev == about.st_dev;
        if (!(is_named && !fchmod(file, about.st_mode)) && file > STDERR_FILENO)
            return 0;
    }
    return 1;
}

/* A fork would have none of them. */
static int has_timers(void)
{
    char text[8] = "";
    struct itimerval timer;
    for (int kind = ITIMER_REAL; kind <= ITIMER_PROF; kind++)
        if (!getitimer(kind, &timer) && timerisset(&timer.it_value))
            return 1;
    read_proc("/proc/%d/timers", getpid(), text, sizeof text);
    return text[0];
}

/* What one fork writes there, the next would find. A line starts as in "7f00-7f01 rw-s ". */
static int has_shared_memory(void)
{
    static char maps[1 << 17];
    if (!read_proc("/proc/%d/maps", getpid(), maps, sizeof maps))
        return 1;
    for (char *line = maps, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *modes = strchr(line, ' ') + 1;
        if (modes[1] == 'w' && modes[3] == 's' && strtoul(line, NULL, 16) != (word)state)
            return 1;
    }
    return 0;
}

/* A fork has only the calling thread, and none of the children. */
static int can_be_forked(void)
{
    struct stat about;
    if (getpid() != first_pid || fstat(ORDERS, &about) || !S_ISFIFO(about.st_mode) || fstat(REPLIES, &about))
        return 0;
    if (!is_alone(getpid()))
        return 0;
    return is_server ? note_descriptors() : has_only_restorable_files() && !has_timers() && !has_shared_memory();
}

static void copy_sites(struct site *to, const struct site *from, word count)
{
    for (word index = 0; index < count && index < MOST_SITES; index++)
        to[index] = from[index];
}

/* The rest of the workload has no use, and its shell leads this group. */
static void quit(void)
{
    state->tally.is_parked = 0;
    kill(0, SIGKILL);
}

/* Returns as `fork` does. */
static int start_run(void)
{
    copy_sites(state->sites, sites, state->tally.sites > tally.sites ? state->tally.sites : tally.sites);
    state->tally = tally;
    for (int file = 0; file < MOST_FILES; file++) {
        if (positions[file] >= 0)
            lseek(file, positions[file], SEEK_SET);
        /* These locks belong to the open file, so the last fork's have outlived it. */
        if (positions[file] >= 0 && !is_server) {
            flock(file, LOCK_UN);
            fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
        }
    }
    int child = !is_server || make_stand_ins() ? fork() : -1;
    if (child < 0)
        quit();
    if (child > 0) {
        close_stand_ins(is_connection);
        return child;
    }
    setpgid(0, 0);
    close_connections();
    adopt_stand_ins();
    sigaction(SIGCHLD, &usual_on_child, NULL);
    sigprocmask(SIG_SETMASK, &usual_mask, NULL);
    return 0;
}

static word finish_run(int child, word deadline)
{
    word now = now_ms();
    word status = supervise(child, deadline > now ? deadline - now : 0, NULL, &state->tally.has_orphans);
    close_connections();
    close_stand_ins(is_listener);
    return status;
}

/* Equal for runs that end alike, answer as many bytes, and cross as often at each site. */
static word digest_of_run(word status)
{
    word sum = status + (state->tally.answered << 16);
    for (word index = 0; index < state->tally.sites && index < MOST_SITES; index++)
        sum = sum * 0x100000001b3 + state->sites[index].offset + (state->sites[index].last_call << 32);
    return sum;
}

/* Makes two unaltered runs of a server, one with the real client and one with its recording, and quits if they differ.
   Returns the time limit for the altered ones, or 0 in a fork. */
static word rehearse(void)
{
    word digests[2], started = 0, limit = state->timeout_ms;
    tally.is_past_park = 0;
    for (int is_replay = 0; is_replay < 2; is_replay++) {
        started = now_ms();
        int child = start_run(), is_whole = 1;
        if (!child)
            return 0;
        if (is_replay)
            replay_exchange(child, limit);
        else
            is_whole = record_exchange(child, limit);
        word status = finish_run(child, is_whole ? started + limit : 0);
        if (!is_whole || status == REPLY_TIMED_OUT || state->tally.has_crashed)
            quit();
        digests[is_replay] = digest_of_run(status);
    }
    if (digests[0] != digests[1])
        quit();
    tally.is_past_park = 1;
    tally.resumption = RESUMED;
    return HANG_FACTOR * (now_ms() - started) + HANG_MARGIN_MS;
}

/* Returns in each fork, or else in the process itself if it is not to be parked. */
void park(void)
{
    state->park.hook = 0;
    state->tally.is_past_park = 1;
    is_server = state->parking == PARK_SERVER;
    if (state->parking == PARK_NOTHING || !can_be_forked())
        return;
    for (int file = 0; file < MOST_FILES; file++)
        positions[file] = lseek(file, 0, SEEK_CUR);
    state->tally.is_parked = 1;
    state->tally.is_last = state->tally.shell == (word)getpid();
    state->tally.resumption = is_server ? REHEARSING : NOT_RESUMED;
    tally = state->tally;
    copy_sites(sites, state->sites, tally.sites);
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &usual_mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &usual_on_child);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    word most_ms = is_server ? rehearse() : UINT64_MAX;
    if (!most_ms)
        return;
    reply(REPLY_PARKED);
    while (next_order() == ORDER_FORK) {
        word limit = state->timeout_ms < most_ms ? state->timeout_ms : most_ms, started = now_ms();
        int child = start_run();
        if (!child)
            return;
        if (is_server)
            replay_exchange(child, limit);
        reply(finish_run(child, started + limit));
    }
    quit();
}
