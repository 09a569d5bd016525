/* Allocates, then becomes the command in its arguments. */
#include "case.h"

int main(int argc, char **argv) {
    CUdeviceptr buffer;
    EXPECT(argc > 1);
    start_device(0);
    CHECK(cuMemAlloc_v2(&buffer, 64 * MIB));
    return execvp(argv[1], argv + 1);
}
