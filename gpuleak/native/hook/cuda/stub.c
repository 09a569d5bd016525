#include "cuda/stub.h"

#include "core/system.h"

#include <string.h>

#define STUB_BYTES 80
#define LONGEST_INSTRUCTION 10
#define SLOT_USE_BYTES 6

/* Drivers differ in which of these they have, and in their order. */
static const struct instruction {
    const char *start;
    uint8_t length, pushes;
} known[] = {
    {"\x81\x3d", 10, 0},    /* cmpl $n,n(%rip): has the driver shut down? */
    {"\x74", 2, 0},         /* je */
    {"\x0f\x84", 6, 0},     /* je */
    {"\x55", 1, 0},         /* push %rbp */
    {"\x48\x89\xe5", 3, 0}, /* mov %rsp,%rbp */
    {"\x41\x54", 2, 0},     /* push %r12 */
    {"\x48\x83\xec", 4, 0}, /* sub $n,%rsp */
    {"\xff\x75", 3, 1},     /* push n(%rbp) */
    {"\x8b\x45", 3, 0},     /* mov n(%rbp),%eax */
    {"\x50", 1, 1},         /* push %rax */
    /* A fill's value is widened. */
    {"\x40\x0f\xb6\xf6", 4, 0},
    {"\x0f\xb6\xd2", 3, 0},
    {"\x0f\xb7\xf6", 3, 0},
};

static const struct instruction *read_instruction(const uint8_t *code) {
    for (size_t index = 0; index < COUNT_OF(known); index++)
        if (!memcmp(code, known[index].start, strlen(known[index].start)))
            return &known[index];
    return NULL;
}

static struct stub read_from(const uint8_t *code, unsigned at) {
    struct stub stub = {0};
    while (at + SLOT_USE_BYTES <= STUB_BYTES) {
        stub.jumps = !memcmp(code + at, "\xff\x25", 2);        /* jmp *n(%rip) */
        if (stub.jumps || !memcmp(code + at, "\xff\x15", 2)) { /* call *n(%rip) */
            int32_t distance;
            memcpy(&distance, code + at + 2, sizeof distance);
            stub.slot_offset = (int64_t)at + SLOT_USE_BYTES + distance;
            break;
        }
        const struct instruction *instruction = read_instruction(code + at);
        if (!instruction)
            break;
        stub.stack_words += instruction->pushes;
        at += instruction->length;
    }
    return stub;
}

/* UCX moves a stub's first instructions away, and puts a jump of one of these kinds there. */
static unsigned patched_bytes(const uint8_t *code) {
    if (code[0] == 0xe9)
        return 5;
    if (!memcmp(code, "\xff\x25", 2))
        return 6;
    return !memcmp(code, "\x48\xb8", 2) && !memcmp(code + 10, "\xff\xe0", 2) ? 12 : 0;
}

struct stub read_stub(const uint8_t *code) {
    unsigned first = patched_bytes(code);
    struct stub stub = read_from(code, first);
    /* A patch may end inside an instruction. */
    for (unsigned at = first + 1; first && !stub.slot_offset && at < first + LONGEST_INSTRUCTION;
         at++)
        stub = read_from(code, at);
    return stub;
}
