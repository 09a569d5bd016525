/* Four mappings in one range are unmapped singly, in pairs or together. */
#include "virtual.h"

int main(void) {
    start_gpu();
    EACH_ROUND {
        CUdeviceptr range;
        CHECK(cuMemAddressReserve(&range, 16 * MIB, 0, 0, 0));
        for (size_t offset = 0; offset < 16 * MIB; offset += 4 * MIB) {
            handle_t handle;
            CHECK(cuMemCreate(&handle, 4 * MIB, &shareable, 0));
            CHECK(cuMemMap(range + offset, 4 * MIB, 0, handle, 0));
            CHECK(cuMemRelease(handle));
        }
        size_t part = 4 * MIB << (round % 3);
        for (size_t offset = 0; offset < 16 * MIB; offset += part)
            CHECK(cuMemUnmap(range + offset, part));
        CHECK(cuMemAddressFree(range, 16 * MIB));
    }
    return 0;
}
