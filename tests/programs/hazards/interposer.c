/* Another preloaded tool that wraps the free, as some MPICH releases do. It prints each call. */
#include "case.h"

#include <dlfcn.h>

CUresult cuMemFree_v2(CUdeviceptr address) {
#ifdef BY_HANDLE
    __typeof__(cuMemFree_v2) *real = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemFree_v2");
#else
    __typeof__(cuMemFree_v2) *real = dlsym(RTLD_NEXT, "cuMemFree_v2");
#endif
    puts("interposed");
    return real(address);
}
