/* The driver's exported functions are stubs that call through a writable slot. That is
 * undocumented, so a stub counts as one only if every instruction up to that call is known. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define STUB_BYTES 80

struct stub {
    int64_t slot_offset; /* from the stub's start, or 0 if it is not understood */
    unsigned stack_words;
};

static inline bool has_usual_start(const uint8_t *code) {
    /* push %rbp; mov %rsp,%rbp; push %r12; sub $8,%rsp; cmpl */
    return !memcmp(code, "\x55\x48\x89\xe5\x41\x54\x48\x83\xec\x08\x81\x3d", 12) ||
           /* UCX has moved those and put a jump of one of these kinds in their place. */
           code[0] == 0xe9 || !memcmp(code, "\xff\x25", 2) ||
           (!memcmp(code, "\x48\xb8", 2) && !memcmp(code + 10, "\xff\xe0", 2));
}

/* The length of an instruction that passes an argument on, or 0 for any other. */
static inline unsigned read_argument_move(const uint8_t *code, unsigned *stack_words) {
    static const struct {
        const char *start;
        uint8_t length, pushes;
    } moves[] = {
        {"\xff\x75", 3, 1},         /* push n(%rbp) */
        {"\x8b\x45", 3, 0},         /* mov n(%rbp),%eax */
        {"\x50", 1, 1},             /* push %rax */
        {"\x48\x83\xec\x08", 4, 0}, /* sub $8,%rsp */
        {"\x40\x0f\xb6\xf6", 4, 0}, /* and a fill's value is widened */
        {"\x0f\xb6\xd2", 3, 0},
        {"\x0f\xb7\xf6", 3, 0},
    };
    for (size_t index = 0; index < sizeof moves / sizeof *moves; index++) {
        if (!memcmp(code, moves[index].start, strlen(moves[index].start))) {
            *stack_words += moves[index].pushes;
            return moves[index].length;
        }
    }
    return 0;
}

static inline struct stub read_stub(const uint8_t *code) {
    struct stub stub = {0};
    bool has_short_je = code[20] == 0x74;
    if (!has_usual_start(code) || !(has_short_je || !memcmp(code + 20, "\x0f\x84", 2)))
        return stub;
    unsigned length = 1;
    for (unsigned at = has_short_je ? 22 : 26; length && at + 6 <= STUB_BYTES; at += length) {
        int32_t distance;
        memcpy(&distance, code + at + 2, sizeof distance);
        if (!memcmp(code + at, "\xff\x15", 2)) /* call *n(%rip) */
            stub.slot_offset = (int64_t)at + 6 + distance;
        length = read_argument_move(code + at, &stub.stack_words);
    }
    return stub;
}
