/* What the agent and a parked process both do: take orders, and see one run to its end. */
#include "protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* How long a hung process gets to print its stack. */
#define REPORT_MS 500

/* The file that an environment variable names, or NULL. */
void *map_file(const char *variable, int is_written)
{
    const char *path = getenv(variable);
    int file = path ? open(path, (is_written ? O_RDWR : O_RDONLY) | O_CLOEXEC) : -1;
    if (file < 0)
        return NULL;
    void *start = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | (is_written ? PROT_WRITE : 0), MAP_SHARED, file, 0);
    close(file);
    return start == MAP_FAILED ? NULL : start;
}

int next_order(void)
{
    char order;
    return TEMP_FAILURE_RETRY(read(ORDERS, &order, 1)) == 1 ? order : ORDER_QUIT;
}

void reply(word answer)
{
    if (write(REPLIES, &answer, sizeof answer) != sizeof answer)
        _exit(1);
}

word now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Returns 0 once the deadline has passed. SIGCHLD is blocked. */
static int await_change(word deadline)
{
    word now = now_ms();
    if (now >= deadline)
        return 0;
    struct timespec left = {(deadline - now) / 1000, (deadline - now) % 1000 * 1000000};
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &left);
    return 1;
}

static int has_children(void)
{
    int reaped;
    while ((reaped = waitpid(-1, NULL, WNOHANG)) > 0)
        ;
    return reaped == 0;
}

/* Orphans come to us, so this reaches those that have left their process group too. */
static void kill_children(void)
{
    char list[4096], *end;
    int file = open("/proc/thread-self/children", O_RDONLY);
    ssize_t length = read(file, list, sizeof list - 1);
    close(file);
    list[length > 0 ? length : 0] = 0;
    for (char *at = list;; at = end) {
        long child = strtol(at, &end, 10);
        if (child <= 0 || *end != ' ')
            return;
        kill(child, SIGKILL);
    }
}

/* Waits for `child`, which leads a process group, and ends whatever it leaves behind. The clock stands
   still while a process is parked, since that one times its own runs. */
word supervise(int child, word timeout_ms, const volatile word *is_parked, word *has_orphans)
{
    word deadline = now_ms() + timeout_ms, answer = REPLY_TIMED_OUT;
    int status;
    setpgid(child, child);
    for (int is_waiting = 1; is_waiting;) {
        if (is_parked && *is_parked)
            deadline = now_ms() + timeout_ms;
        if (waitpid(child, &status, WNOHANG) == child)
            answer = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        is_waiting = answer == REPLY_TIMED_OUT && (await_change(deadline) || (is_parked && *is_parked));
    }
    *has_orphans = has_children();
    if (answer == REPLY_TIMED_OUT) {
        kill(-child, SIGABRT);
        for (deadline = now_ms() + REPORT_MS; has_children() && await_change(deadline);)
            ;
    }
    for (deadline = now_ms() + 10 * REPORT_MS; has_children() && now_ms() < deadline; await_change(now_ms() + 5)) {
        kill(-child, SIGKILL);
        kill_children();
    }
    return answer;
}
