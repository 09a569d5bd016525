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

static inline struct stub read_stub(const uint8_t *code) {
    struct stub stub = {0};
    bool has_short_je = code[20] == 0x74;
    if (!has_usual_start(code) || !(has_short_je || !memcmp(code + 20, "\x0f\x84", 2)))
        return stub;
    for (unsigned at = has_short_je ? 22 : 26; at + 6 <= STUB_BYTES;) {
        if (!memcmp(code + at, "\xff\x75", 2)) { /* push n(%rbp) */
            at += 3;
        } else if (!memcmp(code + at, "\x8b\x45", 2) && code[at + 3] == 0x50) { /* through %eax */
            at += 4;
        } else {
            int32_t distance;
            memcpy(&distance, code + at + 2, sizeof distance);
            if (!memcmp(code + at, "\xff\x15", 2)) /* call *n(%rip) */
                stub.slot_offset = (int64_t)at + 6 + distance;
            break;
        }
        stub.stack_words++;
    }
    return stub;
}
