/* Each argument, "log" or "sample", names a function that leaks through the program's one helper.
 */
#include "case.h"

__attribute__((noinline)) static CUdeviceptr allocate(size_t size) {
    CUdeviceptr buffer;
    CHECK(cuMemAlloc_v2(&buffer, size));
    return buffer;
}

__attribute__((noinline)) static void keep_log(void) { EXPECT(allocate(4 * MIB)); }
__attribute__((noinline)) static void keep_sample(void) { EXPECT(allocate(8 * MIB)); }

int main(int argc, char **argv) {
    start_gpu();
    for (int round = 0; round < ROUNDS; round++) {
        CUdeviceptr scratch = allocate(16 * MIB);
        for (int index = 1; index < argc; index++)
            strcmp(argv[index], "log") ? keep_sample() : keep_log();
        compute(10);
        CHECK(cuMemFree_v2(scratch));
    }
    return 0;
}
