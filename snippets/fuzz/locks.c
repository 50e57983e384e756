/* Counts the locks that each thread holds, to see whether a refusal leaves one held. */
#include "shim.h"

#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

static __thread __attribute__((tls_model("initial-exec"))) int held, is_followed;

static void count(int change)
{
    held += change;
    if (is_followed)
        state->tally.held_locks = held;
}

/* From now on this thread's count is the run's. */
void follow_locks(void)
{
    is_followed = 1;
    count(0);
}

/* A program that gives up where it stands has no more use for its locks. */
void forget_locks(void)
{
    count(-held);
    is_followed = 0;
}

#define COUNTED(name, parameters, arguments) \
    EXPORTED int name parameters \
    { \
        static __typeof__(name) *real; \
        if (!real) \
            real = dlsym(RTLD_NEXT, #name); \
        int error = real arguments; \
        count(!error); \
        return error; \
    }
#define TRY(name, type) COUNTED(name, (type *lock), (lock))
/* These can crash or hang on a corrupt lock. They end in a jump, so that the stack shows no frame of the shim's. */
#define LOCK(name, type, change) \
    EXPORTED int name(type *lock) \
    { \
        static __typeof__(name) *real; \
        if (!real) \
            real = dlsym(RTLD_NEXT, #name); \
        count(change); \
        return real(lock); \
    }
#define TIMED(name, type) COUNTED(name, (type *lock, const struct timespec *time), (lock, time))

LOCK(pthread_mutex_lock, pthread_mutex_t, 1)
TRY(pthread_mutex_trylock, pthread_mutex_t)
TIMED(pthread_mutex_timedlock, pthread_mutex_t)
LOCK(pthread_mutex_unlock, pthread_mutex_t, -1)
LOCK(pthread_rwlock_rdlock, pthread_rwlock_t, 1)
TRY(pthread_rwlock_tryrdlock, pthread_rwlock_t)
LOCK(pthread_rwlock_wrlock, pthread_rwlock_t, 1)
TRY(pthread_rwlock_trywrlock, pthread_rwlock_t)
LOCK(pthread_rwlock_unlock, pthread_rwlock_t, -1)
LOCK(pthread_spin_lock, pthread_spinlock_t, 1)
TRY(pthread_spin_trylock, pthread_spinlock_t)
LOCK(pthread_spin_unlock, pthread_spinlock_t, -1)
LOCK(sem_wait, sem_t, 1)
TRY(sem_trywait, sem_t)
TIMED(sem_timedwait, sem_t)
LOCK(sem_post, sem_t, -1)

/* The C library's own call, once `main` has returned, does not come here. */
EXPORTED void exit(int status)
{
    forget_locks();
    ((void (*)(int))dlsym(RTLD_NEXT, "exit"))(status);
    __builtin_unreachable();
}
