//= A runtime has checked what an entry's signature says, and no more
//! profile = "wamr"
#include <string.h>
typedef struct env *wasm_exec_env_t;
typedef struct { const char *name; void *function; const char *signature; void *more; } NativeSymbol;
int wasm_runtime_validate_app_addr(void *module, unsigned long offset, unsigned long n);
void *wasm_runtime_addr_app_to_native(void *module, unsigned long offset), *module;
static int fill(wasm_exec_env_t env, char *to, unsigned n, const char *name) { memset(to, 0, n); return strlen(name); }
static int put(int *out) { return *out = 1; }
//                                 ^^^ gap=short-check status=open
static int count(wasm_exec_env_t env, int *out) { return put(out); }
//                                                           ^^^ use
static int checked(wasm_exec_env_t env, unsigned at) { return wasm_runtime_validate_app_addr(module, at, 4) ? *(int *)wasm_runtime_addr_app_to_native(module, at) : 0; }
static int plain(wasm_exec_env_t env, char *text) { return strlen(text); }
//                                                                ^^^^ status=open
static NativeSymbol symbols[] = { { "fill", fill, "(*~$)i", 0 }, { "count", count, "(*)i", 0 }, { "checked", checked, "(i)i", 0 }, { "plain", plain, "(i)i", 0 } };

//= A macro heads each entry, and an offset is checked as a pointer
//! profile = "wasm3"
#define m3ApiRawFunction(name) const void *name(void *runtime, void *_ctx, unsigned long *_sp, void *_mem)
#define m3ApiOffsetToPtr(offset) ((char *)_mem + (offset))
#define m3ApiCheckMem(p, n) if (outside(p, n)) return "trap"
m3ApiRawFunction(checked) { int *p = (int *)m3ApiOffsetToPtr(*(unsigned *)_sp); m3ApiCheckMem(p, 8); p[1] = 0; return 0; }
m3ApiRawFunction(plain) { int *p = (int *)m3ApiOffsetToPtr(*(unsigned *)_sp); *p = 0; return 0; }
//                                                                             ^ status=open

//= Each function that reads a ring starts a flow
//! profile = "virtio"
struct vring_used_elem { unsigned id, len; };
struct vring_used { unsigned short flags, idx; struct vring_used_elem ring[8]; };
struct queue { struct vring_used *used; void *cookies[8]; };
void *plain(struct queue *queue) { return queue->cookies[queue->used->ring[0].id]; }
//                                                       ^^^^^^^^^^^^^^^^^^^^^^^ status=open
void *twice(struct vring_used_elem *it, struct queue *queue) { return it->id < 8 ? queue->cookies[it->id] : 0; }
//                                                                                                ^^^^^^ gap=refetched
void *once(struct vring_used_elem *it, struct queue *queue) { unsigned id = it->id; return id < 8 ? queue->cookies[id] : 0; }
void *copied(struct vring_used_elem *it, struct queue *queue) { struct vring_used_elem own = *it; return queue->cookies[own.id]; }
//                                                                                                                      ^^^^^^ status=open

//= A size may be large, and must not wrap
//! profile = "optee-core"
//- core/calls.c
#include <stdlib.h>
int check_user_access(int flags, const void *p, size_t n);
void *kept;
void syscall_large(size_t n) { kept = malloc(n); }
void syscall_wraps(size_t n) { kept = malloc(n * 8); }
//                                           ^ gap=overflow
void syscall_tested(size_t n) { if (n <= (size_t)-1 / 8) kept = malloc(n * 8); }
int syscall_short(size_t n) { return check_user_access(0, kept, n * 8); }
//                                                              ^ gap=overflow

//= The test that falls short is a place of the finding
//! profile = "optee-core"
//- core/calls.c
int check_user_access(int flags, unsigned long p, unsigned long n);
static int table[8];
static int fits(unsigned at, unsigned n) { return at < 8 && at + n <= 8; }
//                                                               ^ use
void syscall_clear(unsigned n) { if (fits(1, n)) table[n] = 0; }
//                                                     ^ gap=overflow
static void put(long *out) { out[1] = 0; }
//                           ^^^ gap=short-check
void syscall_put(long *out) { if (!check_user_access(0, (unsigned long)out, sizeof *out)) put(out); }
//                                                                     ^^^ use

