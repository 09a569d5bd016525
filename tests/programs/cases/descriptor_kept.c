/* Exports each block to a descriptor, releases the block and never closes the descriptor. */
#include "virtual.h"

int main(int argc, char **argv) {
    start_gpu();
    EACH_ROUND {
        handle_t handle;
        CHECK(cuMemCreate(&handle, 8 * MIB, &shareable, 0));
        int descriptor = export_descriptor(handle);
        CHECK(cuMemRelease(handle)); /* release */
        if (is_healthy(argc, argv))
            CHECK(close(descriptor));
    }
    return 0;
}
