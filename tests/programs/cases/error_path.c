/* Reserves a range and creates blocks, runs out of memory, returns without undoing them, retries.
 */
#include "virtual.h"

__attribute__((noinline)) static CUresult build_arena(bool undoes) {
    static const size_t sizes[] = {4 * MIB, 4 * MIB, (size_t)1 << 40};
    CUdeviceptr range;
    handle_t blocks[3];
    CHECK(cuMemAddressReserve(&range, 64 * MIB, 0, 0, 0));
    int made = 0;
    CUresult result;
    while (!(result = cuMemCreate(&blocks[made], sizes[made], &shareable, 0))) /* create */
        made++;
    if (undoes) {
        while (made)
            CHECK(cuMemRelease(blocks[--made]));
        CHECK(cuMemAddressFree(range, 64 * MIB));
    }
    return result;
}

int main(int argc, char **argv) {
    start_gpu();
    for (int attempt = 0; attempt < 4; attempt++, pause_ms(20))
        EXPECT(build_arena(is_healthy(argc, argv)) == CUDA_ERROR_OUT_OF_MEMORY);
    work();
    return 0;
}
