/* The code that runs in the target. It is copied there, so it refers to nothing outside itself.
 *
 * A borrowed thread arrives with its own next address on top of the stack and a struct request
 * above that. It starts a thread, puts everything back and returns, all without the injector:
 * gpuleak may be killed at any moment. The new thread loads the hook. */
#include "loader.h"

#include <sys/syscall.h>

#define SAVED_BYTES (15 * 8)
#define VECTOR_BYTES 4096
#define VECTOR_PARTS 0x800e7 /* x87, SSE, AVX, AVX-512 and APX */

    .section .rodata
    .globl loader_start, loader_end
    .hidden loader_start, loader_end
loader_start:
    pushfq
    .irp name, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14
    push %\name
    .endr
    cld
    mov %rsp, %rbp
    lea SAVED_BYTES + 8(%rbp), %rbx
    sub $VECTOR_BYTES + 64, %rsp
    and $-64, %rsp
    lea 64 + 512(%rsp), %rdi /* xsave leaves part of its header as it finds it */
    xor %eax, %eax
    mov $8, %ecx
    rep stosq
    mov $VECTOR_PARTS, %eax
    xor %edx, %edx
    xsave64 64(%rsp)

    /* The new thread inherits this mask, and so takes none of the program's signals. glibc needs
     * the two that stay open. */
    movabs $0xfffffffe7fffffff, %rax
    mov %rax, (%rsp)
    mov %rsp, %rsi
    lea 8(%rsp), %rdx
    call set_mask
    call *AT_ERRNO_LOCATION(%rbx)
    mov %rax, %r12
    mov (%r12), %r13d

    /* The request must outlive this stack. */
    xor %edi, %edi
    mov $REQUEST_BYTES, %esi
    mov $3, %edx     /* read and write */
    mov $0x22, %r10d /* private and anonymous */
    mov $-1, %r8
    xor %r9d, %r9d
    mov $SYS_mmap, %eax
    syscall
    test %rax, %rax
    js 1f
    mov %rax, %rdi
    mov %rbx, %rsi
    mov $REQUEST_BYTES, %ecx
    rep movsb
    lea 16(%rsp), %rdi
    xor %esi, %esi
    lea load_hook(%rip), %rdx
    mov %rax, %rcx
    call *AT_PTHREAD_CREATE(%rbx)
    test %eax, %eax
    jnz 1f
    mov 16(%rsp), %rdi
    call *AT_PTHREAD_DETACH(%rbx)

1:  mov %r13d, (%r12)
    lea 8(%rsp), %rsi
    xor %edx, %edx
    call set_mask
    mov $VECTOR_PARTS, %eax
    xor %edx, %edx
    xrstor64 64(%rsp)
    mov %rbp, %rsp
    .irp name, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbp, rbx, rdx, rcx, rax
    pop %\name
    .endr
    popfq
    ret $REQUEST_BYTES + RED_ZONE_BYTES

set_mask:
    mov $2, %edi /* SIG_SETMASK */
    mov $8, %r10d
    mov $SYS_rt_sigprocmask, %eax
    syscall
    ret

load_hook:
    push %rbx
    push %r12
    push %r13
    mov %rdi, %rbx
    lea AT_HOOK(%rbx), %rdi
    mov $2, %esi /* RTLD_NOW */
    call *AT_DLOPEN(%rbx)
    test %rax, %rax
    jz 2f
    mov %rax, %rdi
    lea AT_ENTRY(%rbx), %rsi
    call *AT_DLSYM(%rbx)
    test %rax, %rax
    jz 2f
    lea AT_FOLDER(%rbx), %rdi
    call *%rax
    jmp 3f

2:  call *AT_DLERROR(%rbx)
    mov %rax, %r13
    lea AT_ERROR_FILE(%rbx), %rdi
    mov $0x800c1, %esi /* write only, create, exclusive, close on exec */
    mov $0600, %edx
    mov $SYS_open, %eax
    syscall
    mov %eax, %r12d
    test %eax, %eax
    js 3f
    mov %eax, %edi
    lea AT_FORMAT(%rbx), %rsi
    mov %r13, %rdx
    xor %eax, %eax
    call *AT_DPRINTF(%rbx)
    mov %r12d, %edi
    mov $SYS_close, %eax
    syscall

3:  mov %rbx, %rdi
    mov $REQUEST_BYTES, %esi
    mov $SYS_munmap, %eax
    syscall
    pop %r13
    pop %r12
    pop %rbx
    ret
loader_end:

    .section .note.GNU-stack, "", @progbits
