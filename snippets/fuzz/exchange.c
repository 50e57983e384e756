/* A parked server plays the client to its own forks.

   The first fork talks to the real client, through the parked process, which records the client's steps: it connects,
   sends, hangs up, and at last `stop` sends a signal. Each later fork is given the same steps. A step is taken as soon as
   the fork is asleep, whatever it has answered. So no run waits for an answer that will not come, and a signal never
   falls between the server's look at its flags and its wait. That takes a server which sleeps only to wait for its
   client, and the recording is given up for any other. */
#include "shim.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define MOST_CONNECTIONS 256
#define MOST_STEPS 4096
#define MOST_BYTES (1 << 22)
/* So much fits into a socket's buffer at once. */
#define PIECE (1 << 14)
#define SHORTEST_NAP_NS 50000
#define LONGEST_NAP_NS 1000000

static struct step {
    enum { CONNECT, SEND, HANG_UP, SIGNAL } kind;
    /* A listener, the index of a connection, or a signal. */
    int number;
    word start, length;
} steps[MOST_STEPS];
static char sent[MOST_BYTES];
static word step_count, sent_count;

static struct connection {
    /* `real` leads to the client, and is used only while recording. `ours` leads to the fork. */
    int real, ours, has_client_ended, has_server_ended;
} connections[MOST_CONNECTIONS];
static int connection_count, is_recording, fork_pid;
static word deadline;

int add_connection(int real, int listener)
{
    int ours = connection_count < MOST_CONNECTIONS ? dial(listener) : -1;
    if (ours >= 0)
        connections[connection_count++] = (struct connection){real, ours, 0, 0};
    return ours >= 0;
}

void close_connections(void)
{
    while (connection_count)
        close(connections[--connection_count].ours);
}

/* The end of the fork cuts it short. */
static void nap(long nanoseconds)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigtimedwait(&child, NULL, &(struct timespec){0, nanoseconds});
}

/* 'S' while the fork is asleep, and 'Z' once it has ended. */
static char fork_state(void)
{
    char text[1024], *name_end = read_proc("/proc/%d/stat", fork_pid, text, sizeof text) ? strrchr(text, ')') : NULL;
    return name_end ? name_end[2] : 'Z';
}

static void pass_on(int real, const char *bytes, ssize_t length)
{
    while (length && now_ms() < deadline) {
        ssize_t done = send(real, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (done < 0 && errno != EAGAIN)
            return;
        if (done < 0)
            poll(&(struct pollfd){real, POLLOUT, 0}, 1, 1);
        else
            bytes += done, length -= done;
    }
}

/* Reads what the fork has answered. Returns whether there was anything. */
static int collect(void)
{
    static char answer[PIECE];
    word before = state->tally.answered;
    for (struct connection *it = connections; it < connections + connection_count; it++) {
        if (it->has_server_ended)
            continue;
        ssize_t length = recv(it->ours, answer, sizeof answer, MSG_DONTWAIT);
        it->has_server_ended = length == 0 || (length < 0 && errno != EAGAIN);
        state->tally.answered += length > 0 ? length : 0;
        if (is_recording && length > 0)
            pass_on(it->real, answer, length);
        if (is_recording && it->has_server_ended)
            shutdown(it->real, SHUT_WR);
    }
    return state->tally.answered != before;
}

/* Returns 0 if the fork ends instead, or its time does. */
static int await_sleep(void)
{
    for (long pause = SHORTEST_NAP_NS; now_ms() < deadline; pause += pause < LONGEST_NAP_NS ? pause / 2 : 0) {
        char seen = fork_state();
        /* It may have slept only until its answer was read. */
        if (collect())
            continue;
        if (seen == 'S' || seen == 'Z')
            return seen == 'S';
        nap(pause);
    }
    return 0;
}

/* Returns 0 if the step could not be taken as a client would have. `real` is the client's new connection. */
static int take(const struct step *step, int real)
{
    if (step->kind == CONNECT)
        return add_connection(real, step->number);
    if (step->kind == SIGNAL)
        return !kill(fork_pid, step->number);
    int ours = connections[step->number].ours;
    if (step->kind == HANG_UP)
        return shutdown(ours, SHUT_WR), 1;
    ssize_t done = send(ours, sent + step->start, step->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    return done == (ssize_t)step->length || (done < 0 && errno != EAGAIN);
}

/* Returns 0 if the client has done nothing new. A signal comes after all that was sent before it. */
static int next_step(struct step *step, int *real)
{
    static int held_signal;
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGCHLD);
    if (held_signal <= 0)
        held_signal = sigtimedwait(&others, NULL, &(struct timespec){0, 0});
    for (struct connection *it = connections; it < connections + connection_count; it++) {
        if (it->has_client_ended)
            continue;
        ssize_t length = recv(it->real, sent + sent_count, PIECE, MSG_DONTWAIT);
        if (length < 0 && errno == EAGAIN)
            continue;
        it->has_client_ended = length <= 0;
        *step = (struct step){length > 0 ? SEND : HANG_UP, it - connections, sent_count, length > 0 ? length : 0};
        sent_count += step->length;
        return 1;
    }
    for (int file = 0; file < MOST_FILES; file++) {
        if (is_listener(file) && poll(&(struct pollfd){file, POLLIN, 0}, 1, 0) > 0 && (*real = accept(file, NULL, NULL)) >= 0) {
            *step = (struct step){CONNECT, file, 0, 0};
            return 1;
        }
    }
    *step = (struct step){SIGNAL, held_signal, 0, 0};
    held_signal = 0;
    return step->number > 0;
}

static int record_steps(word patience_ms)
{
    while (await_sleep()) {
        if (!is_alone(fork_pid) || step_count == MOST_STEPS || sent_count + PIECE > MOST_BYTES)
            return 0;
        int real = -1;
        for (word since = now_ms(); !next_step(&steps[step_count], &real); nap(LONGEST_NAP_NS / 2)) {
            char seen = fork_state();
            if (collect() || now_ms() >= deadline)
                return 0;
            if (seen == 'Z')
                return 1;
            /* An earlier alteration has silenced the server. The client would wait until it gave up. */
            for (int index = 0; index < connection_count && now_ms() > since + patience_ms; index++)
                shutdown(connections[index].real, SHUT_RDWR);
        }
        if (!take(&steps[step_count++], real))
            return 0;
    }
    return 1;
}

/* Returns once the fork has ended or its time has, and with 0 if the exchange cannot be replayed. */
int record_exchange(int child, word timeout_ms)
{
    int inherited = connection_count;
    fork_pid = child, deadline = now_ms() + timeout_ms, is_recording = 1;
    int is_whole = record_steps(timeout_ms / 4);
    is_recording = 0;
    for (int index = 0; index < connection_count; index++) {
        shutdown(connections[index].real, SHUT_RDWR);
        if (index >= inherited)
            close(connections[index].real);
    }
    return is_whole;
}

void replay_exchange(int child, word timeout_ms)
{
    fork_pid = child, deadline = now_ms() + timeout_ms;
    for (word step = 0; await_sleep() && step < step_count; step++)
        if (!take(&steps[step], -1) && steps[step].kind == CONNECT)
            return;
}
