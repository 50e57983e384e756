//= Entries that are static, written by a macro or listed in a table
//! safebox
//! tables = ["struct service.run"]
//- lib.c
#define SERVICE(name) int name(unsigned at)
#define REGISTER(name, setup, handler) const struct service name##_service = { .start = (setup), .run = (handler) }
struct service { int (*start)(unsigned), (*run)(unsigned); };
static int table[8];
static int lib_listed(unsigned at) { return table[at]; }
//                                                ^^ status=open
int (*const entries[])(unsigned) = { lib_listed };
static int lib_helper(unsigned at) { return table[at]; }
SERVICE(lib_written) { return lib_helper(1) + table[at]; }
//                                                  ^^ status=open
static int on_start(unsigned at) { return table[at]; }
static int on_run(unsigned at) { return table[at]; }
//                                            ^^ status=open
static int on_other(unsigned at) { return table[at]; }
//                                              ^^ status=open
REGISTER(first, on_start, on_run);
const struct service second = { .start = on_start, .run = on_other };

//= A table of constant pointers is followed, and has its length
struct note { unsigned kind, slot; };
int lib_fetch(struct note *note);
static int table[8];
static int clear(struct note *note) { return table[note->slot] = 0; }
//                                                 ^^^^^^^^^^ status=open
static int (*const handlers[2])(struct note *) = { clear, clear };
int serve(void) { struct note note; return lib_fetch(&note) || note.kind > 1 ? -1 : handlers[note.kind](&note); }

//= Bytes that are taken for a struct or a string
#include <string.h>
struct note { unsigned slot; char label[16], title[16], name[16]; };
int lib_read(unsigned char *into, size_t room), lib_fetch(struct note *note);
static int table[8];
int cast(void) { unsigned char raw[64]; struct note *note = (struct note *)raw; lib_read(raw, sizeof raw); return table[note->slot]; }
//                                                                                                                      ^^^^^^^^^^ status=open
size_t text(void)
{
    struct note note;

    lib_fetch(&note);
    note.title[sizeof note.title - 1] = 0;
    if (!memchr(note.name, 0, sizeof note.name))
        return 0;
    return strlen(note.label) + strlen(note.title) + strlen(note.name) + strnlen(note.label, sizeof note.label);
//                ^^^^^^^^^^ status=open
}

//= Whose each parameter and field is
//! safebox
//! trusted = ["struct session *", "struct note.owner"]
//! private = ["note"]
//! shared = ["ring"]
//- lib.c
struct session { int levels[8]; };
struct note { unsigned slot, other; struct session *owner; int *out; };
static int table[8];
int lib_own(struct session *session, unsigned at) { return session->levels[1] + table[at]; }
//                                                                                    ^^ status=open
int lib_copy(const struct note *note) { return note->slot < 8 ? table[note->slot] + note->owner->levels[0] : 0; }
int lib_unchecked(const struct note *note) { return table[note->other]; }
//                                                        ^^^^^^^^^^^ status=open
int lib_behind(const struct note *note) { return *note->out; }
//                                                ^^^^^^^^^ status=open
int lib_ring(const struct note *ring) { return ring->slot < 8 ? table[ring->slot] : 0; }
//                                                                    ^^^^^^^^^^ gap=refetched

//= A buffer is valid for its length, and no further
//! safebox
//! [[contract]]
//! functions = ["lib_*"]
//! parameters = ["in"]
//! private = ["in"]
//! given = ["in->at array(in->size)"]
//- lib.c
#include <string.h>
struct window { void *at; size_t size; };
int lib_tested(struct window *in) { int value = 0; if (in->size >= sizeof value) memcpy(&value, in->at, sizeof value); return value; }
int lib_untested(struct window *in) { int value; memcpy(&value, in->at, sizeof value); return value; }
//                                                              ^^^^^^ status=open

