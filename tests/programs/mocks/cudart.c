/* As much of the CUDA runtime as lets PyTorch's CUDA build run on the stand-in driver, with its
 * own allocators and threads. Kernels do nothing, and what is read from a device is zero.
 * support/frameworks.py adds every other function, which only succeeds. */
#include <cuda.h>
#include <driver_types.h>
#include <stdio.h>
#include <string.h>

typedef unsigned long word;

static __thread int device;
static __thread CUcontext context;

int cudaSetDevice(int ordinal) {
    device = ordinal;
    int result = cuInit(0);
    result = result ? result : (int)cuDevicePrimaryCtxRetain(&context, ordinal);
    return result ? result : (int)cuCtxSetCurrent(context);
}

static int enter(void) { return context ? 0 : cudaSetDevice(device); }

/* The driver's function takes the same arguments, and numbers its errors alike. */
#define FORWARD(name, to)                                                                          \
    int name(word a, word b, word c, word d) {                                                     \
        int (*volatile call)(word, word, word, word) = (void *)to;                                 \
        return enter() ?: call(a, b, c, d);                                                        \
    }
FORWARD(cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool)
FORWARD(cudaDeviceGetGraphMemAttribute, cuDeviceGetGraphMemAttribute)
FORWARD(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId)
FORWARD(cudaDeviceSynchronize, cuCtxSynchronize)
FORWARD(cudaDriverGetVersion, cuDriverGetVersion)
FORWARD(cudaEventCreateWithFlags, cuEventCreate)
FORWARD(cudaEventDestroy, cuEventDestroy)
FORWARD(cudaFreeAsync, cuMemFreeAsync)
FORWARD(cudaFreeHost, cuMemFreeHost)
FORWARD(cudaGraphDestroy, cuGraphDestroy)
FORWARD(cudaGraphExecDestroy, cuGraphExecDestroy)
FORWARD(cudaGraphInstantiateWithFlags, cuGraphInstantiateWithFlags)
FORWARD(cudaGraphLaunch, cuGraphLaunch)
FORWARD(cudaHostAlloc, cuMemHostAlloc)
FORWARD(cudaIpcCloseMemHandle, cuIpcCloseMemHandle)
FORWARD(cudaIpcGetEventHandle, cuIpcGetEventHandle)
FORWARD(cudaIpcGetMemHandle, cuIpcGetMemHandle)
FORWARD(cudaMalloc, cuMemAlloc)
FORWARD(cudaMallocAsync, cuMemAllocAsync)
FORWARD(cudaMemGetInfo, cuMemGetInfo)
FORWARD(cudaMemPoolTrimTo, cuMemPoolTrimTo)
FORWARD(cudaMemsetAsync, cuMemsetD8Async)
FORWARD(cudaRuntimeGetVersion, cuDriverGetVersion)
FORWARD(cudaStreamBeginCapture, cuStreamBeginCapture)
FORWARD(cudaStreamCreateWithPriority, cuStreamCreateWithPriority)
FORWARD(cudaStreamEndCapture, cuStreamEndCapture)

int cudaGetDeviceCount(int *count) { return cuInit(0) ?: cuDeviceGetCount(count); }

int cudaGetDevice(int *ordinal) {
    *ordinal = device;
    return 0;
}

int cudaFree(CUdeviceptr address) { return enter() ?: address ? (int)cuMemFree(address) : 0; }

int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int ordinal) {
    *properties = (struct cudaDeviceProp){.major = 9,
                                          .warpSize = 32,
                                          .multiProcessorCount = 132,
                                          .maxThreadsPerBlock = 1024,
                                          .maxThreadsPerMultiProcessor = 2048,
                                          .maxBlocksPerMultiProcessor = 32,
                                          .regsPerMultiprocessor = 65536,
                                          .sharedMemPerBlock = 48 << 10,
                                          .sharedMemPerBlockOptin = 227 << 10,
                                          .sharedMemPerMultiprocessor = 228 << 10,
                                          .maxThreadsDim = {1024, 1024, 64},
                                          .maxGridSize = {0x7fffffff, 65535, 65535}};
    return cuDeviceTotalMem(&properties->totalGlobalMem, ordinal);
}

/* What the stand-in does not count is zero. */
int cudaMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, word *value) {
    *value = 0;
    cuMemPoolGetAttribute(pool, attribute, value);
    return 0;
}

int cudaMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
               ? cuMemPoolSetAttribute(pool, attribute, value)
               : 0;
}

int cudaIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags) {
    return enter() ?: (int)cuIpcOpenMemHandle(address, handle, flags);
}

int cudaIpcOpenEventHandle(CUevent *event, CUipcEventHandle handle) {
    return enter() ?: (int)cuIpcOpenEventHandle(event, handle);
}

int cudaMemcpyAsync(void *to, const void *from, size_t size, enum cudaMemcpyKind kind) {
    if (kind == cudaMemcpyDeviceToHost)
        memset(to, 0, size);
    return enter() ?: (int)cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, size, NULL);
}

int cudaPointerGetAttributes(struct cudaPointerAttributes *attributes, const void *address) {
    *attributes = (struct cudaPointerAttributes){0};
    cuPointerGetAttribute(&attributes->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                          (CUdeviceptr)address);
    return 0;
}

int cudaLaunchKernel(void) { return enter() ?: (int)cuLaunchKernelEx(NULL, NULL, NULL, NULL); }
int __cudaLaunchKernel(void) { return cudaLaunchKernel(); }

int cudaStreamGetCaptureInfo(CUstream stream, int *status, word *id, CUgraph *graph) {
    /* Under a name of its own, since only some releases of the header declare it. */
    int ask(CUstream, int *, word *, CUgraph *, void *,
            void *) __asm__("cuStreamGetCaptureInfo_v2");
    return ask(stream, status, id, graph, NULL, NULL);
}

int cudaStreamIsCapturing(CUstream stream, int *status) {
    return cudaStreamGetCaptureInfo(stream, status, NULL, NULL);
}

int cudaGraphGetNodes(CUgraph graph, void *nodes, size_t *count) {
    (void)graph, (void)nodes;
    *count = 1;
    return 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    *least = 0;
    *greatest = -3;
    return 0;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *count) {
    *count = 2;
    return 0;
}

static int succeed(void) { return 0; }

int cudaGetDriverEntryPointByVersion(const char *name, void **function, int version, word flags,
                                     CUdriverProcAddressQueryResult *status) {
    int result = cuGetProcAddress(name, function, version, flags, NULL);
    *function = *function ? *function : (void *)succeed;
    *status = CU_GET_PROC_ADDRESS_SUCCESS;
    return result;
}

/* CUDA 12's names, for PyTorch up to 2.10. Only its own headers have that cudaDeviceProp. */
#if CUDA_VERSION < 13000
int cudaGetDeviceProperties_v2(struct cudaDeviceProp *properties, int ordinal) {
    return cudaGetDeviceProperties(properties, ordinal);
}

int cudaStreamGetCaptureInfo_v2(CUstream stream, int *status, word *id, CUgraph *graph) {
    return cudaStreamGetCaptureInfo(stream, status, id, graph);
}

int cudaGetDriverEntryPoint(const char *name, void **function, word flags, void *status) {
    return cudaGetDriverEntryPointByVersion(name, function, CUDA_VERSION, flags, status);
}
#endif

const char *cudaGetErrorString(CUresult error) {
    const char *text;
    return cuGetErrorName(error, &text) ? "unknown" : text;
}

const char *cudaGetErrorName(CUresult error) { return cudaGetErrorString(error); }
