#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "host.h"

static void (*observers[2])(job_t *job);
static int count;

IMPLEMENT_HOOK(observe, (job_t *job), (job))

static void work(struct plugin **plugins, const char *title)
{
    static struct queue queue = {"inbox"};
    job_t *job = calloc(1, sizeof *job);
    int n;

    /* Nothing follows this pointer, so it may hold anything. */
    job->next = (job_t *)-1;
    job->queue = &queue, job->state = "new";
    job_rename(job, title);
    for (n = 0; n < count; n++)
        plugins[n]->handle(job, getenv("CONTEXT"));
    job_print(job, "handled: ");
    run_observe(job);
    job_print(job, "observed: ");
    job_discard(job);
}

int main(int argc, char **argv)
{
    struct plugin *plugins[2];
    void *binaries[2];
    int round;

    /* In the second round, each plugin is loaded where the other one was. */
    for (round = 0; round < 2 && argc == 3; round++) {
        for (count = 0; count < 2; count++) {
            binaries[count] = dlopen(argv[1 + (count + round) % 2], RTLD_NOW);
            plugins[count] = dlsym(binaries[count], "plugin");
            observers[count] = plugins[count]->observe;
        }
        work(plugins, round ? "second" : "first");
        while (count > 0)
            dlclose(binaries[--count]);
    }
    return 0;
}
