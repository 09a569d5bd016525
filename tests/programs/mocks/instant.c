/* A libcuda whose calls take no time and no lock, so that only the hook's own cost is left. */
#include "cuda_abi.h"

#include <string.h>
#include <unistd.h>

#ifndef HANDLES
#define HANDLES 4 /* then they repeat */
#endif

static __thread uint64_t next_handle;

static uint64_t new_handle(void) {
    return ((uint64_t)&next_handle << 8) + (next_handle++ % HANDLES);
}

#pragma GCC diagnostic ignored "-Wunused-parameter"
CUresult cuInit(unsigned flags) { return 0; }
CUresult cuDevicePrimaryCtxRetain(CUcontext *made, CUdevice device) { return !(*made = (void *)8); }
CUresult cuCtxSetCurrent(CUcontext context) { return 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { return !(*context = (void *)8); }
CUresult cuCtxGetDevice(CUdevice *device) { return *device = 0; }
CUresult cuEventCreate(CUevent *event, unsigned flags) { return !(*event = (void *)new_handle()); }
CUresult cuEventDestroy_v2(CUevent event) { return 0; }
CUresult cuMemAlloc_v2(CUdeviceptr *made, size_t size) { return !(*made = new_handle() << 21); }
CUresult cuMemFree_v2(CUdeviceptr address) { return 0; }
CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return !(*stream = (void *)8); }
CUresult cuModuleLoadData(CUmodule *module, const void *image) { return !(*module = (void *)8); }
CUresult cuModuleGetFunction(void **function) { return !(*function = (void *)8); }
CUresult cuLaunchKernel(void) { return 0; }
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) { return 0; }

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address) {
    const uint64_t words[8] = {getpid(), address, next_handle};
    return !memcpy(handle, words, sizeof words);
}

CUresult cuIpcOpenMemHandle_v2(CUdeviceptr *made, CUipcMemHandle handle, unsigned flags) {
    return !(*made = new_handle() << 21);
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) { return 0; }

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *size, CUdeviceptr address) {
    *base = address;
    return !(*size = 2 << 20);
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    for (int index = 0; index < 16; index++)
        uuid->bytes[index] = index < 15 ? 0x51 : 0;
    return 0;
}
