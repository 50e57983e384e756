/* A trusted plugin, which changes what the other may not. */
#include "host.h"

static struct queue urgent = {"urgent"};

static int handle(job_t *job, void *context)
{
    (void)context;
    job->queue = &urgent;
    return 0;
}

static void observe(job_t *job)
{
    job->queue->name = job->queue->name[0] == 'u' ? "seen" : "urgent";
}

struct plugin plugin = {handle, observe};
