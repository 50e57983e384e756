/*
 * Runs each case in a process of its own, on one input after another, until it
 * misbehaves or the inputs run out. A first pass stops short of the use, and
 * only shows that the inputs can bring two different values there.
 *
 * For each case, standard input has the number of inputs, the width of each, a
 * number of anchors, and the anchors: the values near which something changes.
 * Standard error gets whatever the sanitizers say, and then the line
 * "verdict CASE WAIT-STATUS INPUT INPUT".
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define JUDGE_DRIVER
#include "driver.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define MOST_ANCHORS 4096
#define DENSE 3100 /* the longest array, times the largest divisor */
#define DENSE_PAIRS 40
#define RANDOM_INPUTS 8000
#define MOST_TOUCHES 100000 /* no array has more than a few hundred elements */
#define LARGEST_BLOCK 4096
#define SECONDS 60

uint64_t judge_input[2];
jmp_buf judge_refusal;

static volatile uint64_t *witness; /* shared with the parent */
static uintptr_t array_start;
static size_t array_size, touches;
static int has_strayed;

static jmp_buf first_pass;
static int is_first_pass = 1, has_value;
static uint64_t last_value;

static uint64_t anchors[MOST_ANCHORS];
static size_t anchor_count;
static void (*run)(void);

static void convict(const char *reason)
{
    fprintf(stderr, "judge: %s\n", reason);
    _exit(1);
}

static void convict_if_strayed(void)
{
    if (has_strayed)
        convict("out of bounds, where the sanitizers do not see it");
}

void judge_value(uint64_t value)
{
    if (!is_first_pass)
        return;
    if (has_value && value != last_value)
        _longjmp(first_pass, 1);
    has_value = 1;
    last_value = value;
    _longjmp(judge_refusal, 1);
}

void judge_enter(const void *array, size_t size)
{
    array_start = (uintptr_t)array;
    array_size = size;
}

/* A large block is refused, as any allocator may do, since filling it would take too long. */
void *judge_allocate(size_t count, size_t size)
{
    size_t total;
    void *block;

    if (__builtin_mul_overflow(count, size, &total) || total > INT32_MAX)
        convict("allocation of 2 GiB or more");
    if (total > LARGEST_BLOCK)
        return NULL;
    block = malloc(total);
    judge_enter(block, total);
    return block;
}

/* A stray access goes ahead, so that the sanitizers have the first word. */
void *judge_touch(const void *at, size_t size)
{
    uintptr_t offset = (uintptr_t)at - array_start;

    convict_if_strayed();
    if (size > 1 << 20) /* ASan would scan the shadow of all of it */
        convict("out of bounds, by more than a megabyte");
    if (++touches > MOST_TOUCHES)
        convict("endless loop");
    has_strayed = offset > array_size || size > array_size - offset;
    return (void *)at;
}

static void try(uint64_t first, uint64_t second)
{
    witness[0] = judge_input[0] = first;
    witness[1] = judge_input[1] = second;
    touches = 0;
    run();
    convict_if_strayed();
}

/* 0, -1, 1, -2, 2 and so on, so that a witness is small if it can be. */
static uint64_t zigzag(uint64_t n)
{
    return n & 1 ? ~(n >> 1) : n >> 1;
}

static uint64_t random_bits(void)
{
    static uint64_t state = 0x9e3779b97f4a7c15;

    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

/* Of any magnitude, or with wild high bits above a likely number. */
static uint64_t random_input(void)
{
    uint64_t bits = random_bits(), shift = random_bits() % 64;

    switch (random_bits() % 4) {
    case 0:
        return zigzag(bits >> shift);
    case 1:
        return (bits << shift) + zigzag(random_bits() % 600);
    case 2:
        return (bits << shift) + anchors[random_bits() % anchor_count];
    default:
        return zigzag(bits % 600);
    }
}

static void try_one_input(int bits)
{
    static const uint64_t wraps[] = {0, 1 << 8, 1 << 16, 1ull << 31, 1ull << 32, 1ull << 63, -(1ull << 32)};

    for (uint64_t n = 0; n < (bits <= 16 ? 1u << bits : 2 * DENSE); n++)
        try(zigzag(n), 0);
    if (bits <= 16)
        return;
    for (size_t wrap = 0; wrap < COUNT(wraps); wrap++)
        for (size_t at = 0; at < anchor_count; at++)
            for (int near = 0; near < 5; near++)
                try(wraps[wrap] + anchors[at] + zigzag(near), 0);
    for (int n = 0; n < RANDOM_INPUTS; n++)
        try(random_input(), 0);
}

static void try_both_orders(uint64_t one, uint64_t other)
{
    try(one, other);
    try(other, one);
}

static void try_two_inputs(int bits)
{
    for (int n = 0; n < (bits == 8 ? 256 : DENSE_PAIRS); n++)
        for (int m = 0; m <= n; m++)
            try_both_orders(zigzag(n), zigzag(m));
    if (bits == 8)
        return;
    for (size_t at = 0; at < anchor_count; at++)
        for (int near = 0; near < 5; near++) {
            uint64_t one = anchors[at] + zigzag(near);

            for (size_t with = 0; with < anchor_count; with++)
                for (int beside = 0; beside < 3; beside++) {
                    uint64_t target = anchors[with] + zigzag(beside);

                    /* The other input, their sum or their product is near an anchor. */
                    try_both_orders(one, target);
                    try_both_orders(one, target - one);
                    if (one)
                        try_both_orders(one, anchors[with] / one + zigzag(beside) + 1);
                }
        }
    for (int n = 0; n < RANDOM_INPUTS; n++) {
        uint64_t first = random_input();

        try(first, random_input());
    }
}

static void try_case(void (*try_all)(int), int bits)
{
    setrlimit(RLIMIT_CPU, &(struct rlimit){SECONDS, SECONDS});
    if (!_setjmp(first_pass)) {
        try_all(bits);
        convict("vacuous");
    }
    is_first_pass = 0;
    try_all(bits);
    _exit(0);
}

static uint64_t read_number(void)
{
    uint64_t number;

    if (scanf("%" SCNu64, &number) != 1)
        exit(2);
    return number;
}

int main(void)
{
    witness = mmap(NULL, sizeof judge_input, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (witness == MAP_FAILED)
        return 2;
    for (const struct judge_case *it = judge_cases; it->run; it++) {
        int inputs = read_number(), widest = 0, status;
        pid_t child;

        for (int at = 0; at < inputs; at++) {
            int bits = read_number();

            widest = bits > widest ? bits : widest;
        }
        if ((anchor_count = read_number()) > MOST_ANCHORS)
            return 2;
        for (size_t at = 0; at < anchor_count; at++)
            anchors[at] = read_number();
        run = it->run;
        if ((child = fork()) == 0)
            try_case(inputs == 1 ? try_one_input : try_two_inputs, widest);
        if (child < 0 || waitpid(child, &status, 0) < 0)
            return 2;
        fprintf(stderr, "verdict %d %d %" PRIu64 " %" PRIu64 "\n", it->number, status, witness[0], witness[1]);
    }
    return 0;
}
