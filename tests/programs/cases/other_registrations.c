/* Registers a device buffer with the library that the first argument names, and frees it. */
#include "case.h"
#include "mocks/others.h"

int main(int argc, char **argv) {
    EXPECT(argc > 1);
    bool healthy = is_healthy(argc, argv);
    void *session = argv;
    start_gpu();
    EACH_ROUND {
        CUdeviceptr buffer;
        void *handle;
        CHECK(cuMemAlloc_v2(&buffer, 4 * MIB));
        void *start = (void *)buffer;
        if (!strcmp(argv[1], "cxi"))
            CHECK(cxil_map(session, start, 4 * MIB, 0, NULL, &handle) ||
                  (healthy && cxil_unmap(handle)));
        else if (!strcmp(argv[1], "gdrcopy"))
            CHECK(gdr_pin_buffer(session, buffer, 4 * MIB, 0, 0, &handle) ||
                  (healthy && gdr_unpin_buffer(session, handle)));
        else if (!strcmp(argv[1], "nccl"))
            CHECK(ncclCommRegister(session, start, 4 * MIB, &handle) ||
                  (healthy && ncclCommDeregister(session, handle)));
        else
            CHECK(cuFileBufRegister(start, 4 * MIB, 0).error ||
                  (healthy && cuFileBufDeregister(start).error));
        CHECK(cuMemFree_v2(buffer));
    }
    return 0;
}
