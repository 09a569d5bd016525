/* Probes for libraries that are not loaded. */
#include "case.h"

#include <dlfcn.h>

#pragma weak cuMemAlloc_v2

int main(void) {
    CUdeviceptr buffer;
    EXPECT(!cuMemAlloc_v2 || cuMemAlloc_v2(&buffer, MIB) == CUDA_ERROR_NOT_SUPPORTED);
    EXPECT(!dlerror());
    EXPECT(!dlsym(RTLD_DEFAULT, "MPI_Init") && dlerror());
    EXPECT(!dlsym(dlopen(NULL, RTLD_NOW), "cuMemFree_v2") && dlerror());
    EXPECT(dlvsym(RTLD_NEXT, "clock_gettime", "GLIBC_2.17"));
    return 0;
}
