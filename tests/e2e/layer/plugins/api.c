#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host.h"

void job_rename(job_t *job, const char *title)
{
    free(job->title);
    job->title = strcpy(malloc(strlen(title) + 1), title);
}

void job_print(const job_t *job, const char *prefix)
{
    printf("%s%s in %s is %s\n", prefix, job->title, job->queue->name, job->state);
}

static void release(void *block)
{
    free(block);
}

void job_discard(job_t *job)
{
    release(job->title);
    release(job);
}

void job_unqueue(job_t *job)
{
    release(job->queue);
}
