/* The entry points on aarch64. Each passes its row of calls.def to dispatch() in w9. */
#include "core/entry.h"

/* UCX overwrites up to 24 bytes of a function that dlsym gives it. */
.macro ENTER row, next=trampoline
    .rept 7
    mov w9, #\row
    .endr
    b \next
.endm

.macro COUNT entry, targets
    adrp x16, \targets + 8 * (\entry & ~EXPORTED_ENTRY)
    ldr x16, [x16, :lo12:\targets + 8 * (\entry & ~EXPORTED_ENTRY)]
    b count
    .balign DIRECT_ENTRY_BYTES
.endm

.macro ENTRY action, entry, targets
    .ifc \action, count
    mov w9, #\entry
    COUNT \entry, \targets
    .exitm
    .endif
    .ifc \action, run
    mov w9, #\entry
    adrp x16, is_guarding
    ldrb w16, [x16, :lo12:is_guarding]
    cbnz w16, trampoline
    COUNT \entry, \targets
    .exitm
    .endif
    ENTER \entry
.endm

.macro FUNCTION name
    .globl \name
    .type \name, %function
\name:
.endm

    .text
    .balign DIRECT_ENTRY_BYTES
    .hidden direct_entries
FUNCTION direct_entries
    .cfi_startproc
    .set row, 0
#define UNEXPORTED CALL
#define CALL(name, library, kind, action, ...) ENTRY action, row, real_targets; .set row, row + 1
#include "core/calls.def"
#undef CALL

    .rept SPARE_ENTRIES
    ENTER row; .set row, row + 1
    .endr
    .rept WATCHED_ENTRIES
    ENTER row, first_count; .set row, row + 1
    .endr

    .set row, EXPORTED_ENTRY
#undef UNEXPORTED
#define UNEXPORTED(...) .set row, row + 1
#define CALL(name, library, kind, action, ...) \
    FUNCTION name; ENTRY action, row, next_targets; .size name, . - name; .set row, row + 1
#include "core/calls.def"
#undef CALL
    .cfi_endproc

.macro OPEN_FRAME bytes
    .cfi_startproc
    stp x29, x30, [sp, #-\bytes]!
    .cfi_def_cfa_offset \bytes
    .cfi_offset x29, -\bytes
    .cfi_offset x30, 8 - \bytes
.endm

.macro CLOSE_FRAME bytes
    ldp x29, x30, [sp], #\bytes
    .cfi_def_cfa_offset 0
    .cfi_restore x29
    .cfi_restore x30
.endm

.macro ARGUMENTS move
    \move x0, x1, [sp, #16]
    \move x2, x3, [sp, #32]
    \move x4, x5, [sp, #48]
    \move x6, x7, [sp, #64]
.endm

/* Counts a call and continues at x16, with every argument where it was. */
count:
    cbz x16, first_count
1:  adrp x10, work_clock
    ldr x10, [x10, :lo12:work_clock]
    ldr x11, [x10]
    add x11, x11, #1
    str x11, [x10]
    br x16
first_count:
    OPEN_FRAME 80
    ARGUMENTS stp
    mov w0, w9
    mov x1, x30
    bl find_counted_target
    mov x16, x0
    ARGUMENTS ldp
    CLOSE_FRAME 80
    b 1b
    .cfi_endproc

/* Builds a struct invocation on the stack. */
trampoline:
    OPEN_FRAME 112
    ARGUMENTS stp
    add x10, sp, #112
    stp x30, x10, [sp, #80]
    str x29, [sp, #96]
    mov x29, sp
    mov w0, w9
    add x1, sp, #16
    bl dispatch
    CLOSE_FRAME 112
    ret
    .cfi_endproc

/* The loader reads the return address to interpret RTLD_NEXT and RTLD_DEFAULT, so a look-up that
 * the hook does not answer must leave by a jump. */
.macro LOOK_UP name, router
FUNCTION \name
    OPEN_FRAME 48
    stp x0, x1, [sp, #16]
    str x2, [sp, #32]
    mov x3, x30
    bl \router
    mov x16, x1
    cbz x16, 1f
    ldp x0, x1, [sp, #16]
    ldr x2, [sp, #32]
1:  CLOSE_FRAME 48
    cbz x16, 2f
    br x16
2:  ret
    .cfi_endproc
    .size \name, . - \name
.endm

LOOK_UP dlsym, route_dlsym
LOOK_UP dlvsym, route_dlvsym

    .section .note.GNU-stack, "", %progbits
