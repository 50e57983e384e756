/* A host that lends its jobs to plugins. */
#ifndef HOST_H
#define HOST_H

struct queue {
    const char *name;
};

typedef struct job {
    struct queue *queue;
    struct job *next;
    char *title;
    const char *state, *note;
} job_t;

struct plugin {
    int (*handle)(job_t *job, void *context);
    void (*observe)(job_t *job);
};

void job_rename(job_t *job, const char *title);
void job_print(const job_t *job, const char *prefix);
void job_discard(job_t *job);
void job_unqueue(job_t *job);

/* The platform's way to run a list of hooks. */
#define ON_CALL(name, arguments)
#define ON_RETURN(name)
#define IMPLEMENT_HOOK(name, parameters, arguments) \
    static void run_##name parameters               \
    {                                               \
        int n;                                      \
        for (n = 0; n < count; n++) {               \
            ON_CALL(name, arguments);               \
            observers[n] arguments;                 \
            ON_RETURN(name);                        \
        }                                           \
    }

#endif
