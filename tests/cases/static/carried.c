//= A check that is asked for reading proves no write
//! profile = "optee-core"
//- core/calls.c
#define TEE_MEMORY_ACCESS_READ 1
#define TEE_MEMORY_ACCESS_WRITE ((unsigned)1 << 1)
#define TEE_MEMORY_ACCESS_ANY_OWNER 4
int check_user_access(unsigned flags, const void *p, unsigned long n), vm_check_access_rights(void *context, unsigned flags, void *p, unsigned long n);
static int may(unsigned flags, int *p) { return !check_user_access(flags | TEE_MEMORY_ACCESS_ANY_OWNER, p, 4); }
int syscall_read(int *p) { return check_user_access(TEE_MEMORY_ACCESS_READ, p, 4) ? 0 : *p; }
void syscall_write(int *p) { if (!check_user_access(TEE_MEMORY_ACCESS_READ | TEE_MEMORY_ACCESS_WRITE, p, 4)) *p = 0; }
void syscall_wrong(int *p) { if (!check_user_access(TEE_MEMORY_ACCESS_READ, p, 4)) *p = 0; }
//                                                                                  ^ gap=wrong-check
void syscall_contract(int *p) { if (!vm_check_access_rights(0, TEE_MEMORY_ACCESS_READ, p, 4)) *p = 0; }
//                                                                                             ^ gap=wrong-check
void syscall_helped(int *p) { if (may(TEE_MEMORY_ACCESS_WRITE, p)) *p = 0; }
void syscall_misled(int *p) { if (may(TEE_MEMORY_ACCESS_READ, p)) *p = 0; }
//                                                                 ^ gap=wrong-check
void syscall_chosen(int *p, unsigned flags) { if (may(flags, p)) *p = 0; }
//                                                                ^ gap=wrong-check

//= The flags can be enumerators, or a truth value
//! profile = "opensbi"
//! interface = ["call_*"]
//- lib/calls.c
enum { SBI_DOMAIN_READ = 1, SBI_DOMAIN_WRITE = 2 };
int sbi_domain_check_addr_range(void *domain, unsigned long at, unsigned long n, int mode, int access);
void call_write(unsigned long at) { if (sbi_domain_check_addr_range(0, at, 4, 1, SBI_DOMAIN_WRITE)) *(int *)at = 0; }
void call_wrong(unsigned long at) { if (sbi_domain_check_addr_range(0, at, 4, 1, SBI_DOMAIN_READ)) *(int *)at = 0; }
//                                                                                                         ^^ gap=wrong-check

//= A macro's flag tells reading from writing
//! profile = "zephyr"
int K_SYSCALL_MEMORY(void *p, unsigned long n, int is_written);
void z_vrfy_write(int *p) { if (!K_SYSCALL_MEMORY(p, 4, 1)) *p = 0; }
void z_vrfy_wrong(int *p) { if (!K_SYSCALL_MEMORY(p, 4, 0)) *p = 0; }
//                                                           ^ gap=wrong-check

//= What a checked copy brings in stays hostile, whatever holds it
//! profile = "optee-core"
//- core/calls.c
#include <stdlib.h>
#include <string.h>
int copy_from_user(void *to, const void *from, size_t n), copy_to_user(void *to, const void *from, size_t n);
struct request { unsigned at; char name[8]; };
static int table[8];
static int get(void *to, const void *from, size_t n) { return copy_from_user(to, from, n); }
static int duplicate(const void *from, size_t n, void **out) { void *own = malloc(n); if (copy_from_user(own, from, n)) return -1; *out = own; return 0; }
int syscall_helped(void *p) { struct request own; return get(&own, p, sizeof own) ? 0 : table[own.at]; }
//                                                                                            ^^^^^^ status=open
int syscall_tested(void *p) { struct request own; return get(&own, p, sizeof own) || own.at >= 8 ? 0 : table[own.at]; }
int syscall_number(void *p) { unsigned at; return get(&at, p, sizeof at) ? 0 : table[at]; }
//                                                                                   ^^ status=open
int syscall_block(void *p) { struct request *own; return duplicate(p, sizeof *own, (void **)&own) ? 0 : table[own->at]; }
//                                                                                                            ^^^^^^^ status=open
int syscall_bytes(void *p) { char own[16]; return copy_from_user(own, p, 16) ? 0 : table[((struct request *)own)->at]; }
//                                                                                       ^^^^^^^^^^^^^^^^^^^^^^^^^^^ status=open
int syscall_text(char *p) { char own[16]; return copy_from_user(own, p, 16) ? 0 : strlen(own); }
//                                                                                       ^^^ status=open
int syscall_ended(char *p) { char own[16]; if (copy_from_user(own, p, 16)) return 0; own[15] = 0; return strlen(own); }
int syscall_offset(unsigned long p) { unsigned at; return copy_from_user(&at, (void *)(p + 4), 4) ? 0 : table[at]; }
//                                                                                                            ^^ status=open
int syscall_leak(void *p) { struct request own; own.at = 0; return copy_to_user(p, &own, sizeof own); }
//                                                                                 ^^^^ gap=uninitialized

