// As a library: an interposer whose first allocation throws. As a program: catches that, and then
// allocates from deeper in the stack.
extern "C" {
#include "cuda_abi.h"
}

#include <dlfcn.h>
#include <stdexcept>

#ifdef AS_INTERPOSER
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
    static bool has_thrown;
    if (!has_thrown) {
        has_thrown = true;
        throw std::bad_alloc();
    }
    void *real = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
    return reinterpret_cast<decltype(cuMemAlloc_v2) *>(real)(address, size);
}
#else
[[gnu::noinline]] static int allocate_deeper() {
    CUdeviceptr buffers[4096];
    return cuMemAlloc_v2(buffers, 4096) || cuMemFree_v2(*buffers);
}

int main() {
    CUcontext context;
    CUdeviceptr buffer;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    cuCtxSetCurrent(context);
    try {
        cuMemAlloc_v2(&buffer, 4096);
    } catch (const std::bad_alloc &) {
        return allocate_deeper() || allocate_deeper() || allocate_deeper();
    }
    return 1;
}
#endif
