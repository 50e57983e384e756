//! What a program with threads, signals and children needs of the runtime.

use super::{Subject, assert_says};

const LIBRARY: &str = r#"#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Opens a file, at once or in a child that waits for a byte. Or it calls back. */
int lib_do(const char *path, int gate, int (*callback)(void))
{
    int file;
    if (callback)
        return callback();
    if (gate >= 0 && (file = fork()) != 0)
        return file;
    if (gate >= 0)
        _exit(read(gate, &file, 1) != 1 || open(path, O_RDONLY) < 0);
    return (file = open(path, O_RDONLY)) >= 0 && close(file) == 0;
}
"#;

const APP: &str = r#"#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int lib_do(const char *path, int gate, int (*callback)(void));

static const char *path;
static volatile sig_atomic_t handled;
static pthread_barrier_t meeting;

static int is_free(void) { return open("secret", O_RDONLY) >= 0; }
static void on_signal(int signal) { handled = signal && is_free(); }
static int meet(void) { pthread_barrier_wait(&meeting); pthread_barrier_wait(&meeting); return 0; }
static int again(void) { return lib_do(path, -1, NULL); }
static int has_failed(int child) { int status; return waitpid(child, &status, 0) < 0 || status != 0; }

static void *bystander(void *result)
{
    pthread_barrier_wait(&meeting);
    *(int *)result = is_free();
    pthread_barrier_wait(&meeting);
    return NULL;
}

static void *caller(void *count)
{
    for (int round = 0; round < 200; round++)
        *(int *)count += lib_do("public", -1, NULL);
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t threads[2];
    int results[2] = {0, 0}, gate[2], child;
    sigset_t one;
    path = arguments[count - 1];

    errno = 0;
    results[0] = lib_do(path, -1, NULL);
    printf("opened %d, refused %d\n", results[0], errno == EACCES);
    printf("nested %d\n", lib_do(NULL, -1, again));

    pthread_barrier_init(&meeting, NULL, 2);
    pthread_create(threads, NULL, bystander, results);
    lib_do(NULL, -1, meet);
    pthread_join(threads[0], NULL);
    printf("bystander %d\n", results[0]);

    results[0] = 0;
    for (int at = 0; at < 2; at++)
        pthread_create(threads + at, NULL, caller, results + at);
    for (int at = 0; at < 2; at++)
        pthread_join(threads[at], NULL);
    printf("callers %d\n", results[0] + results[1]);

    /* The kernel gives this to any thread that does not block it. */
    signal(SIGUSR1, on_signal);
    sigemptyset(&one);
    sigaddset(&one, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    kill(getpid(), SIGUSR1);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    printf("handler %d\n", handled);
    printf("same user %d\n", setuid(getuid()) == 0);

    fflush(stdout);
    if ((child = fork()) == 0)
        _exit(!lib_do(path, -1, NULL));
    printf("fork opened %d\n", !has_failed(child));

    child = pipe(gate) ? -1 : lib_do(path, gate[0], NULL);
    printf("late child opened %d\n", write(gate[1], "", 1) == 1 && !has_failed(child));
    return 0;
}
"#;

#[test]
fn other_threads_handlers_forks_and_late_children_go_on_as_before() {
    let subject = Subject::of(APP, LIBRARY, "./app public");
    subject.project.write("public", "");
    subject.project.write("secret", "");
    assert_says(&subject.contain(&["--around", "lib_do"]), "workload `./app public`: unchanged");
    subject.make("gcc", "-O2");
    for (file, opened) in [("public", 1), ("secret", 0)] {
        let expected = format!(
            "opened {opened}, refused {}\nnested {opened}\nbystander 1\ncallers 400\nhandler 1\nsame user 1\n\
             fork opened {opened}\nlate child opened {opened}\n",
            1 - opened
        );
        let ran = subject.run("./app", &[file]);
        assert_eq!(ran.stdout, expected, "{ran:?}");
        assert_eq!(ran.stderr.matches("lib_do: denied read").count(), 4 * (1 - opened), "{ran:?}");
    }
}
