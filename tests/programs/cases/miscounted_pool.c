/* Reports blocks as PyTorch does, with totals that are off by argv[1] bytes. */
#include "case.h"

#define USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define DEVICE_0 1

int main(int argc, char **argv) {
    void (*report)(CUdeviceptr, long, size_t, size_t, unsigned long) = dlsym(RTLD_DEFAULT, USAGE);
    size_t error_bytes = argc > 1 ? atol(argv[1]) : 0;
    start_gpu();
    EACH_ROUND {
        CUdeviceptr segment;
        CHECK(cuMemAlloc_v2(&segment, 4 * MIB));
        size_t total_bytes = (round + 1) * 4 * MIB;
        report(segment, 4 * MIB, total_bytes + error_bytes, total_bytes, DEVICE_0);
        for (int launch = 0; launch < 8; launch++)
            CHECK(cuMemsetD8Async(segment, 0, 1, NULL));
    }
}
