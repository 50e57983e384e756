/* What the judge's copy of the cases is compiled with, after their own headers. */
#include <setjmp.h>
#include <stddef.h>
#include <stdint.h>

struct judge_case {
    int number;
    void (*run)(void);
};

extern const struct judge_case judge_cases[];
extern uint64_t judge_input[2];
extern jmp_buf judge_refusal;

void judge_value(uint64_t value);
void judge_enter(const void *array, size_t size);
void *judge_allocate(size_t count, size_t size);
void *judge_touch(const void *at, size_t size);

#ifndef JUDGE_DRIVER
/* ASan misses an access that jumps over a red zone or stays inside a struct, so
 * each one is also compared with the bounds of the case's only array. */
#define judge_array(array, length) judge_enter(array, (length) * sizeof *(array))
#define judge_access(place) (*(__typeof__(&(place)))judge_touch(&(place), sizeof(place)))
#define judge_pointer(pointer) judge_touch(pointer, 0)
#define judge_bytes(pointer, size) judge_touch(pointer, size)
#define malloc(size) judge_allocate(1, size)
#define calloc(count, size) judge_allocate(count, size)

/* To stop the program is a proper way to refuse a value. */
#define JUDGE_RUN(statement) if (!_setjmp(judge_refusal)) { statement }
#define abort() _longjmp(judge_refusal, 1)
#define exit(status) abort()
#define fputs(text, stream) (void)0

/* UBSan sees into the real ones only since Clang 18. */
static inline int judge_abs(int n) { return n < 0 ? -n : n; }
static inline long judge_labs(long n) { return n < 0 ? -n : n; }
#define abs judge_abs
#define labs judge_labs
#endif
