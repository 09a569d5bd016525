/* The traced functions begin as the real driver's do: with a stub that calls through a slot.
 * stubs.def, which CMake writes, lists them, and body_names.h renames what stands behind them. */

.macro STUB name, stack_words
    .data
    .balign 8
1:  .quad \name\()_body
    .hidden \name\()_body
    .text
    .balign 16
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    push %rbp
    .cfi_def_cfa_offset 16
    .cfi_offset %rbp, -16
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    push %r12
    sub $8, %rsp
    cmpl $0x10000, is_shut_down(%rip)
    .if \stack_words /* the driver has both lengths of jump */
    je 2f
    .else
    {disp32} je 2f
    .endif
    .if \stack_words % 2
    sub $8, %rsp
    .endif
    .set word, \stack_words
    .rept \stack_words
    push 8 + 8 * word(%rbp)
    .set word, word - 1
    .endr
    call *1b(%rip)
2:  leave
    .cfi_def_cfa %rsp, 8
    ret
    .cfi_endproc
    .size \name, . - \name
.endm

    .data
is_shut_down: .long 0

#include "stubs.def"

    .section .note.GNU-stack, "", @progbits
