// Throws through deep stacks that the hook has just walked, and frees while they unwind.
extern "C" {
#include "cuda_abi.h"
}

#include <cstdio>
#include <stdexcept>

struct Buffer {
    CUdeviceptr address = 0;
    Buffer() { cuMemAlloc_v2(&address, 4096); }
    ~Buffer() { cuMemFree_v2(address); }
};

namespace solver {
[[gnu::noinline]] void descend(int depth) {
    Buffer buffer;
    if (depth == 0)
        throw std::runtime_error("caught");
    descend(depth - 1);
}
} // namespace solver

int main() {
    CUcontext context;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    try {
        solver::descend(199);
    } catch (const std::runtime_error &error) {
        std::puts(error.what());
    }
}
