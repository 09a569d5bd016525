/* A cache of work areas fills and stays full. */
#include "case.h"

int main(int argc, char **argv) {
    int capacity = is_healthy(argc, argv) ? 1 : 12;
    CUdeviceptr areas[12] = {0};
    start_gpu();
    EACH_ROUND {
        CUdeviceptr *area = &areas[round % capacity];
        CHECK(cuMemFree_v2(*area));
        CHECK(cuMemAlloc_v2(area, 8 * MIB));
    }
    return 0;
}
