/* The untrusted plugin. */
#include <stdlib.h>
#include <string.h>

#include "host.h"

static void announce(job_t *job)
{
    job_print(job, "stamping: ");
}

static int handle(job_t *job, void *context)
{
    (void)context;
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
