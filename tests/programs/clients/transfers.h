/* What the programs on real transports share. Each round one process sends the other a buffer: a
 * new one at a new address, or for the healthy twin always the same. */
#pragma once

#include "case.h"

#include <sys/mman.h>

#define MESSAGE_BYTES (4 * MIB)

/* On the stand-ins the host can read the device's memory. */
static inline void *new_message(void *earlier, int round) {
    CUdeviceptr buffer = (CUdeviceptr)earlier;
    if (!buffer)
        CHECK(cuMemAlloc_v2(&buffer, MESSAGE_BYTES));
    ((int *)buffer)[0] = ((int *)(buffer + MESSAGE_BYTES))[-1] = round + 1;
    return (void *)buffer;
}

static inline void check_message(const void *message, int round) {
    const int *numbers = message;
    EXPECT(numbers[0] == round + 1 && numbers[(MESSAGE_BYTES / sizeof(int)) - 1] == round + 1);
}

/* So that no later buffer gets a freed one's address, as in a job whose sizes vary. */
static inline void *take_addresses(void *freed) {
    (void)!mmap(freed, MESSAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                0);
    return NULL;
}
