/* The driver's exported functions are stubs that go on through a writable slot. That is
 * undocumented, so a stub counts as one only if every instruction up to there is known. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct stub {
    int64_t slot_offset;  /* from the stub's start, or 0 if it is not understood */
    bool jumps;           /* so that its caller's arguments stay where they are */
    unsigned stack_words; /* how many it pushes again, if it calls */
};

struct stub read_stub(const uint8_t *code);