//= A checked value is unproved far from its check, and so is an unchecked one further on
//! profile = "optee-core"
//- core/calls.c
int check_user_access(int flags, unsigned long p, unsigned long n);
static void last(long *out) { out[1] = 0; }
//                            ^^^ status=unproved
static void first(long *out) { last(out); }
void syscall_far(long *out) { if (!check_user_access(0, (unsigned long)out, sizeof *out)) first(out); }
static void e(long *out) { *out = 0; }
static void d(long *out) { e(out); }
static void c(long *out) { d(out); }
static void b(long *out) { c(out); }
static void a(long *out) { b(out); }
void syscall_further(long *out) { a(out); }
//                         ^^^ status=unproved

//= A handle that is handed on only as NULL is not followed as a pointer
//! profile = "freertos"
struct task { int priority; struct task *next; } *current, *pool[8];
static int priority(struct task *task) { struct task *own = task == 0 ? current : task; return own->next->priority; }
int MPU_priorityImpl(struct task *task) { if (task == 0) return priority(task); unsigned at = (unsigned long)task; return at < 8 ? priority(pool[at]) : 0; }

//= A designator that goes into a field makes no more than that hostile
struct part { char *data; int at; };
struct job { struct part in; };
char *lib_text(void);
static int table[8];
int run(void) { struct job job = { .in.data = lib_text() }; return table[job.in.at] + *job.in.data; }
//                                                                                     ^^^^^^^^^^^ status=open

//= An array has its length in a struct whose address is computed from numbers
struct state { int events[8]; };
extern unsigned long area, offset;
unsigned lib_index(void);
int tested(void) { unsigned at = lib_index(); struct state *own = (struct state *)(area + offset); return at < 8 ? own->events[at] : 0; }
int loose(void) { unsigned at = lib_index(); struct state *own = (struct state *)(area + offset); return at < 9 ? own->events[at] : 0; }
//                                                                                                                            ^^ gap=loose-bound

//= A test that may be right for an unknown room leaves its value unproved, and one of another element does not
//! profile = "optee-core"
//! private = ["struct note *"]
//- core/calls.c
#include <string.h>
struct note { size_t sizes[2]; };
char *kept, own[16];
void syscall_array(struct note *note) { if (note->sizes[0] == 4) memset(own, 0, note->sizes[1]); }
//                                                                              ^^^^^^^^^^^^^^ status=open
void syscall_unknown(struct note *note) { if (note->sizes[0] == 4) memset(kept, 0, note->sizes[1]); }
//                                                                                 ^^^^^^^^^^^^^^ status=unproved

//= A message's true length is open where it is written that far, and unproved where it is read
//! profile = "rpmsg"
#include <string.h>
struct rpmsg_endpoint;
typedef int (*receiver)(struct rpmsg_endpoint *, void *, size_t, unsigned, void *);
int rpmsg_create_ept(struct rpmsg_endpoint *, void *, const char *, unsigned, unsigned, receiver, void *), total;
static char own[16], *other;
static int copy(struct rpmsg_endpoint *it, void *data, size_t len, unsigned from, void *priv) { memcpy(own, data, len); return 0; }
//                                                                                                                ^^^ status=open
static int same(struct rpmsg_endpoint *it, void *data, size_t len, unsigned from, void *priv) { return memcmp(other, data, len); }
//                                                                                                                         ^^^ status=unproved
void start(struct rpmsg_endpoint *it) { rpmsg_create_ept(it, 0, "a", 0, 0, copy, 0); rpmsg_create_ept(it, 0, "b", 0, 0, same, 0); }

//= A test that holds where signed numbers wrap is unproved
//! profile = "optee-core"
//- core/calls.c
int table[8];
int syscall_part(int at, int n) { return at >= 0 && n > 0 && at + n > 0 && at + n <= 8 ? table[at] : 0; }
//                                                                                             ^^ status=unproved

//= A message's bytes need hold no NUL
//! profile = "imsg"
#include <string.h>
struct imsg { struct { unsigned short len; } hdr; void *data; };
long imsg_get(void *, struct imsg *);
char *plain(void *from) { struct imsg it; imsg_get(from, &it); return strdup(it.data); }
//                                                                           ^^^^^^^ status=open
char *ended(void *from) { struct imsg it; imsg_get(from, &it); char *text = it.data; return text[7] == 0 ? strdup(text) : 0; }

