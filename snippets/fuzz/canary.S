/* Linked into each binary of the project's, so that a canary can lie in its own data and in its own code.
   The shim stores the target of the jump in the first word. canary.c has the size too. */
    .section .bss.civguard_canary, "aw", @nobits
    .weak civguard_canary
    .hidden civguard_canary
    .balign 64
civguard_canary:
    .zero 64 + 262144

    .section .text.civguard_canary_code, "ax", @progbits
    .weak civguard_canary_code
    .hidden civguard_canary_code
civguard_canary_code:
    jmp *civguard_canary(%rip)

    .section .note.GNU-stack, "", @progbits
