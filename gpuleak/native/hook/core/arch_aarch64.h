#pragma once

#define REGISTER_ARGUMENTS 8
/* A 64-byte struct passed by value travels as a pointer to a copy. */
#define IPC_HANDLE_WORDS 0
#define IPC_HANDLE_ARGUMENT(invocation, index) ((const void *)(invocation)->registers[index])
#define PAST_IPC_HANDLE(index) (index)
#define PASS_REGISTERS(r) (r)[0], (r)[1], (r)[2], (r)[3], (r)[4], (r)[5], (r)[6], (r)[7]
#define REGISTER_TYPES word, word, word, word, word, word, word, word

#define DWARF_FRAME_POINTER 29
#define DWARF_STACK_POINTER 31
/* Saved return addresses may be signed in their top bits. */
#define CODE_ADDRESS(saved) ((saved) & 0xffffffffffffULL)

#define CALL_RELOCATION R_AARCH64_JUMP_SLOT
#define ADDRESS_RELOCATION R_AARCH64_GLOB_DAT
