/* Fills a cache in its first step, then leaks 2 MiB in each step, and at last sits idle. */
#include "case.h"
#include "gpuleak.h"

int main(int argc, char **argv) {
    CUdeviceptr buffer;
    start_gpu();
    for (int step = 0; step < ROUNDS; step++) {
        gpuleak_mark("step");
        for (int count = step ? !is_healthy(argc, argv) : 100; count; count--)
            CHECK(cuMemAlloc_v2(&buffer, 2 * MIB));
    }
    pause_ms(300);
    return 0;
}
