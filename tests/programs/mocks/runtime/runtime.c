/* Reaches the driver as the real static runtime does: dlopen, then cuGetProcAddress. */
#include "cuda_abi.h"
#include "cuda_runtime.h"

#include <dlfcn.h>

static __typeof__(cuGetProcAddress_v2) *get;

static void *find(const char *name) {
    void *function = NULL;
    get(name, &function, 13000, 0, NULL);
    return function;
}

#define DRIVER(name, symbol) ((__typeof__(symbol) *)find(#name))

static void start(void) {
    static __thread CUcontext context;
    if (context)
        return;
    get = get ? get : dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2");
    DRIVER(cuInit, cuInit)(0);
    DRIVER(cuDevicePrimaryCtxRetain, cuDevicePrimaryCtxRetain)(&context, 0);
    DRIVER(cuCtxSetCurrent, cuCtxSetCurrent)(context);
}

cudaError_t cudaMalloc(void **address, size_t size) {
    start();
    return DRIVER(cuMemAlloc, cuMemAlloc_v2)((CUdeviceptr *)address, size);
}

cudaError_t cudaFree(void *address) {
    start();
    return DRIVER(cuMemFree, cuMemFree_v2)((CUdeviceptr)address);
}

CUresult cuMemcpy(void *to, const void *from, size_t size);

cudaError_t cudaMemcpy(void *to, const void *from, size_t size, int direction) {
    (void)direction;
    return DRIVER(cuMemcpy, cuMemcpy)(to, from, size);
}

cudaError_t cudaDeviceSynchronize(void) { return DRIVER(cuCtxSynchronize, cuCtxSynchronize)(); }

cudaError_t cudaStreamSynchronize(void *stream) {
    return DRIVER(cuStreamSynchronize, cuStreamSynchronize)(stream);
}

cudaError_t cudaMemGetInfo(size_t *free_bytes, size_t *total_bytes) {
    return DRIVER(cuMemGetInfo, cuMemGetInfo_v2)(free_bytes, total_bytes);
}

const char *cudaGetErrorString(cudaError_t error) { return error == 2 ? "out of memory" : "error"; }

/* UCX's memory hooks link this one, and are loaded only if it is there. */
cudaError_t cudaGetSymbolSize(void) { return CUDA_ERROR_NOT_SUPPORTED; }
