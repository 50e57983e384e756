/* A callback calls the library through a pointer, and that calls back with the same struct.
 * Expected: same */
/* ---- header ---- */
struct box_log { int count; };
struct box_job { struct box_log *log; void (*step)(struct box_job *), (*warn)(struct box_job *), (*show)(struct box_job *); };
void box_run(struct box_job *job);
/* ---- library ---- */
static void warn(struct box_job *job) { job->show(job); puts("shown"); }
void box_run(struct box_job *job) { job->warn = warn; job->step(job); }
/* ---- host ---- */
static void show(struct box_job *job) { printf("%d\n", job->log->count); }
static void step(struct box_job *job) { job->warn(job); }
int main(void)
{
    struct box_log log = {7};
    struct box_job job = {0};

    job.log = &log, job.step = step, job.show = show;
    box_run(&job);
    return 0;
}
