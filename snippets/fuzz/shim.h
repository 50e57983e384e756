/* The shim is preloaded into each process of a workload. In those that civguard's flags have reached, it diverts
   the interface's functions, records each crossing and plays the attacker. It is not instrumented itself. */
#ifndef CIVGUARD_SHIM_H
#define CIVGUARD_SHIM_H

#include "protocol.h"

#include <stddef.h>

/* No file or command has this name. As a host, it is on the loopback network, and needs no name server. */
#define DECOY "127.67.86.71"
#define DECOY_ADDRESS 0x4756437f
#define PAGE 4096UL
#define MOST_FILES 128
#define JUMP_BYTES 13
#define LONG_TEXT (1 << 17)
#define EXPORTED __attribute__((visibility("default")))
#define NEXT(counter) __atomic_fetch_add(&(counter), 1, __ATOMIC_SEQ_CST)

/* thunk.S knows the layout of these two. */
struct hook {
    void (*thunk)(void);
    word real, stack_words, id, side, last_result;
};

struct call {
    /* Six arguments, the two halves of the result, and the caller's rax and r10. */
    word registers[10];
    struct hook *hook;
    /* The arguments on the stack. The return address lies just before them. */
    word *stack;
    char vectors[10][16];
};

/* Where some code is. */
struct place {
    word side, caller, module, offset;
};

extern struct state *state;
/* Of the process that loaded the shim, as opposed to its forks. */
extern int first_pid;
EXPORTED void *__asan_region_is_poisoned(void *start, size_t size) __attribute__((weak));
EXPORTED void __sanitizer_set_death_callback(void (*callback)(void)) __attribute__((weak));

void thunk(void);
void invoke(struct call *call);
int cross(struct call *call);
struct place place_of(word address);
word global_address(word root);

void park(void);
int is_alone(int process);

int read_proc(const char *pattern, int number, char *text, size_t size);
int note_descriptors(void);
int is_listener(int file);
int is_connection(int file);
int dial(int listener);
int make_stand_ins(void);
void adopt_stand_ins(void);
void close_stand_ins(int (*is_meant)(int file));

int add_connection(int real, int listener);
void close_connections(void);
int record_exchange(int child, word timeout_ms);
void replay_exchange(int child, word timeout_ms);

struct dl_phdr_info;
void hook_new_modules(void);
int unlock(const struct dl_phdr_info *module, int extra);
void write_jump(word at, const void *target);
void *real_dlopen(const char *path, int flags, word caller);
void *call_returning_by(const char *path, int flags, void *(*function)(const char *, int), word ret);

word first_poisoned(word address, word size);
int is_readable(word address, word size);
int is_writable(word address, word size);
word extent(word address, word most);
word load(word address, word size);
void store(word address, word size, word value);
word hostile_value(const struct action *action, const struct call *call);

word copy(word to, word from, word length);
word letters(word start, word length);
word honest_bytes(const struct action *action);
word give_to_attacker(word start, word size, int can_write);
int answer_for_attacker(struct call *call);

word new_pages(word size);
void allocate_canaries(void);
word canary_value(const struct action *action, const struct call *call);
word canary_near(word code, int is_code);

void note_instance(const struct call *call);
word behind_offset(word offset);
word offset_value(const struct action *action);

void note_arguments(const struct call *call);
void act(struct action *action, struct call *call);
void hand_to_attacker(struct call *call, enum phase phase);
void hand_to_victim(struct call *call, enum phase phase);

const char *plant_decoy(void);
void look_for_decoy(const char *function, const char *text, void *caller);

void end_workload(void);
void note_crash(word fault);
void await_crashes(void);

void follow_locks(void);
void forget_locks(void);
void note_scan(const struct call *call, struct place from);
word id_of(const char *function);

void catch_faults(void);
void watch(struct action *action, word address);
void watch_terminator(word address);
void stop_watching(void);
void pause_watching(void);
void resume_watching(word scanned);

#endif
