/* The host forks while another thread is in and out of the tracker.
 * Expected: same */
/* ---- header ---- */
char *box_take(void);
/* ---- library ---- */
char *box_take(void) { return strdup("taken"); }
/* ---- host ---- */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static void take(void) { char *text = box_take(); if (strlen(text) != 5) abort(); free(text); }
static void *spin(void *unused) { for (;;) take(); }
int main(void)
{
    pthread_t thread;
    int status = 0;

    pthread_create(&thread, NULL, spin, NULL);
    for (int turn = 0; turn < 100 && !status; turn++) {
        if (!fork())
            alarm(20), take(), _exit(0);
        wait(&status);
    }
    _exit(status != 0);
}
