/* A pool of the program's own, which reports its blocks. The driver sees one allocation. */
#include "case.h"

#include <gpuleak.h>

static char *next_block;

__attribute__((noinline)) static char *take(size_t size) {
    gpuleak_pool_block("Arena", next_block, size);
    return (next_block += size) - size;
}

int main(int argc, char **argv) {
    CUdeviceptr segment;
    start_gpu();
    CHECK(cuMemAlloc_v2(&segment, 8 * MIB * ROUNDS));
    next_block = (char *)segment;
    EACH_ROUND {
        char *result = take(4 * MIB); /* result */
        for (int launch = 0; launch < 8; launch++)
            CHECK(cuMemsetD8Async((CUdeviceptr)result, 0, 1, NULL));
        if (is_healthy(argc, argv))
            gpuleak_pool_block("Arena", result, 0);
    }
    CHECK(cuMemFree_v2(segment));
}
