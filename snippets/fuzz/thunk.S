/* Every hooked function leads here with its `struct hook` in r11. The arguments are kept as they are in
   registers and on the stack, so this serves any signature, variadic ones included. */
#define RESULT 48
#define RAX 64
#define R10 72
#define HOOK 80
#define STACK 88
#define VECTORS 96
#define CALL_SIZE 256
#define HOOK_REAL 8
#define HOOK_STACK_WORDS 16

    .macro load_arguments base
    mov 0(\base), %rdi
    mov 8(\base), %rsi
    mov 16(\base), %rdx
    mov 24(\base), %rcx
    mov 32(\base), %r8
    mov 40(\base), %r9
    mov RAX(\base), %rax
    mov R10(\base), %r10
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups VECTORS + 16 * \n(\base), %xmm\n
    .endr
    mov HOOK(\base), %r11
    .endm

    .macro function name
    .globl \name
    .hidden \name
    .type \name, @function
\name:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    .endm

    .text
    function thunk
    sub $CALL_SIZE, %rsp
    mov %rdi, 0(%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rcx, 24(%rsp)
    mov %r8, 32(%rsp)
    mov %r9, 40(%rsp)
    mov %rax, RAX(%rsp)
    mov %r10, R10(%rsp)
    mov %r11, HOOK(%rsp)
    lea 16(%rbp), %rax
    mov %rax, STACK(%rsp)
    .irp n, 0, 1, 2, 3, 4, 5, 6, 7
    movups %xmm\n, VECTORS + 16 * \n(%rsp)
    .endr
    mov %rsp, %rdi
    call cross
    test %eax, %eax
    jz 1f
    mov RESULT(%rsp), %rax
    mov RESULT + 8(%rsp), %rdx
    movups VECTORS + 128(%rsp), %xmm0
    movups VECTORS + 144(%rsp), %xmm1
    .cfi_remember_state
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_restore_state
    /* No crossing: the function runs as if it had been called directly. */
1:  load_arguments %rsp
    leave
    .cfi_def_cfa %rsp, 8
    jmp *HOOK_REAL(%r11)
    .cfi_endproc

    /* Calls the real function with the arguments in the `struct call` at rdi, and puts its result there. */
    function invoke
    push %rbx
    .cfi_offset %rbx, -24
    mov %rdi, %rbx
    mov HOOK(%rbx), %rcx
    mov HOOK_STACK_WORDS(%rcx), %rcx
    lea (, %rcx, 8), %rax
    sub %rax, %rsp
    and $-16, %rsp
    mov STACK(%rbx), %rsi
    mov %rsp, %rdi
    rep movsq
    load_arguments %rbx
    call *HOOK_REAL(%r11)
    mov %rax, RESULT(%rbx)
    mov %rdx, RESULT + 8(%rbx)
    movups %xmm0, VECTORS + 128(%rbx)
    movups %xmm1, VECTORS + 144(%rbx)
    mov -8(%rbp), %rbx
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

/* Calls the handler in rcx with the first three arguments, on the stack whose top is in r8. */
    function call_on_stack
    mov %r8, %rsp
    call *%rcx
    leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

/* Calls the function in rdx with the first two arguments. Its return address is rcx, where a `ret` leads back here. */
    function call_returning_by
    lea 1f(%rip), %rax
    /* Twice, to keep the stack aligned. */
    push %rax
    push %rax
    push %rcx
    jmp *%rdx
1:  leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc

    .section .note.GNU-stack, "", @progbits
