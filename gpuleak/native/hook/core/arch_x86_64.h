#pragma once

#define REGISTER_ARGUMENTS 6
/* A 64-byte struct passed by value is copied onto the stack. */
#define IPC_HANDLE_WORDS 8
#define IPC_HANDLE_ARGUMENT(invocation, index) ((const void *)(invocation)->caller.sp)
#define PAST_IPC_HANDLE(index) ((index) - 1) /* where a later argument then is */
#define PASS_REGISTERS(r) (r)[0], (r)[1], (r)[2], (r)[3], (r)[4], (r)[5]
#define REGISTER_TYPES word, word, word, word, word, word

#define DWARF_FRAME_POINTER 6
#define DWARF_STACK_POINTER 7
#define CODE_ADDRESS(saved) (saved)

#define CALL_RELOCATION R_X86_64_JUMP_SLOT
#define ADDRESS_RELOCATION R_X86_64_GLOB_DAT
