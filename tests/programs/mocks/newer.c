/* A libcuda in front of the stand-in, whose path is INNER, as under WSL. It is also of a later
 * release, with a version of the allocation call that takes many more arguments. */
#include "case.h"

int cuMemAlloc_v9(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j,
                  long k, long l, long m, long n, long o, long p) {
    return (int)(a + b + c + d + e + f + g + h + i + j + k + l + m + n + o + p);
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags,
                             int *status) {
    void *(*look_up)(void *, const char *) = dlsym(dlopen("libdl.so.2", RTLD_NOW), "dlsym");
    __typeof__(cuGetProcAddress_v2) *inner = look_up(dlopen(INNER, RTLD_NOW), __func__);
    CUresult result = inner(name, function, version, flags, status);
    if (version > 90000 && !strcmp(name, "cuMemAlloc"))
        *function = (void *)cuMemAlloc_v9;
    return result;
}

CUresult cuMemFree_v2(CUdeviceptr address) { return address ? CUDA_ERROR_NOT_SUPPORTED : 0; }