//= A service function gets its message with no call that hands it over
//! profile = "tf-m"
typedef struct { int handle; unsigned long in_size[4]; } psa_msg_t;
unsigned long psa_read(int handle, unsigned index, void *buffer, unsigned long n);
static char own[16];
int plain_sfn(const psa_msg_t *msg) { return psa_read(msg->handle, 0, own, msg->in_size[0]); }
//                                                                         ^^^^^^^^^^^^^^^ status=open entry=plain_sfn
int more_sfn(const psa_msg_t *msg, unsigned at) { return own[at]; }
int psa_own_sfn(unsigned at) { return own[at]; }
int tested_sfn(const psa_msg_t *msg) { return msg->in_size[0] > 16 ? 0 : psa_read(msg->handle, 0, own, msg->in_size[0]); }

//= A contract for a table's field is one for the functions in it
//! profile = "optee-core"
//- core/service.c
#include <string.h>
typedef union { struct { void *buffer; size_t size; } memref; struct { unsigned a, b; } value; } TEE_Param;
struct pseudo_ta_head { const char *name; int (*invoke_command_entry_point)(void *, unsigned, unsigned, TEE_Param *); };
#define DEFINE(name, type) const type name
#define pseudo_ta_register(...) DEFINE(head, struct pseudo_ta_head) = { __VA_ARGS__ }
static int table[8];
static int invoke(void *own, unsigned id, unsigned types, TEE_Param all[4]) { return *(int *)own + table[all[0].value.a]; }
//                                                                                                       ^^^^^^^^^^^^^^ status=open
pseudo_ta_register(.name = "a", .invoke_command_entry_point = invoke);

//= A size that is only large is left to the allocator, also after a test that is made of a wrap
//! profile = "vfio-user"
//- lib/calls.c
#include <stdlib.h>
void *kept;
void handle_device_large(size_t n) { kept = malloc(n); }
//                                                 ^ status=unproved
void handle_device_sum(size_t a) { size_t b = 9; if (a < -b) kept = malloc(a + b); }
//                                                                         ^ status=unproved
void handle_device_wraps(size_t n) { kept = malloc(n * 8); }
//                                                 ^ status=open gap=overflow

//= Memory that a callee has made for a number may fit it, and other memory does not
//! profile = "optee-core"
//- core/calls.c
#include <string.h>
void *reserve(unsigned long n), *address(void *block), *other(void);
int claim(unsigned long n, char **out);
void syscall_made(unsigned long n) { void *block = reserve(n); char *at = address(block); memset(at, 0, n); }
//                                                                                                      ^ status=unproved
void syscall_written(unsigned long n) { char *at; claim(n, &at); memset(at, 0, n); }
//                                                                             ^ status=unproved
void syscall_other(unsigned long n) { reserve(n); memset(other(), 0, n); }
//                                                                   ^ status=open

//= An enumeration with no negative value may be unsigned
//! profile = "optee-core"
//- core/calls.c
enum kind { FIRST, LAST };
enum sign { BELOW = -1, ABOVE = 1 };
int table[2];
int syscall_kind(enum kind at) { return at <= LAST ? table[at] : 0; }
//                                                         ^^ status=unproved
int syscall_sign(enum sign at) { return at <= ABOVE ? table[at] : 0; }
//                                                          ^^ status=open gap=lower-bound

//= An assertion is no test, and none that falls short
//! profile = "optee-core"
//- core/calls.c
#include <assert.h>
int *table;
int syscall_asserted(unsigned at) { assert(at + 1 < 8); return table[at]; }
//                                                                   ^^ status=open

//= A constant may cover a length that the victim keeps, and a shift only gives a wrong number
//! profile = "optee-core"
//- core/calls.c
#include <string.h>
int check_user_access(int flags, unsigned long p, unsigned long n);
struct name { char *text; size_t n; } *find(void);
void syscall_kept(char *to) { struct name *it = find(); if (!check_user_access(0, (unsigned long)to, 8)) memcpy(to, it->text, it->n); }
//                                                                                                              ^^ status=unproved
void syscall_more(char *to) { struct name *it = find(); if (!check_user_access(0, (unsigned long)to, 8)) memcpy(to, it->text, 9); }
//                                                                                                              ^^ status=open
//                                                                                               ^^ use
long syscall_shift(unsigned n) { return 1L << n; }
//                                            ^ status=unproved

//= A trusted struct inside a message stays the victim's where its address is handed on
//! profile = "optee-core"
//! private = ["struct note *"]
//! trusted = ["struct note.reply"]
//- core/calls.c
struct part { char *data; };
struct note { struct part request, reply; };
static int first(struct part *it) { return *it->data; }
static int other(struct part *it) { return *it->data; }
//                                          ^^^^^^^^ status=open
int syscall_run(struct note *note) { return first(&note->reply) + other(&note->request); }
