/* Another thread gets a changed stack loan back.
 * Expected: same */
/* ---- header ---- */
void box_set(const char *name);
const char *box_get(void);
/* ---- library ---- */
static const char *kept;
void box_set(const char *name) { kept = name; }
const char *box_get(void) { return kept; }
/* ---- host ---- */
#include <pthread.h>
static void *show(void *unused) { puts(box_get()); return NULL; }
int main(void)
{
    char name[32] = "a";
    pthread_t thread;

    box_set(name);
    strcpy(name, "changed");
    pthread_create(&thread, NULL, show, NULL);
    return pthread_join(thread, NULL);
}
