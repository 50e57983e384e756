/* What a GNU C compiler defines before it reads a file, for an LP64 target. */
#define __CIVGUARD__ 1
#define __STDC__ 1
#define __STDC_HOSTED__ 1
#define __STDC_VERSION__ 201710L
#define __GNUC__ 12
#define __GNUC_MINOR__ 2
#define __GNUC_PATCHLEVEL__ 0
#define __GNUC_STDC_INLINE__ 1
#define __NO_INLINE__ 1
#define __USER_LABEL_PREFIX__
#define __FILE__ ""
#define __LINE__ 0
#define __func__ ""
#define __FUNCTION__ ""
#define __PRETTY_FUNCTION__ ""
#define __LP64__ 1
#define _LP64 1
#define __CHAR_BIT__ 8
#define __SCHAR_MAX__ 0x7f
#define __SHRT_MAX__ 0x7fff
#define __INT_MAX__ 0x7fffffff
#define __LONG_MAX__ 0x7fffffffffffffffL
#define __LONG_LONG_MAX__ 0x7fffffffffffffffLL
#define __SIZE_MAX__ 0xffffffffffffffffUL
#define __SIZEOF_INT__ 4
#define __SIZEOF_LONG__ 8
#define __SIZEOF_POINTER__ 8
#define __SIZE_TYPE__ unsigned long
#define __PTRDIFF_TYPE__ long
#define __WCHAR_TYPE__ int
#define __WINT_TYPE__ unsigned int
#define __ORDER_LITTLE_ENDIAN__ 1234
#define __ORDER_BIG_ENDIAN__ 4321
#define __BYTE_ORDER__ __ORDER_LITTLE_ENDIAN__
#define __builtin_expect(value, expected) (value)
/* An atomic access is read as a plain one. */
#define __atomic_load_n(p, order) (*(p))
#define __atomic_load(p, to, order) (*(to) = *(p))
#define __atomic_store_n(p, value, order) (*(p) = (value))
#define __atomic_store(p, from, order) (*(p) = *(from))
#define __atomic_add_fetch(p, value, order) (*(p) += (value))
#define __atomic_sub_fetch(p, value, order) (*(p) -= (value))
#define __atomic_fetch_add(p, value, order) ((*(p) += (value)) - (value))
#define __atomic_fetch_sub(p, value, order) ((*(p) -= (value)) + (value))
#define __sync_add_and_fetch(p, value) (*(p) += (value))
#define __sync_sub_and_fetch(p, value) (*(p) -= (value))
#define __sync_fetch_and_add(p, value) ((*(p) += (value)) - (value))
#define __sync_fetch_and_sub(p, value) ((*(p) -= (value)) + (value))
#define NULL ((void *)0)
/* A contained call is read as the call itself. */
#define CIVGUARD_UNCONTAINED 1

/* For when the system's own headers are not installed. Theirs win over these. */
typedef unsigned long size_t, uintptr_t, uint64_t, uintmax_t;
typedef long ssize_t, ptrdiff_t, intptr_t, int64_t, intmax_t, off_t, time_t;
typedef unsigned int uint32_t;
typedef int int32_t;
typedef unsigned short uint16_t;
typedef short int16_t;
typedef unsigned char uint8_t;
typedef signed char int8_t;
typedef _Bool bool;
typedef struct _IO_FILE FILE;
typedef struct __va_list_tag { unsigned int integers, floats; void *stack, *registers; } __builtin_va_list[1];
typedef __builtin_va_list va_list;
typedef struct { uint8_t *data; uint64_t pages, max_pages, size; } wasm_rt_memory_t;
_Noreturn void wasm_rt_trap(int code);
#define wasm_rt_memcpy memcpy
#define wasm_rt_memset memset
#define wasm_rt_memmove memmove
