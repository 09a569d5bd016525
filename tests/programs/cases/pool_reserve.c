/* A pool keeps freed memory up to its threshold. The twin's threshold is 0. */
#include "case.h"

int main(int argc, char **argv) {
    CUmemoryPool pool;
    uint64_t threshold = is_healthy(argc, argv) ? 0 : 512 * MIB;
    start_gpu();
    CHECK(cuDeviceGetDefaultMemPool(&pool, 0));
    CHECK(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    EACH_ROUND {
        CUdeviceptr buffer;
        CHECK(cuMemAllocAsync(&buffer, 256 * MIB, NULL));
        CHECK(cuMemFreeAsync(buffer, NULL));
        CHECK(cuCtxSynchronize());
    }
    return 0;
}