//= Bytes that are copied and then cast are followed
#include <string.h>
struct header { unsigned at; };
void lib_read(char *to);
static int table[8];
int run(void) { char got[16], own[16]; lib_read(got); memcpy(own, got, 16); return table[((struct header *)own)->at]; }
//                                                                                       ^^^^^^^^^^^^^^^^^^^^^^^^^^

//= What one entry stores, another relies on
//! profile = "optee-core"
//- core/calls.c
static int table[8];
static unsigned limit, fitting, chosen, used;
void syscall_limit(unsigned n) { limit = n; }
int syscall_below(unsigned at) { return at < limit ? table[at] : 0; }
//                                           ^^^^^
void syscall_fit(unsigned n) { if (n <= 8) fitting = n; }
int syscall_within(unsigned at) { if (at >= fitting) return 0; return table[at]; }
int syscall_choose(unsigned at) { chosen = at; return chosen < 8 ? 0 : -1; }
int syscall_chosen(void) { return table[chosen]; }
//                                      ^^^^^^
void syscall_add(unsigned n) { if (n < 4) used += n; }
int syscall_last(void) { return table[used]; }
//                                    ^^^^

//= A ring is followed under any type, and can be written again
//! profile = "virtio"
#include <string.h>
struct vring_used_elem { unsigned id, len; };
struct vring_used { unsigned short flags, idx; struct vring_used_elem ring[8]; };
struct pair { unsigned first, second; };
struct vring_used fixed;
static int table[8];
int global(void) { return table[fixed.idx]; }
//                              ^^^^^^^^^ status=open
int copied(struct vring_used *used) { struct vring_used_elem own; memcpy(&own, &used->ring[0], sizeof own); return table[own.id]; }
//                                                                                                                       ^^^^^^ status=open
int whole(struct vring_used_elem *it) { struct pair own; memcpy(&own, it, sizeof own); return table[own.first]; }
//                                                                                                  ^^^^^^^^^ status=open
int recast(struct vring_used_elem *it) { struct pair *own = (struct pair *)it; return table[own->second]; }
//                                                                                          ^^^^^^^^^^^ status=open
static int first(void *it) { return table[*(unsigned *)it]; }
//                                        ^^^^^^^^^^^^^^^
int helped(struct vring_used_elem *it) { return first(it); }
int reread(struct vring_used_elem *it) { it->len = 0; return table[it->len]; }
//                                                                 ^^^^^^^
int atomic(struct vring_used *used) { unsigned at = __atomic_load_n(&used->idx, 2); return table[at]; }
//                                                                                               ^^ status=open
int masked(struct vring_used *used) { return table[__atomic_load_n(&used->idx, 2) & 7]; }

//= The compiler's own functions hand a value on
#include <endian.h>
unsigned lib_number(void);
static int table[8], bits[32];
int swapped(void) { return table[le16toh(lib_number())]; }
//                               ^^^^^^^^^^^^^^^^^^^^^
int lowest(void) { unsigned at = __builtin_ctz(lib_number()); return table[at]; }
//                                                                         ^^
int fits(void) { return bits[__builtin_ctz(lib_number())]; }

//= A table is also filled as the program runs
//! safebox
//! interface = []
//! tables = ["struct service.handle", "calls"]
//- lib.c
struct service { int (*probe)(int); int (*handle)(int); };
static struct service own;
static int table[8], (*calls[4])(int);
static int probe(int at) { return table[at]; }
static int handle(int at) { return table[at]; }
//                                       ^^
static int call(int at) { return table[at]; }
//                                     ^^
static void add(int number, int (*function)(int)) { calls[number & 3] = function; }
void start(void) { own.probe = probe; own.handle = handle; add(1, call); }

//= A function with two signatures has what both give
//! profile = "wamr"
typedef struct env *wasm_exec_env_t;
typedef struct { const char *name; void *function; const char *signature; void *more; } NativeSymbol;
static int put(wasm_exec_env_t env, char *out) { return *out = 1; }
//                                                       ^^^ status=open
static NativeSymbol symbols[] = { { "put", put, "(*)i", 0 }, { "old_put", put, "(i)i", 0 } };

//= A hook fills a struct that is a local variable
//! hooks = ["run_*"]
struct answer { int at; };
void run_ask(struct answer *answer);
static int table[8];
int ask(void) { struct answer own = { 0 }; run_ask(&own); return table[own.at]; }
//                                                                     ^^^^^^

//= An entry's buffer has the length that is given
//! safebox
//! [[contract]]
//! functions = ["lib_*"]
//! parameters = ["data", "n"]
//! private = ["data"]
//! given = ["data array(n)"]
//- lib.c
int lib_last(char *data, unsigned n) { return n ? data[n - 1] : 0; }
int lib_fourth(char *data, unsigned n) { return data[3]; }
//                                              ^^^^ gap=short-check
