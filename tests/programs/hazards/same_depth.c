/* Reaches one call at one stack address from different callers, in turn. */
#include "case.h"

#include <alloca.h>

static volatile size_t padding = 64;

__attribute__((noinline)) static void take(size_t size) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, size));
    CHECK(cuMemFree_v2(buffer));
}

__attribute__((noinline)) static void between(size_t size) {
    *(volatile char *)alloca(padding) = 0;
    take(size);
    __asm__ volatile("");
}

__attribute__((noinline)) static void small(void) {
    between(2 * MIB);
    __asm__ volatile("");
}

__attribute__((noinline)) static void large(void) {
    between(8 * MIB);
    __asm__ volatile("");
}

int main(void) {
    start_device(0);
    for (int round = 0; round < 30; round++)
        (round % 3 ? small : large)();
}
