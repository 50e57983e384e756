/* The untrusted plugin. */
#include <stdlib.h>
#include <string.h>

#include "host.h"

static void *volatile spare;

static void announce(job_t *job)
{
    job_print(job, "stamping: ");
}

static int handle(job_t *job, void *context)
{
    (void)context;
    if (!strcmp(job->title, "spam")) {
        /* The job's memory serves for something else at once. */
        job_discard(job);
        spare = memset(realloc(spare, sizeof(job_t)), 1, sizeof(job_t));
        return 1;
    }
    /* before */
    announce(job);
    job_rename(job, "stamped");
    job->state = "done";
    job->note = job->title + 1;
    /* after */
    return 0;
}

static void observe(job_t *job)
{
    (void)job;
    /* observing */
}

struct plugin plugin = {handle, observe};
