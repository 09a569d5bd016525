/* Binds new memory to one multicast object each round, by the calls of CUDA 13.1, and releases it.
 * The twin unbinds it first. */
#include "virtual.h"

int main(int argc, char **argv) {
    handle_t group;
    CUdeviceptr range;
    start_gpu();
    CHECK(cuMulticastCreate(&group, &(CUmulticastObjectProp){1, ROUNDS * 8 * MIB, 0, 0}));
    CHECK(cuMulticastAddDevice(group, 0) || cuMemAddressReserve(&range, 8 * MIB, 0, 0, 0));
    EACH_ROUND {
        handle_t memory;
        size_t offset = (size_t)round * 8 * MIB;
        CHECK(cuMemCreate(&memory, 8 * MIB, &shareable, 0));
        CHECK(cuMemMap(range, 8 * MIB, 0, memory, 0));
        CHECK(round % 2 ? cuMulticastBindMem_v2(group, 0, offset, memory, 0, 8 * MIB, 0)
                        : cuMulticastBindAddr_v2(group, 0, offset, range, 8 * MIB, 0));
        CHECK(is_healthy(argc, argv) && cuMulticastUnbind(group, 0, offset, 8 * MIB));
        CHECK(cuMemUnmap(range, 8 * MIB) || cuMemRelease(memory));
    }
    return 0;
}
