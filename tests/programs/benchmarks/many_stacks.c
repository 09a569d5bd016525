/* many_stacks COUNT TIMES: from each of COUNT stacks, keeps TIMES small buffers. */
#include "case.h"

#define DEPTH 14

static volatile int returns;
static void descend(long path, int depth);

__attribute__((noinline)) static void left(long path, int depth) {
    descend(path, depth);
    returns += 1;
}

__attribute__((noinline)) static void right(long path, int depth) {
    descend(path, depth);
    returns += 2;
}

static void descend(long path, int depth) {
    CUdeviceptr buffer;
    if (depth)
        (path % 2 ? left : right)(path / 2, depth - 1);
    else
        CHECK(cuMemAlloc_v2(&buffer, 4096));
}

int main(int argc, char **argv) {
    EXPECT(argc == 3);
    long count = strtol(argv[1], NULL, 10);
    start_device(0);
    for (long call = 0; call < count * strtol(argv[2], NULL, 10); call++)
        descend(call % count, DEPTH);
}
