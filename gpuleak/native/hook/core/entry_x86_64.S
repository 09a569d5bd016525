/* The entry points on x86-64. Each passes its row of calls.def to dispatch() in %eax. */
#include "core/entry.h"

/* UCX overwrites up to 12 bytes of a function that dlsym gives it, and it can move only a few
 * kinds of instruction out of the way. This is one of them. */
.macro ENTER row, next=trampoline
    .rept 3
    mov $\row, %eax
    .endr
    jmp \next
.endm

.macro COUNT target:vararg
    mov \target(%rip), %r11
    jmp count
.endm

.macro COUNT_UNLESS flag, entry, targets
    mov $\entry, %eax
    cmpb $0, \flag(%rip)
    jne trampoline
    COUNT \targets + 8 * (\entry & ~EXPORTED_ENTRY)
.endm

.macro ENTRY action, entry, targets
    .ifc \action, count
    mov $\entry, %eax
    COUNT \targets + 8 * (\entry & ~EXPORTED_ENTRY)
    .exitm
    .endif
    .ifc \action, run
    COUNT_UNLESS is_guarding, \entry, \targets
    .exitm
    .endif
    .ifc \action, launch
    COUNT_UNLESS dispatches_graph_launches, \entry, \targets
    .exitm
    .endif
    ENTER \entry
.endm

.macro DISPATCH_IF flag, row
    cmpb $0, \flag(%rip)
    je 1f
    jmp *slot_recorders + 8 * \row(%rip)
.endm

.macro SLOT_ENTRY action, row
    .ifc \action, run
    DISPATCH_IF is_guarding, \row
    .endif
    .ifc \action, launch
    DISPATCH_IF dispatches_graph_launches, \row
    .endif
1:  COUNT slot_targets + 8 * \row
.endm

.macro SAVE_ARGUMENTS
    mov %rdi, 0(%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov %rcx, 24(%rsp)
    mov %r8, 32(%rsp)
    mov %r9, 40(%rsp)
.endm

.macro FUNCTION name
    .globl \name
    .type \name, @function
\name:
.endm

    .section .text.hot, "ax", @progbits
    .balign DIRECT_ENTRY_BYTES
    .hidden direct_entries
FUNCTION direct_entries
    .cfi_startproc
    .set row, 0
#define UNEXPORTED CALL
#define CALL(name, library, kind, action, ...) \
    .balign DIRECT_ENTRY_BYTES; ENTRY action, row, real_targets; .set row, row + 1
#include "core/calls.def"
#undef CALL

    .rept SPARE_ENTRIES
    .balign DIRECT_ENTRY_BYTES; ENTER row; .set row, row + 1
    .endr
    .rept WATCHED_ENTRIES
    .balign DIRECT_ENTRY_BYTES; ENTER row, first_count; .set row, row + 1
    .endr

    .set row, EXPORTED_ENTRY
#undef UNEXPORTED
#define UNEXPORTED(...) .set row, row + 1
#define CALL(name, library, kind, action, ...) \
    .balign 16; FUNCTION name; ENTRY action, row, next_targets; .size name, . - name; \
    .set row, row + 1
#include "core/calls.def"
#undef CALL

/* After an attach, these stand in the driver's slots. Rows that are recorded leave theirs unused. */
    .balign DIRECT_ENTRY_BYTES
    .hidden slot_entries
FUNCTION slot_entries
    .set row, 0
#undef UNEXPORTED
#define UNEXPORTED CALL
#define CALL(name, library, kind, action, ...) \
    .balign DIRECT_ENTRY_BYTES; SLOT_ENTRY action, row; .set row, row + 1
#include "core/calls.def"
#undef CALL
    .cfi_endproc

/* Counts a call and continues at %r11, with every argument where it was. */
count:
    .cfi_startproc
    test %r11, %r11
    jz first_count
1:  mov counted_ahead@gottpoff(%rip), %rax
    subl $1, %fs:(%rax)
    js 3f
    jmp *%r11
3:  mov work_clock(%rip), %r10
    movl $0, %fs:(%rax)
    cmpq $EXACT_WORK, (%r10)
    jb 4f
    movl $WORK_BATCH - 1, %fs:(%rax)
    addq $WORK_BATCH - 1, (%r10)
4:  incq (%r10)
    jmp *%r11
first_count:
    sub $56, %rsp
    .cfi_adjust_cfa_offset 56
    SAVE_ARGUMENTS
    mov %eax, %edi
    mov 56(%rsp), %rsi
    call find_counted_target
    mov %rax, %r11
    mov 0(%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    mov 24(%rsp), %rcx
    mov 32(%rsp), %r8
    mov 40(%rsp), %r9
    add $56, %rsp
    .cfi_adjust_cfa_offset -56
    jmp 1b
    .cfi_endproc

/* Builds a struct invocation on the stack. */
trampoline:
    .cfi_startproc
    sub $72, %rsp
    .cfi_adjust_cfa_offset 72
    SAVE_ARGUMENTS
    mov 72(%rsp), %rdi
    mov %rdi, 48(%rsp)
    lea 80(%rsp), %rdi
    mov %rdi, 56(%rsp)
    mov %rbp, 64(%rsp)
    mov %eax, %edi
    mov %rsp, %rsi
    call dispatch
    add $72, %rsp
    .cfi_adjust_cfa_offset -72
    ret
    .cfi_endproc

/* The loader reads the return address to interpret RTLD_NEXT and RTLD_DEFAULT, so a look-up that
 * the hook does not answer must leave by a jump. */
.macro LOOK_UP name, router
FUNCTION \name
    .cfi_startproc
    sub $24, %rsp
    .cfi_adjust_cfa_offset 24
    mov %rdi, 0(%rsp)
    mov %rsi, 8(%rsp)
    mov %rdx, 16(%rsp)
    mov 24(%rsp), %rcx
    call \router
    mov %rdx, %r11
    mov 0(%rsp), %rdi
    mov 8(%rsp), %rsi
    mov 16(%rsp), %rdx
    add $24, %rsp
    .cfi_adjust_cfa_offset -24
    test %r11, %r11
    jz 1f
    jmp *%r11
1:  ret
    .cfi_endproc
    .size \name, . - \name
.endm

LOOK_UP dlsym, route_dlsym
LOOK_UP dlvsym, route_dlvsym

    .section .note.GNU-stack, "", @progbits
