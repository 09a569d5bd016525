/* Makes each kind of allocation, a registration, and contexts that take their contents along. */
#include "case.h"

int main(void) {
    CUdeviceptr buffer;
    CUcontext context;
    size_t pitch;
    start_gpu();
    CHECK(cuMemAllocPitch_v2(&buffer, &pitch, 1000, 4096, 4));
    CHECK(cuMemAllocManaged(&buffer, 3 * MIB, CU_MEM_ATTACH_GLOBAL));
    void *pages = aligned_alloc(4096, MIB);
    CHECK(cuMemHostRegister_v2(pages, MIB, 0));
    EXPECT(cuMemHostRegister_v2(pages, MIB, 0) == CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
    CHECK(cuMemHostUnregister(pages));
    free(pages);

    CHECK(cuCtxCreate_v2(&context, 0, 0));
    CHECK(cuMemAlloc_v2(&buffer, 16 * MIB));
    CHECK(cuCtxDestroy_v2(context));

    CHECK(cuDevicePrimaryCtxRetain(&context, 0));
    CHECK(cuDevicePrimaryCtxRelease_v2(0));
    CHECK(cuMemAlloc_v2(&buffer, 32 * MIB));
    CHECK(cuDevicePrimaryCtxReset_v2(0));
    return 0;
}
