/* Makes a multicast object each round. The twin binds memory to it and releases both. */
#include "virtual.h"

int main(int argc, char **argv) {
    const CUmulticastObjectProp properties = {.device_count = 1, .size = 2 * MIB};
    start_gpu();
    EACH_ROUND {
        handle_t group;
        handle_t memory;
        CHECK(cuMulticastCreate(&group, &properties)); /* create */
        if (is_healthy(argc, argv)) {
            CHECK(cuMulticastAddDevice(group, 0));
            CHECK(cuMemCreate(&memory, 2 * MIB, &shareable, 0));
            CHECK(cuMulticastBindMem(group, 0, memory, 0, 2 * MIB, 0));
            if (round % 2)
                CHECK(cuMulticastUnbind(group, 0, 0, 2 * MIB));
            CHECK(cuMemRelease(group));
            CHECK(cuMemRelease(memory));
        }
    }
    return 0;
}