//= Checks that give 0, leave by themselves, or copy
//! safebox
//! [[contract]]
//! functions = ["access_error"]
//! parameters = ["p", "n"]
//! proves = ["writable(p, n)"]
//! succeeds = "zero"
//! [[contract]]
//! functions = ["REQUIRE_OWNED"]
//! parameters = ["p", "n"]
//! proves = ["readable(p, n)"]
//! succeeds = "returning"
//! [[contract]]
//! functions = ["copy_in"]
//! parameters = ["to", "from", "n"]
//! requires = ["writable(to, n)"]
//! ensures = ["copies(to, from, n)"]
//- lib.c
#include <string.h>
#define REQUIRE_OWNED(p, n) do { if (strange((p), (n))) return -1; } while (0)
int access_error(const void *, size_t), strange(const void *, size_t);
static int table[8];
static int copy_in(void *to, const void *from, size_t n) { return strange(from, n) || !memcpy(to, from, n); }
int lib_zero(long *out) { int error = access_error(out, sizeof *out); if (error) return error; return *out = 1; }
int lib_reversed(long *out) { return access_error(out, sizeof *out) ? *out = 1 : 0; }
//                                                                     ^^^ gap=ignored-check
int lib_short(long *out) { return access_error(out, 4) ? 0 : (*out = 1); }
//                                                             ^^^ gap=short-check
int lib_leaves(long *in) { REQUIRE_OWNED(in, sizeof *in); return *in > 0; }
int lib_read_only(long *out) { REQUIRE_OWNED(out, sizeof *out); return *out = 1; }
//                                                                      ^^^ gap=wrong-check
int lib_copies(unsigned *in) { unsigned at; return copy_in(&at, in, sizeof at) || at > 7 ? 0 : table[at]; }
int lib_copied(unsigned *in) { unsigned at; return copy_in(&at, in, sizeof at) ? 0 : table[at]; }
//                                                                                         ^^ status=open
int lib_long(char *in, size_t n) { char own[8]; return copy_in(own, in, n); }
//                                                                      ^ status=open

//= A function of the victim's takes in messages, and another promises a limit
//! [[contract]]
//! functions = ["lib_receive"]
//! parameters = ["state", "got"]
//! receives = ["got"]
//! [[contract]]
//! functions = ["channel_*"]
//! parameters = ["room"]
//! promises = ["result at most room"]
static int table[8];
static int lib_receive(int *state, long *got) { return *state + (*got = 0); }
long channel_loose(long room) { int state = 0; long got; return table[lib_receive(&state, &got)] + table[state] + room ? -1 : got; }
//                                                                                                                            ^^^ usage.kind=return
long channel_held(long room) { int state = 0; long got; lib_receive(&state, &got); return got > room ? -1 : got; }

//= One use is one finding, whichever entry leads to it
//! safebox
//- lib.c
static void put(long *to) { *to = 1; }
//                           ^^ status=open
void lib_one(long *out) { put(out); }
void lib_two(int kind, long *out) { if (kind) put(out); }

//= Zephyr's checks
//! profile = "zephyr"
#include <stddef.h>
#define K_OOPS(failure) do { if (failure) oops(); } while (0)
#define K_SYSCALL_MEMORY_WRITE(p, n) validate((p), (n), 1)
#define K_SYSCALL_OBJ(p, type) find((p), (type))
int validate(void *, size_t, int), find(void *, int); void oops(void);
struct k_sem { int count; };
static inline int z_vrfy_take(struct k_sem *sem, int *out) { K_OOPS(K_SYSCALL_OBJ(sem, 1)); K_OOPS(K_SYSCALL_MEMORY_WRITE(out, sizeof *out)); return *out = sem->count; }
static inline int z_vrfy_peek(struct k_sem *sem, int *out) { K_OOPS(K_SYSCALL_OBJ(sem, 1)); return *out = sem->count; }
//                                                                                                  ^^^ status=open

//= A trusted application's parameters
//! profile = "optee-ta"
#include <stddef.h>
typedef union { struct { void *buffer; size_t size; } memref; struct { unsigned a, b; } value; } TEE_Param;
void TEE_MemMove(void *to, const void *from, size_t n);
int TA_InvokeCommandEntryPoint(void *session, unsigned command, unsigned types, TEE_Param params[4])
{
    char key[32];

    TEE_MemMove(key, params[0].memref.buffer, params[0].memref.size);
//                                            ^^^^^^^^^^^^^^^^^^^^^ status=open
    return *(int *)session;
}

//= An SGX enclave's table of calls
//! profile = "sgx"
#include <stddef.h>
int sgx_is_outside_enclave(const void *p, size_t n);
static int sgx_checked(void *pms) { return sgx_is_outside_enclave(pms, sizeof(int)) ? *(int *)pms = 1 : 0; }
static int sgx_plain(void *pms) { return *(int *)pms = 1; }
//                                               ^^^ status=open
const struct { size_t count; struct { void *at; int is_private; } table[2]; } g_ecall_table = { 2, { { (void *)sgx_checked, 0 }, { (void *)sgx_plain, 0 } } };

//= An array that need hold no NUL is followed into a helper, and through a pointer
#include <string.h>
struct note { char label[16], title[16], name[16]; };
int lib_fetch(struct note *note);
static size_t plain(const char *text) { return strlen(text); }
//                                                    ^^^^ status=open
static size_t ended(const char *text) { return strlen(text); }
size_t text(void)
{
    struct note note;

    lib_fetch(&note);
    note.title[sizeof note.title - 1] = 0;
    return plain(note.label) + ended(note.title);
}
size_t other(void) { struct note note; lib_fetch(&note); char *name = note.name; return strlen(name); }
//                                                                                             ^^^^ status=open
