/* Unmaps each block and releases one time too few: for its create, or with "retain" for a retain.
 */
#include "virtual.h"

int main(int argc, char **argv) {
    bool retains = argc > 1 && !strcmp(argv[1], "retain");
    CUdeviceptr range;
    start_gpu();
    CHECK(cuMemAddressReserve(&range, 8 * MIB, 0, 0, 0));
    EACH_ROUND {
        handle_t handle;
        CHECK(cuMemCreate(&handle, 8 * MIB, &shareable, 0)); /* create */
        CHECK(cuMemMap(range, 8 * MIB, 0, handle, 0));
        if (retains)
            CHECK(cuMemRetainAllocationHandle(&handle, (void *)range)); /* retain */
        CHECK(cuMemUnmap(range, 8 * MIB));
        for (int count = retains + is_healthy(argc, argv); count; count--)
            CHECK(cuMemRelease(handle));
    }
    return cuMemAddressFree(range, 8 * MIB);
}
