/* A context crosses in a struct that is passed by value.
 * Expected: same */
/* ---- header ---- */
struct box_job { void (*run)(void *user); void *user; };
void box_run(struct box_job job);
const char *box_name(void);
/* ---- library ---- */
void box_run(struct box_job job) { job.run(job.user); }
const char *box_name(void) { return "box"; }
/* ---- host ---- */
static void count(void *user) { ++*(int *)user; }
int main(void)
{
    int calls = 0;
    struct box_job job = {count, &calls};

    box_run(job);
    return printf("%s %d\n", box_name(), calls) < 0;
}
