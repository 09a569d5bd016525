/* Allocates and frees five times through linked symbols: as a program, or as a plug-in. */
#include "case.h"

int run(void) {
    start_device(0);
    for (int pair = 0; pair < 5; pair++) {
        CUdeviceptr buffer;
        CHECK(cuMemAlloc_v2(&buffer, MIB));
        CHECK(cuMemFree_v2(buffer));
    }
    return 0;
}

int main(void) { return run(); }
