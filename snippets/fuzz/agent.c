/* Stays inside the confinement and runs one workload for each order, so that a run costs no new sandbox.
   The arguments are the shim, the files for standard output and error, and the workloads. */
#include "protocol.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define MOST_FILE_BYTES (1L << 28)

int main(int count, char **arguments)
{
    struct state *state = map_file("CIVGUARD_STATE", 1);
    if (!state || count < 5)
        return 2;
    dup2(0, ORDERS);
    dup2(1, REPLIES);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), 0);
    int output = open(arguments[2], O_WRONLY | O_APPEND | O_CLOEXEC);
    int errors = open(arguments[3], O_WRONLY | O_APPEND | O_CLOEXEC);
    setenv("LD_PRELOAD", arguments[1], 1);
    /* Runs repeat better at fixed addresses, and older sanitizers crash at some random ones. */
    personality(ADDR_NO_RANDOMIZE);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){MOST_FILE_BYTES, MOST_FILE_BYTES});
    sigset_t child, usual;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, &usual);

    while (next_order() == ORDER_RUN) {
        memset(state->sites, 0, sizeof(struct site) * (state->tally.sites < MOST_SITES ? state->tally.sites : MOST_SITES));
        state->tally = (struct tally){0};
        word timeout_ms = state->timeout_ms;
        int shell = fork();
        if (shell < 0)
            return 2;
        if (shell == 0) {
            state->tally.shell = getpid();
            setpgid(0, 0);
            sigprocmask(SIG_SETMASK, &usual, NULL);
            dup2(output, STDOUT_FILENO);
            dup2(errors, STDERR_FILENO);
            execl("/bin/sh", "sh", "-c", arguments[4 + state->workload], (char *)NULL);
            _exit(127);
        }
        reply(supervise(shell, timeout_ms, &state->tally.is_parked, &state->tally.has_orphans));
    }
    return 0;
}
