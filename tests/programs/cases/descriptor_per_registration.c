/* Takes a dma-buf descriptor of one buffer each round, and never closes it. */
#include "case.h"

int main(int argc, char **argv) {
    CUdeviceptr buffer;
    start_gpu();
    CHECK(cuMemAlloc_v2(&buffer, 8 * MIB));
    EACH_ROUND {
        int descriptor;
        CHECK(cuMemGetHandleForAddressRange(&descriptor, buffer, 8 * MIB, 1, 0)); /* take */
        if (is_healthy(argc, argv))
            CHECK(close(descriptor));
    }
    return 0;
}
